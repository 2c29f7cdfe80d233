"""Writes a topic's committed records to files. The folder, and no consumer group, remembers how far it has come."""

import contextlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ottla.apps.files.shelf import Rolling, Shelf, UnusableShelf
from ottla.client.admin.blocking import Admin
from ottla.client.consumer.blocking import Consumer
from ottla.client.errors import OffsetOutOfRange, TimedOut
from ottla.client.records import ConsumerRecord, TopicPartition
from ottla.host.disk import SystemDisk

logger = logging.getLogger("ottla.sink")

_SAVE_INTERVAL_S = 1.0

Record = ConsumerRecord[bytes, bytes]


class Format(NamedTuple):
    suffix: str
    render: Callable[[Record], bytes]


LINES = Format(".log", lambda record: (record.value or b"") + b"\n")


def run(topic: str, folder: str, form: Format, rolling: Rolling, runs_once: bool, options: Mapping[str, Any]) -> int:
    """Until it is interrupted. With `runs_once`, to the topic's present end; it returns how many records that was."""
    with Admin(**options) as admin:
        topic_id = admin.describe_topics([topic])[topic].topic_id
    reading: dict[str, Any] = {"group_id": None, "isolation_level": "read_committed", "auto_offset_reset": "none"}
    reading |= {"group_instance_id": None, "max_poll_records": 5000, "metadata_max_age_ms": 10_000}
    with (
        contextlib.closing(Shelf(SystemDisk(), folder, topic, topic_id, form.suffix, rolling)) as shelf,
        Consumer(**{**options, **reading}, key_deserializer=bytes, value_deserializer=bytes) as consumer,
    ):
        sink = _Sink(consumer, shelf, form)
        consumer.subscribe([topic], on_assigned=sink.resume)
        while True:
            try:
                return sink.copy_to_end() if runs_once else sink.follow()
            except OffsetOutOfRange as error:
                sink.catch_up(error.partition)
            except TimedOut as error:
                if runs_once:
                    raise
                logger.warning("%s", error)


class _Sink:
    def __init__(self, consumer: Consumer[bytes, bytes], shelf: Shelf, form: Format) -> None:
        self._consumer, self._shelf, self._render = consumer, shelf, form.render
        self._count = 0

    def resume(self, places: list[TopicPartition]) -> None:
        for place, first_offset in self._consumer.beginning_offsets(places).items():
            offset = self._shelf.next_offset(place.partition)
            self._consumer.seek(place, first_offset if offset is None else offset)

    def catch_up(self, place: TopicPartition) -> None:
        offset, first = self._shelf.next_offset(place.partition), self._consumer.beginning_offsets([place])[place]
        if offset is not None and offset > self._consumer.end_offsets([place])[place]:
            raise UnusableShelf(f"the files reach offset {offset}, past the end of {place}. Choose another folder.")
        if offset is not None and offset < first:
            logger.error("offsets %d to %d of %s were deleted before they could be written.", offset, first - 1, place)
        self._consumer.seek(place, max(first, offset or 0))

    def copy_to_end(self) -> int:
        for record in self._consumer.read_to_end():
            self._shelf.add(record.partition, record.offset, self._render(record))
            self._count += 1
        self._save(finish_all=True)
        return self._count

    def follow(self) -> int:
        while True:
            due_s = time.monotonic() + _SAVE_INTERVAL_S
            while (left_s := due_s - time.monotonic()) > 0:
                for record in self._consumer.poll(left_s):
                    self._shelf.add(record.partition, record.offset, self._render(record))
            self._save(finish_all=False)

    def _save(self, finish_all: bool) -> None:
        for place, position in self._consumer.positions().items():
            self._shelf.pass_to(place.partition, position.offset)
        self._shelf.save(finish_all)
