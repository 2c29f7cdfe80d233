"""OffsetFetch: reads groups' committed offsets. Up to version 7 it asks about one group, later about several."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    NO_UUID,
    Int16,
    Int32,
    Int64,
    Message,
    Uuid,
    null_since,
    since,
    until,
)


class WantedOffsets(Message):
    name: Annotated[str, until(9)] = ""
    topic_id: Annotated[Uuid, since(10)] = NO_UUID
    partition_indexes: list[Int32] = []


class WantedGroup(Message):
    group_id: str = ""
    member_id: Annotated[str | None, since(9)] = None
    member_epoch: Annotated[Int32, since(9)] = -1
    topics: list[WantedOffsets] | None = []


class OffsetFetchRequest(Message):
    group_id: Annotated[str, until(7)] = ""
    topics: Annotated[list[WantedOffsets] | None, until(7), null_since(2)] = []
    groups: Annotated[list[WantedGroup], since(8)] = []
    require_stable: Annotated[bool, since(7)] = False


class PartitionOffset(Message):
    partition_index: Int32 = 0
    committed_offset: Int64 = -1
    committed_leader_epoch: Annotated[Int32, since(5)] = -1
    metadata: str | None = ""
    error_code: Int16 = 0


class TopicOffsets(Message):
    name: Annotated[str, until(9)] = ""
    topic_id: Annotated[Uuid, since(10)] = NO_UUID
    partitions: list[PartitionOffset] = []


class GroupOffsets(Message):
    group_id: str = ""
    topics: list[TopicOffsets] = []
    error_code: Int16 = 0


class OffsetFetchResponse(Message):
    throttle_time_ms: Annotated[Int32, since(3)] = 0
    topics: Annotated[list[TopicOffsets], until(7)] = []
    error_code: Annotated[Int16, since(2), until(7)] = 0
    groups: Annotated[list[GroupOffsets], since(8)] = []
