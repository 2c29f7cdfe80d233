"""OffsetCommit: stores how far a group has read."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    NO_UUID,
    Int16,
    Int32,
    Int64,
    Message,
    Uuid,
    since,
    until,
)


class PartitionCommit(Message):
    partition_index: Int32 = 0
    committed_offset: Int64 = 0
    committed_leader_epoch: Annotated[Int32, since(6)] = -1
    committed_metadata: str | None = ""


class TopicCommit(Message):
    name: Annotated[str, until(9)] = ""
    topic_id: Annotated[Uuid, since(10)] = NO_UUID
    partitions: list[PartitionCommit] = []


class OffsetCommitRequest(Message):
    group_id: str = ""
    generation_id_or_member_epoch: Int32 = -1
    member_id: str = ""
    group_instance_id: Annotated[str | None, since(7)] = None
    retention_time_ms: Annotated[Int64, until(4)] = -1
    topics: list[TopicCommit] = []


class PartitionCommitResult(Message):
    partition_index: Int32 = 0
    error_code: Int16 = 0


class TopicCommitResult(Message):
    name: Annotated[str, until(9)] = ""
    topic_id: Annotated[Uuid, since(10)] = NO_UUID
    partitions: list[PartitionCommitResult] = []


class OffsetCommitResponse(Message):
    throttle_time_ms: Annotated[Int32, since(3)] = 0
    topics: list[TopicCommitResult] = []
