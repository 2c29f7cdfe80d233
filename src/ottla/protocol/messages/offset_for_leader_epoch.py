"""OffsetForLeaderEpoch: where an epoch ended, so that a reader can tell whether the log was truncated."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    Int16,
    Int32,
    Int64,
    Message,
    since,
)


class EpochQuery(Message):
    partition: Int32 = 0
    current_leader_epoch: Int32 = -1
    leader_epoch: Int32 = 0


class TopicEpochQuery(Message):
    topic: str = ""
    partitions: list[EpochQuery] = []


class OffsetForLeaderEpochRequest(Message):
    replica_id: Annotated[Int32, since(3)] = -2
    topics: list[TopicEpochQuery] = []


class EpochEnd(Message):
    error_code: Int16 = 0
    partition: Int32 = 0
    leader_epoch: Int32 = -1
    end_offset: Int64 = -1


class TopicEpochEnds(Message):
    topic: str = ""
    partitions: list[EpochEnd] = []


class OffsetForLeaderEpochResponse(Message):
    throttle_time_ms: Int32 = 0
    topics: list[TopicEpochEnds] = []
