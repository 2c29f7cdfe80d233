"""AlterPartitionReassignments: starts or cancels the move of partitions to other replicas."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import Int16, Int32, Message, since


class PartitionToReassign(Message):
    partition_index: Int32 = 0
    replicas: list[Int32] | None = None  # None cancels.


class TopicToReassign(Message):
    name: str = ""
    partitions: list[PartitionToReassign] = []


class AlterPartitionReassignmentsRequest(Message):
    timeout_ms: Int32 = 60_000
    allow_replication_factor_change: Annotated[bool, since(1)] = True
    topics: list[TopicToReassign] = []


class ReassignedPartition(Message):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None


class ReassignedTopic(Message):
    name: str = ""
    partitions: list[ReassignedPartition] = []


class AlterPartitionReassignmentsResponse(Message):
    throttle_time_ms: Int32 = 0
    allow_replication_factor_change: Annotated[bool, since(1)] = True
    error_code: Int16 = 0
    error_message: str | None = None
    responses: list[ReassignedTopic] = []
