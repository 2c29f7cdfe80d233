"""Keeps what was learnt by reading whole topics, so that a page that updates itself does not read them every time."""

import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from ottla.client.admin.asynchronous import AsyncAdmin

T = TypeVar("T")

_MAX_KEPT = 8
_SMALL_OFFSETS = 10_000  # Topics with no more are read again as soon as they change.
_OFFSETS_A_SECOND = 1000  # Larger ones rest a second for so many,
_MAX_REST_S = 300  # and at most so long.


class Reading(NamedTuple, Generic[T]):
    found: T
    as_of_ms: int | None  # When it was read, if the topics have changed since.


class _Extent(NamedTuple):
    topic_ids: list[Hashable]
    logs: list[tuple[int, int]]  # Each one's start, and the end of what is committed.


class _Kept(NamedTuple):
    found: Any
    extent: _Extent
    read_ms: int
    rests_until_s: float


class Readings:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._kept: dict[Hashable, _Kept] = {}

    def forget(self) -> None:
        """After a change that the next page must show. A read that is under way is not kept either."""
        self._kept = {}

    async def get(
        self, admin: AsyncAdmin, question: Hashable, topics: Iterable[str], read: Callable[[], Awaitable[T]]
    ) -> Reading[T]:
        """`read` answers the question from the committed records of those topics, which need not all exist."""
        kept, extent = self._kept, await _measure(admin, topics)
        if extent is None:
            return Reading(await read(), None)
        if (last := kept.get(question)) and last.extent == extent:
            return Reading(last.found, None)
        if last and last.extent.topic_ids == extent.topic_ids and self._clock() < last.rests_until_s:
            return Reading(last.found, last.read_ms)
        read_ms, found = time.time_ns() // 1_000_000, await read()
        offsets = sum(end - start for start, end in extent.logs)
        rest_s = 0 if offsets <= _SMALL_OFFSETS else min(offsets / _OFFSETS_A_SECOND, _MAX_REST_S)
        kept.pop(question, None)
        kept[question] = _Kept(found, extent, read_ms, self._clock() + rest_s)
        if len(kept) > _MAX_KEPT:
            del kept[next(iter(kept))]
        return Reading(found, None)


async def _measure(admin: AsyncAdmin, names: Iterable[str]) -> _Extent | None:
    """None if a partition does not answer."""
    topics = await admin.describe_topics(names, partial=True)
    in_order = [topics[name] for name in sorted(topics)]
    places = [one.topic_partition for topic in in_order for one in topic.partitions]
    starts = await admin.list_offsets(places, "earliest", partial=True)
    ends = await admin.list_offsets(starts, read_committed=True, partial=True)
    if starts.errors or ends.errors:
        return None
    return _Extent([(one.name, one.topic_id) for one in in_order], [(starts[place], ends[place]) for place in places])
