"""DeleteRecords: moves the start of partitions forward (KIP-107)."""

from __future__ import annotations

from ottla.protocol.schema import Int16, Int32, Int64, Message

HIGH_WATERMARK = -1


class PartitionCut(Message):
    partition_index: Int32 = 0
    offset: Int64 = 0


class TopicCut(Message):
    name: str = ""
    partitions: list[PartitionCut] = []


class DeleteRecordsRequest(Message):
    topics: list[TopicCut] = []
    timeout_ms: Int32 = 0


class PartitionCutResult(Message):
    partition_index: Int32 = 0
    low_watermark: Int64 = 0
    error_code: Int16 = 0


class TopicCutResult(Message):
    name: str = ""
    partitions: list[PartitionCutResult] = []


class DeleteRecordsResponse(Message):
    throttle_time_ms: Int32 = 0
    topics: list[TopicCutResult] = []
