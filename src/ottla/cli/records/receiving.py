"""Writes out what a consumer reads, in such a way that a group's offsets never pass what has been written.

The consumer counts records as finished when it is asked for more or is closed without an error, and commits only what
is finished. So the outlet is flushed before each of those. It is the blocking consumer, whose heartbeats go on while a
pager holds up the output.
"""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ottla.cli.records.layouts import Layout
from ottla.cli.records.outlet import Outlet
from ottla.cli.target import Target
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.consumer.blocking import Consumer
from ottla.client.errors import TimedOut
from ottla.client.records import TopicPartition
from ottla.operations.reading import Point, Record, Start, Stretches, locate, open_reader
from ottla.operations.topics import select_partitions

ByteConsumer = Consumer[bytes, bytes]

_LOOK_INTERVAL_S = 0.25
_REPORT_INTERVAL = 2048


class Range(NamedTuple):
    stretches: Stretches
    partition_count: int  # Of the whole topic.
    held_back: list[TopicPartition]  # Those that an open transaction ends early.


def find_range(
    target: Target, selection: tuple[str, tuple[int, ...] | None], start: Start, stop: Point, options: Mapping[str, Any]
) -> Range:
    topic, numbers = selection

    async def find(admin: AsyncAdmin) -> Range:
        places = await select_partitions(admin, {topic: numbers})
        count = len(places if numbers is None else await select_partitions(admin, {topic: None}))
        written = await admin.list_offsets(places) if stop == "end" else {}
        async with open_reader(**options) as reader:
            stretches = await locate(reader, places, start, stop)
        return Range(stretches, count, [place for place, end in written.items() if stretches[place].end_offset < end])

    return target.run(find)


def open_consumer(options: Mapping[str, Any]) -> ByteConsumer:
    return Consumer(**{**options, "key_deserializer": "bytes", "value_deserializer": "bytes"})


def subscribe_from(consumer: ByteConsumer, topic: str, stretches: Stretches) -> None:
    """Unlike assigning, it also finds the partitions that are added later."""
    starts = {place: one.start_offset for place, one in stretches.items()}

    def seek(places: Iterable[TopicPartition]) -> None:
        for place in starts.keys() & places:
            consumer.seek(place, starts.pop(place))

    consumer.subscribe(topic, on_assigned=seek)


class Receiving:
    """Call its methods inside the consumer's `with` block. `count` stays right if one fails or is interrupted."""

    def __init__(self, outlet: Outlet, layout: Layout, max_records: int | None = None) -> None:
        self._outlet = outlet
        self._layout = layout
        self._max_records = math.inf if max_records is None else max_records
        self.count = 0

    def to_end(
        self,
        consumer: ByteConsumer,
        ends: Mapping[TopicPartition, int],
        *,
        commits: bool,
        report: Callable[[int], object] = lambda count: None,
    ) -> None:
        write, layout = self._outlet.write, self._layout
        try:
            for record in consumer.read_to_end(ends) if self._max_records else ():
                write(layout(record))
                if commits:
                    self._outlet.flush()
                self.count += 1
                if self.count >= self._max_records:
                    break
                if self.count % _REPORT_INTERVAL == 0:
                    report(self.count)
        except Exception:
            self._outlet.flush()
            raise
        self._outlet.flush()

    def follow(self, consumer: ByteConsumer, idle_timeout_ms: int | None = None) -> bool:
        """Whether it has ended because nothing came for that long. Without a timeout it outlasts any outage."""
        patience_s = math.inf if idle_timeout_ms is None else idle_timeout_ms / 1000
        deadline = time.monotonic() + patience_s
        while self.count < self._max_records:
            try:
                records = consumer.poll(min(max(deadline - time.monotonic(), 0), _LOOK_INTERVAL_S))
            except TimedOut:
                if idle_timeout_ms is not None:
                    raise
                records = []
            if records:
                self._write(consumer, records)
                deadline = time.monotonic() + patience_s
            elif time.monotonic() >= deadline:
                return True
            else:
                self._outlet.check_reader()
        return False

    def _write(self, consumer: ByteConsumer, records: list[Record]) -> None:
        wanted = int(min(len(records), self._max_records - self.count))
        try:
            for record in records[:wanted]:
                self._outlet.write(self._layout(record))
                self.count += 1
        except Exception:
            self._outlet.flush()
            raise
        self._outlet.flush()
        for place, offset in {record.topic_partition: record.offset for record in reversed(records[wanted:])}.items():
            consumer.seek(place, offset)
