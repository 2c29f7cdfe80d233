"""Produce: one record batch for each of some partitions."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.messages.leaders import LeaderAndEpoch, NodeEndpoint
from ottla.protocol.schema import (
    NO_UUID,
    Int16,
    Int32,
    Int64,
    Message,
    Records,
    Uuid,
    since,
    tag,
    until,
)


class ProducePartition(Message):
    index: Int32 = 0
    records: Records = None


class ProduceTopic(Message):
    name: Annotated[str, until(12)] = ""
    topic_id: Annotated[Uuid, since(13)] = NO_UUID
    partition_data: list[ProducePartition] = []


class ProduceRequest(Message):
    transactional_id: str | None = None
    acks: Int16 = -1
    timeout_ms: Int32 = 30_000
    topic_data: list[ProduceTopic] = []


class RecordError(Message):
    batch_index: Int32 = 0
    batch_index_error_message: str | None = None


class ProducedPartition(Message):
    index: Int32 = 0
    error_code: Int16 = 0
    base_offset: Int64 = -1
    log_append_time_ms: Int64 = -1
    log_start_offset: Annotated[Int64, since(5)] = -1
    record_errors: Annotated[list[RecordError], since(8)] = []
    error_message: Annotated[str | None, since(8)] = None
    current_leader: Annotated[LeaderAndEpoch | None, since(10), tag(0)] = None


class ProducedTopic(Message):
    name: Annotated[str, until(12)] = ""
    topic_id: Annotated[Uuid, since(13)] = NO_UUID
    partition_responses: list[ProducedPartition] = []


class ProduceResponse(Message):
    responses: list[ProducedTopic] = []
    throttle_time_ms: Int32 = 0
    node_endpoints: Annotated[list[NodeEndpoint], since(10), tag(0)] = []
