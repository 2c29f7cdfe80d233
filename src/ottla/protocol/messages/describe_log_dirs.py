"""DescribeLogDirs: a broker's data folders, and the size of the replicas in each."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import Int16, Int32, Int64, Message, since


class LogDirQuery(Message):
    topic: str = ""
    partitions: list[Int32] = []


class DescribeLogDirsRequest(Message):
    topics: list[LogDirQuery] | None = []


class StoredPartition(Message):
    partition_index: Int32 = 0
    partition_size: Int64 = 0
    offset_lag: Int64 = 0
    is_future_key: bool = False


class StoredTopic(Message):
    name: str = ""
    partitions: list[StoredPartition] = []


class DescribedLogDir(Message):
    error_code: Int16 = 0
    log_dir: str = ""
    topics: list[StoredTopic] = []
    total_bytes: Annotated[Int64, since(4)] = -1
    usable_bytes: Annotated[Int64, since(4)] = -1
    is_cordoned: Annotated[bool, since(5)] = False


class DescribeLogDirsResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Annotated[Int16, since(3)] = 0
    results: list[DescribedLogDir] = []
