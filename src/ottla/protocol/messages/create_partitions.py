"""CreatePartitions: more partitions for a topic that exists."""

from __future__ import annotations

from ottla.protocol.schema import (
    Int16,
    Int32,
    Message,
)


class NewPartition(Message):
    broker_ids: list[Int32] = []


class TopicToGrow(Message):
    name: str = ""
    count: Int32 = 0
    assignments: list[NewPartition] | None = None


class CreatePartitionsRequest(Message):
    topics: list[TopicToGrow] = []
    timeout_ms: Int32 = 60_000
    validate_only: bool = False


class GrownTopic(Message):
    name: str = ""
    error_code: Int16 = 0
    error_message: str | None = None


class CreatePartitionsResponse(Message):
    throttle_time_ms: Int32 = 0
    results: list[GrownTopic] = []
