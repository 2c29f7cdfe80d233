"""A stretch of one partition on its way to the caller: packed by the event loop, opened on the caller's thread."""

import bisect
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import force_setattr

from ottla.client.consumer.unpack import unpack_records
from ottla.client.errors import ClientError, CorruptRecords, UndecodableRecord
from ottla.client.records import ConsumerRecord, Position, TopicPartition
from ottla.errors import OttlaError
from ottla.protocol.batch import BatchHeader, body_of
from ottla.protocol.codec import READ_ERRORS

Record = ConsumerRecord[Any, Any]

NOWHERE = Position(-1)


class Decoders(NamedTuple):
    """None leaves the bytes as they are."""

    key: Callable[[bytes], Any] | None
    value: Callable[[bytes], Any] | None


class Parcel:
    """Each step of handing out is one assignment, so Ctrl-C and other threads always find a state that is true."""

    __slots__ = ("batches", "end", "faults", "finished", "records", "start", "taken", "total_bytes")

    def __init__(self, start: Position, total_bytes: int = 0) -> None:
        self.start = start
        self.end = start  # It lies past any markers and aborted records that follow the last record.
        self.total_bytes = total_bytes  # Of this parcel and all before it.
        self.batches: list[tuple[BatchHeader, memoryview]] = []
        self.records: list[Record] | None = None  # Until it is opened.
        self.faults: dict[int, ClientError] = {}  # What to raise in place of the record at an index, in order.
        self.taken = 0  # How many records the caller has been handed.
        self.finished = 0  # How many of those it has come back from.

    def position_after(self, count: int) -> Position:
        records = self.records
        if records is not None and count == len(records):
            return self.end
        return records[count - 1].next_position if records and count else self.start

    @property
    def next_offset(self) -> int:
        """Unlike the position, it lies past a gap."""
        records, taken = self.records, self.taken
        return records[taken].offset if records and taken < len(records) else self.position_after(taken).offset

    def count_before(self, offset: int) -> int:
        return bisect.bisect_left(self.records or (), offset, key=attrgetter("offset"))

    def open(self, place: TopicPartition, decoders: Decoders) -> list[Record]:
        records: list[Record] = []
        for header, batch in self.batches:
            try:
                records += unpack_records(bytes(body_of(batch, header)), header, place, self.start.offset)
            except (OttlaError, *READ_ERRORS):
                self.faults[len(records)] = CorruptRecords(place, header.base_offset, header.last_offset + 1)
                self.end = records[-1].next_position if records else self.start
                break
        if decoders.key or decoders.value:
            self._decode(records, *decoders)
            self.faults = dict(sorted(self.faults.items()))
        self.records = records
        self.batches = []
        return records

    def joined_with(self, following: "Parcel") -> "Parcel":
        """What is left of this one, and then the next. Both are open, and this one has no faults."""
        rest = (self.records or [])[self.taken :]
        joined = Parcel(self.position_after(self.taken), following.total_bytes)
        joined.records, joined.end = rest + (following.records or []), following.end
        joined.faults = {len(rest) + index: fault for index, fault in following.faults.items()}
        return joined

    def _decode(
        self, records: list[Record], of_key: Callable[[bytes], Any] | None, of_value: Callable[[bytes], Any] | None
    ) -> None:
        """In place, as nobody has seen the records yet. One that fails keeps its bytes."""
        for index, record in enumerate(records):
            key, value, part = record.key, record.value, "key"
            try:
                if of_key and key is not None:
                    key = of_key(key)
                part = "value"
                if of_value and value is not None:
                    force_setattr(record, "value", of_value(value))
            except Exception as error:
                self.faults[index] = UndecodableRecord(record, part, error)
            else:
                if of_key:
                    force_setattr(record, "key", key)
