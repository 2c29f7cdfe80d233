"""ListPartitionReassignments: the partitions that are on their way to other replicas."""

from __future__ import annotations

from ottla.protocol.schema import Int16, Int32, Message


class ReassignmentQuery(Message):
    name: str = ""
    partition_indexes: list[Int32] = []


class ListPartitionReassignmentsRequest(Message):
    timeout_ms: Int32 = 60_000
    topics: list[ReassignmentQuery] | None = None  # None stands for every partition.


class MovingPartition(Message):
    partition_index: Int32 = 0
    replicas: list[Int32] = []
    adding_replicas: list[Int32] = []
    removing_replicas: list[Int32] = []


class MovingTopic(Message):
    name: str = ""
    partitions: list[MovingPartition] = []


class ListPartitionReassignmentsResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    topics: list[MovingTopic] = []
