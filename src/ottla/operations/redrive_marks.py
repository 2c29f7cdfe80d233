"""Which dead letters have been redriven: a bit for each, in a compacted topic. A group's offsets would expire."""

import asyncio
import struct
from collections.abc import Iterator, Mapping
from typing import Any, Self

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import TopicDescription
from ottla.client.errors import BrokerError
from ottla.client.records import TopicPartition
from ottla.operations.errors import OperationError
from ottla.operations.reading import Record, Stretch, Stretches, open_reader, read_stretches
from ottla.protocol.errors import ErrorCode

MARKS_TOPIC = "ottla.redrives"

_VERSION = b"\x01"  # It starts each value, before the bits.
_PAGE_BITS = 4096
_PAGE = struct.Struct(">iq")  # It ends each key: the partition, and the first offset over _PAGE_BITS.


class Marks:
    """Of one dead-letter topic. One that is made again under the same name has another id, and so no marks."""

    def __init__(self, topic: TopicDescription) -> None:
        self._prefix = f"{topic.name}/{topic.topic_id}/".encode()
        self._pages: dict[tuple[int, int], int] = {}
        self._changed: set[tuple[int, int]] = set()

    @classmethod
    async def read(cls, admin: AsyncAdmin, options: Mapping[str, Any], topic: TopicDescription, *, exact: bool) -> Self:
        """The open transaction of a redrive that was killed hides later marks. Only an `exact` read waits it out."""
        marks, place = cls(topic), TopicPartition(MARKS_TOPIC, 0)
        if MARKS_TOPIC not in await admin.list_topics():
            return marks
        stretch = Stretch(0, (await admin.list_offsets([place]))[place])
        if not exact:
            stretch = Stretch(0, await _stable_end(admin, place, stretch.end_offset))
        async with open_reader(**{**options, "isolation_level": "read_committed"}) as reader:
            async for record in read_stretches(reader, {place: stretch}):
                marks._replay(record)
        return marks

    def __contains__(self, letter: Record) -> bool:
        page, bit = divmod(letter.offset, _PAGE_BITS)
        return bool(self._pages.get((letter.partition, page), 0) >> bit & 1)

    def add(self, letter: Record) -> None:
        page, bit = divmod(letter.offset, _PAGE_BITS)
        self._pages[letter.partition, page] = self._pages.get((letter.partition, page), 0) | 1 << bit
        self._changed.add((letter.partition, page))

    def trim(self, logs: Stretches) -> None:
        """Forgets the letters that retention has deleted."""
        starts = {place.partition: log.start_offset for place, log in logs.items()}
        for partition, page in list(self._pages):
            if (page + 1) * _PAGE_BITS <= starts.get(partition, 0):
                del self._pages[partition, page]
                self._changed.add((partition, page))

    def take_changes(self) -> Iterator[tuple[bytes, bytes | None]]:
        """The keys and values to write."""
        while self._changed:
            bits = self._pages.get(page := self._changed.pop())
            value = None if bits is None else _VERSION + bits.to_bytes(_PAGE_BITS // 8, "little")
            yield self._prefix + _PAGE.pack(*page), value

    def _replay(self, record: Record) -> None:
        key = record.key or b""
        if not key.startswith(self._prefix):
            return
        if len(key) != len(self._prefix) + _PAGE.size or not (record.value or _VERSION).startswith(_VERSION):
            raise OperationError(f"offset {record.offset} of {MARKS_TOPIC} has a newer format. Upgrade Ottla.")
        page = _PAGE.unpack_from(key, len(self._prefix))
        if record.value:
            self._pages[page] = int.from_bytes(record.value[1:], "little")
        else:
            self._pages.pop(page, None)


async def _stable_end(admin: AsyncAdmin, place: TopicPartition, end_offset: int) -> int:
    """A transaction that has just committed is given a moment for its marker."""
    for pause_s in (0.01, 0.04, 0.15, 0.3, 0):
        if (stable := (await admin.list_offsets([place], read_committed=True))[place]) >= end_offset:
            break
        await asyncio.sleep(pause_s)
    return stable


async def create_marks_topic(admin: AsyncAdmin, replication_factor: int) -> None:
    if MARKS_TOPIC in await admin.list_topics():
        return
    try:
        await admin.create_topic(MARKS_TOPIC, 1, replication_factor, {"cleanup.policy": "compact"})
    except BrokerError as error:
        if error.code != ErrorCode.TOPIC_ALREADY_EXISTS:
            raise
