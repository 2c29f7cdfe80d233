"""OffsetDelete: removes a group's offsets for topics that it no longer reads."""

from __future__ import annotations

from ottla.protocol.schema import Int16, Int32, Message


class PartitionToDelete(Message):
    partition_index: Int32 = 0


class TopicToDelete(Message):
    name: str = ""
    partitions: list[PartitionToDelete] = []


class OffsetDeleteRequest(Message):
    group_id: str = ""
    topics: list[TopicToDelete] = []


class PartitionDeleteResult(Message):
    partition_index: Int32 = 0
    error_code: Int16 = 0


class TopicDeleteResult(Message):
    name: str = ""
    partitions: list[PartitionDeleteResult] = []


class OffsetDeleteResponse(Message):
    error_code: Int16 = 0
    throttle_time_ms: Int32 = 0
    topics: list[TopicDeleteResult] = []
