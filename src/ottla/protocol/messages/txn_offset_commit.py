"""TxnOffsetCommit: stores a group's offsets, to count only if a transaction commits."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import NO_UUID, Int16, Int32, Int64, Message, Uuid, since, until


class TxnPartitionCommit(Message):
    partition_index: Int32 = 0
    committed_offset: Int64 = 0
    committed_leader_epoch: Annotated[Int32, since(2)] = -1
    committed_metadata: str | None = ""


class TxnTopicCommit(Message):
    name: Annotated[str, until(5)] = ""
    topic_id: Annotated[Uuid, since(6)] = NO_UUID
    partitions: list[TxnPartitionCommit] = []


class TxnOffsetCommitRequest(Message):
    transactional_id: str = ""
    group_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    generation_id_or_member_epoch: Annotated[Int32, since(3)] = -1
    member_id: Annotated[str, since(3)] = ""
    group_instance_id: Annotated[str | None, since(3)] = None
    topics: list[TxnTopicCommit] = []


class TxnPartitionCommitResult(Message):
    partition_index: Int32 = 0
    error_code: Int16 = 0


class TxnTopicCommitResult(Message):
    name: Annotated[str, until(5)] = ""
    topic_id: Annotated[Uuid, since(6)] = NO_UUID
    partitions: list[TxnPartitionCommitResult] = []


class TxnOffsetCommitResponse(Message):
    throttle_time_ms: Int32 = 0
    topics: list[TxnTopicCommitResult] = []
