"""Reads a range of records: from the beginning, an offset, a time or the last N, up to an end.

async with open_reader(bootstrap_servers=servers) as reader:
    stretches = await locate(reader, await select_partitions(admin, {"orders": None}), Last(20))
    async for record in read_stretches(reader, stretches):
        ...
"""

import heapq
import itertools
from array import array
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from ottla.client.consumer.asynchronous import AsyncConsumer
from ottla.client.records import ConsumerRecord, TopicPartition

Reader = AsyncConsumer[bytes, bytes]
Record = ConsumerRecord[bytes, bytes]

# A fetch that waits at the end of a log holds up the one that follows a seek.
_FETCH_MAX_WAIT_MS = 50


class AtOffset(msgspec.Struct, frozen=True):
    """One for all partitions, or each one's own. An offset outside the log stands for its nearer end."""

    offset: int | Mapping[TopicPartition, int]


class AtTime(msgspec.Struct, frozen=True):
    """Each partition's first record that is this late, or its end."""

    time_ms: int


class Last(msgspec.Struct, frozen=True):
    """The newest records of all partitions together. Transaction markers and compacted gaps do not count."""

    count: int


Point = Literal["beginning", "end"] | AtOffset | AtTime
Start = Point | Last


class Stretch(NamedTuple):
    start_offset: int
    end_offset: int  # The first that is not read.


Stretches = Mapping[TopicPartition, Stretch]


def open_reader(**options: Any) -> Reader:
    """A consumer of bytes that joins no group and commits nothing, whatever a properties file says."""
    fixed = {"group_id": None, "group_instance_id": None, "key_deserializer": "bytes", "value_deserializer": "bytes"}
    return AsyncConsumer(
        **{"fetch_max_wait_ms": _FETCH_MAX_WAIT_MS, **options, **fixed, "auto_offset_reset": "earliest"}
    )


async def locate(
    reader: Reader, partitions: Iterable[TopicPartition], start: Start = "beginning", stop: Point = "end"
) -> dict[TopicPartition, Stretch]:
    """`Last` counts back from `stop`, so the page before some stretches is `Last(n)` up to their start offsets."""
    firsts = await reader.beginning_offsets(list(partitions))
    ends = await reader.end_offsets(firsts)
    logs = {place: Stretch(min(firsts[place], end), end) for place, end in ends.items()}
    stops = await _offsets_of(reader, stop, logs)
    logs = {place: Stretch(log.start_offset, stops[place]) for place, log in logs.items()}
    starts = await (_last(reader, start.count, logs) if isinstance(start, Last) else _offsets_of(reader, start, logs))
    return {place: Stretch(starts[place], stops[place]) for place in logs}


async def read_stretches(reader: Reader, stretches: Stretches) -> AsyncIterator[Record]:
    """In order within each partition."""
    wanted = {place: one for place, one in stretches.items() if one.start_offset < one.end_offset}
    if not wanted:
        return
    await reader.assign({place: one.start_offset for place, one in wanted.items()})
    ends = {place: one.end_offset for place, one in wanted.items()}
    async for record in reader.read_to_end(ends):
        yield record


async def _offsets_of(reader: Reader, point: Point, logs: Stretches) -> dict[TopicPartition, int]:
    """A partition for which the point names no offset has it at its end."""
    found: Mapping[TopicPartition, int]
    match point:
        case AtTime(time_ms):
            found = await reader.offsets_for_time(time_ms, logs)
        case AtOffset(offset):
            found = dict.fromkeys(logs, offset) if isinstance(offset, int) else offset
        case _:
            found = dict.fromkeys(logs, 0) if point == "beginning" else {}
    return {place: min(max(found.get(place, end), first), end) for place, (first, end) in logs.items()}


class _Tail:
    """The offsets and timestamps of as much of a log's end as has been looked at, newest first."""

    def __init__(self, log: Stretch) -> None:
        self.log = log
        self.seen_from = log.end_offset
        self.offsets = array("q")
        self.timestamps = array("q")

    def extend(self, seen_from: int, offsets: "array[int]", timestamps: "array[int]") -> None:
        self.seen_from = seen_from
        self.offsets.extend(reversed(offsets))
        self.timestamps.extend(reversed(timestamps))


async def _last(reader: Reader, count: int, logs: Stretches) -> dict[TopicPartition, int]:
    """Looks back in windows that double, in the partitions whose unseen records could still be among the newest."""
    if sum(end - first for first, end in logs.values()) <= count:
        return {place: log.start_offset for place, log in logs.items()}
    tails = {place: _Tail(log) for place, log in logs.items()}
    shares = dict.fromkeys(logs, 0)
    window = count // len(logs) + 2
    while count and (
        windows := {
            place: Stretch(max(tail.seen_from - window, tail.log.start_offset), tail.seen_from)
            for place, tail in tails.items()
            if shares[place] == len(tail.offsets) < count and tail.seen_from > tail.log.start_offset
        }
    ):
        seen = {place: (array("q"), array("q")) for place in windows}
        async for record in read_stretches(reader, windows):
            offsets, timestamps = seen[record.topic_partition]
            offsets.append(record.offset)
            timestamps.append(record.timestamp)
        for place, looked_at in windows.items():
            tails[place].extend(looked_at.start_offset, *seen[place])
        shares, window = _shares(tails, count), 2 * window
    return {
        place: tail.offsets[shares[place] - 1] if shares[place] else tail.log.end_offset
        for place, tail in tails.items()
    }


def _shares(tails: Mapping[TopicPartition, _Tail], count: int) -> dict[TopicPartition, int]:
    """How many of the newest `count` each partition has. They are taken from its end, even if its times jump about."""

    def backwards(place: TopicPartition) -> Iterator[tuple[int, TopicPartition]]:
        return zip(tails[place].timestamps, itertools.repeat(place))

    shares = dict.fromkeys(tails, 0)
    for _, place in itertools.islice(heapq.merge(*map(backwards, tails), reverse=True), count):
        shares[place] += 1
    return shares
