"""ListOffsets: the offset of a partition's start, its end or a time."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    Int8,
    Int16,
    Int32,
    Int64,
    Message,
    since,
)

# Values of `timestamp` that name a place instead of a time.
LATEST = -1
EARLIEST = -2
MAX_TIMESTAMP = -3
EARLIEST_LOCAL = -4
LATEST_TIERED = -5
EARLIEST_PENDING_UPLOAD = -6


class PartitionQuery(Message):
    partition_index: Int32 = 0
    current_leader_epoch: Annotated[Int32, since(4)] = -1
    timestamp: Int64 = 0


class TopicQuery(Message):
    name: str = ""
    partitions: list[PartitionQuery] = []


class ListOffsetsRequest(Message):
    replica_id: Int32 = -1
    isolation_level: Annotated[Int8, since(2)] = 0
    topics: list[TopicQuery] = []
    timeout_ms: Annotated[Int32, since(10)] = 0


class ListedPartition(Message):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    timestamp: Int64 = -1
    offset: Int64 = -1
    leader_epoch: Annotated[Int32, since(4)] = -1


class ListedTopic(Message):
    name: str = ""
    partitions: list[ListedPartition] = []


class ListOffsetsResponse(Message):
    throttle_time_ms: Annotated[Int32, since(2)] = 0
    topics: list[ListedTopic] = []
