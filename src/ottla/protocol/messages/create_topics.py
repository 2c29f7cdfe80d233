"""CreateTopics."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    NO_UUID,
    Int8,
    Int16,
    Int32,
    Message,
    Uuid,
    since,
    tag,
)


class Placement(Message):
    partition_index: Int32 = 0
    broker_ids: list[Int32] = []


class NewTopicConfig(Message):
    name: str = ""
    value: str | None = ""


class NewTopic(Message):
    name: str = ""
    num_partitions: Int32 = -1
    replication_factor: Int16 = -1
    assignments: list[Placement] = []
    configs: list[NewTopicConfig] = []


class CreateTopicsRequest(Message):
    topics: list[NewTopic] = []
    timeout_ms: Int32 = 60_000
    validate_only: bool = False


class CreatedTopicConfig(Message):
    name: str = ""
    value: str | None = ""
    read_only: bool = False
    config_source: Int8 = -1
    is_sensitive: bool = False


class CreatedTopic(Message):
    name: str = ""
    topic_id: Annotated[Uuid, since(7)] = NO_UUID
    error_code: Int16 = 0
    error_message: str | None = None
    topic_config_error_code: Annotated[Int16, since(5), tag(0)] = 0
    num_partitions: Annotated[Int32, since(5)] = -1
    replication_factor: Annotated[Int16, since(5)] = -1
    configs: Annotated[list[CreatedTopicConfig] | None, since(5)] = []


class CreateTopicsResponse(Message):
    throttle_time_ms: Int32 = 0
    topics: list[CreatedTopic] = []
