"""DescribeTopicPartitions: partitions a page at a time, with the replicas that are eligible to lead (KIP-966)."""

from __future__ import annotations

from ottla.protocol.schema import NO_UUID, NOT_ASKED, Int16, Int32, Message, Uuid


class NamedTopic(Message):
    name: str = ""


class Cursor(Message):
    topic_name: str = ""
    partition_index: Int32 = 0


class DescribeTopicPartitionsRequest(Message):
    topics: list[NamedTopic] = []
    response_partition_limit: Int32 = 2000
    cursor: Cursor | None = None


class DescribedPartition(Message):
    error_code: Int16 = 0
    partition_index: Int32 = 0
    leader_id: Int32 = 0
    leader_epoch: Int32 = -1
    replica_nodes: list[Int32] = []
    isr_nodes: list[Int32] = []
    eligible_leader_replicas: list[Int32] | None = None
    last_known_elr: list[Int32] | None = None
    offline_replicas: list[Int32] = []


class DescribedTopic(Message):
    error_code: Int16 = 0
    name: str | None = ""
    topic_id: Uuid = NO_UUID
    is_internal: bool = False
    partitions: list[DescribedPartition] = []
    topic_authorized_operations: Int32 = NOT_ASKED


class DescribeTopicPartitionsResponse(Message):
    throttle_time_ms: Int32 = 0
    topics: list[DescribedTopic] = []
    next_cursor: Cursor | None = None
