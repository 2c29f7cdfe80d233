"""Deletes the start of logs: a plan to look at, and then the deletion. What is written in between stays."""

from collections.abc import Iterable

import msgspec

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.results import Results
from ottla.client.records import TopicPartition
from ottla.operations.topics import Selection, read_extents, select_partitions


class Cut(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    start_offset: int
    new_start_offset: int
    end_offset: int
    records: int


async def plan_truncation(
    admin: AsyncAdmin, topics: Selection, before_offset: int | None = None, before_ms: int | None = None
) -> list[Cut]:
    """It keeps what either limit keeps, and with neither nothing."""
    extents = await read_extents(admin, await select_partitions(admin, topics))
    by_time = {} if before_ms is None else await admin.list_offsets(extents, max(before_ms, 0))
    cuts = []
    for place, extent in extents.items():
        limits = (extent.end_offset, before_offset, None if by_time.get(place, -1) < 0 else by_time[place])
        kept = max(min(limit for limit in limits if limit is not None), extent.start_offset)
        cuts.append(Cut(*place, extent.start_offset, kept, extent.end_offset, kept - extent.start_offset))
    return cuts


async def apply_truncation(admin: AsyncAdmin, cuts: Iterable[Cut]) -> Results[TopicPartition, int]:
    """Where each log now starts, with the failures in `errors`."""
    before = {TopicPartition(cut.topic, cut.partition): cut.new_start_offset for cut in cuts if cut.records}
    return await admin.delete_records(before, partial=True)
