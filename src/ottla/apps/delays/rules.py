"""What the records of a delayed topic do to the state, and where an entry is delivered. No I/O and no clock."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from ottla.apps.dead_letters import RawRecord
from ottla.apps.delays import state
from ottla.apps.delays.state import Entry, Progress, Write
from ottla.client.producer.partitioners import BY_NAME, by_crc32, by_murmur2
from ottla.client.records import Position
from ottla.errors import OttlaError
from ottla.protocol import delayed
from ottla.protocol.records import Header

_BINARY_LONG = b"\0\0"  # How a time starts as Java's ByteBuffer writes it. No digits do.

_ENTRY_ROOM_BYTES = 2 * delayed.MAX_ID_BYTES  # For its id or its problem, and its numbers.
_HEADER_ROOM_BYTES = 11


class Undeliverable(OttlaError):
    """A delayed record is malformed, or its topic will never take it."""


class Source(NamedTuple):
    """A delayed topic."""

    name: str
    topic_id: str
    partition_count: int
    max_entry_bytes: int

    @property
    def target(self) -> str:
        return self.name.removeprefix(delayed.DELAYED_PREFIX)

    @property
    def state_topic(self) -> str:
        return delayed.PENDING_PREFIX + self.target


def resume_position(source: Source, progress: Progress) -> Position:
    return Position(progress.offset, progress.leader_epoch) if progress.topic_id == source.topic_id else Position(0)


def take_in(
    source: Source,
    progress: Progress,
    records: Sequence[RawRecord],
    numbers_of: Callable[[bytes], Iterable[int]],
    buried: Container[int] = (),
) -> list[Write]:
    """The writes that move the records into the state.

    `numbers_of` gives the pending entries that have an id. `buried` are the offsets of dead letters sent already.
    """
    writes: dict[int, bytes | None] = {}
    added: dict[bytes, list[int]] = {}
    number, target_problem = progress.next_number, delayed.target_problem(source.target)
    for record in records:
        headers = dict(record.headers)
        if cancelled := headers.get(delayed.CANCEL):
            writes.update(dict.fromkeys(numbers_of(cancelled)))
            for fresh in added.pop(cancelled, ()):
                del writes[fresh]
            if delayed.DELIVER_AT not in headers and delayed.DELAY_MS not in headers:
                continue
        if record.offset in buried:
            continue
        value, delay_id = _entry_of(source, record, headers, target_problem)
        writes[number] = value
        if delay_id:
            added.setdefault(delay_id, []).append(number)
        number += 1
    reached = Progress(source.topic_id, records[-1].offset + 1, records[-1].leader_epoch, number)
    return [*((state.key_of(one), value) for one, value in writes.items()), (state.PROGRESS_KEY, state.encode(reached))]


def _entry_of(
    source: Source, record: RawRecord, headers: dict[bytes, bytes | None], target_problem: str | None
) -> tuple[bytes, bytes | None]:
    """Encoded, and with the id by which it can be cancelled. One that cannot be delivered says why."""
    delay_id, problem = headers.get(delayed.ID) or None, None
    try:
        if target_problem:
            raise Undeliverable(f"nothing is delivered to topic {source.target!r}: {target_problem}.")
        due_ms = _due_ms(headers, record.timestamp)
        _check_options(headers)
    except Undeliverable as error:
        due_ms, delay_id, problem = 0, None, str(error)
    where = (record.offset, record.timestamp, source.partition_count)
    value = state.encode(Entry(due_ms, delay_id, problem, *where, record.key, record.value, record.headers))
    if len(value) > source.max_entry_bytes:  # Even the dead-letter topic has refused it.
        problem = f"it takes {len(value)} bytes uncompressed, which is too much to keep. Its content is dropped."
        value, delay_id = state.encode(Entry(0, None, problem, *where, None, None, ())), None
    return value, delay_id


def max_entry_size(record: RawRecord) -> int:
    """No less than the bytes of its entry."""
    size_bytes = len(record.key or b"") + len(record.value or b"") + _ENTRY_ROOM_BYTES
    for name, value in record.headers:
        size_bytes += len(name) + len(value or b"") + _HEADER_ROOM_BYTES
    return size_bytes


def _due_ms(headers: dict[bytes, bytes | None], timestamp: int) -> int:
    """With both headers, the later counts."""
    if delayed.DELIVER_AT not in headers and delayed.DELAY_MS not in headers:
        if delayed.CANCEL in headers:
            raise Undeliverable("its header ottla-cancel is empty, and must be the id to cancel.")
        raise Undeliverable("it has no header ottla-deliver-at, which must be milliseconds since 1970.")
    due_ms = 0
    if delayed.DELIVER_AT in headers:
        due_ms = _number(delayed.DELIVER_AT, headers, "milliseconds since 1970")
        if problem := delayed.time_problem(due_ms):
            raise Undeliverable(f"its header ottla-deliver-at is {due_ms}: {problem}.")
    if delayed.DELAY_MS in headers:
        if timestamp < 0:
            raise Undeliverable("it has the header ottla-delay-ms, and no timestamp to count from.")
        due_ms = max(due_ms, timestamp + _number(delayed.DELAY_MS, headers, "milliseconds"))
        if due_ms > delayed.MAX_TIME_MS:
            raise Undeliverable("its header ottla-delay-ms leads past the year 9999.")
    return due_ms


def _check_options(headers: dict[bytes, bytes | None]) -> None:
    if len(headers.get(delayed.ID) or b"") > delayed.MAX_ID_BYTES:
        raise Undeliverable(f"its header ottla-id has more than {delayed.MAX_ID_BYTES} bytes.")
    if delayed.PARTITION in headers:
        _number(delayed.PARTITION, headers, "a partition's number")
    if (name := headers.get(delayed.PARTITIONER, b"murmur2") or b"").decode(errors="replace") not in BY_NAME:
        raise Undeliverable(f"its header ottla-partitioner is {name!r:.60}, and must be murmur2 or crc32.")


def _number(name: bytes, headers: dict[bytes, bytes | None], meaning: str) -> int:
    data = headers[name] or b""
    if (digits := data.strip()).isdigit() and len(digits) < 20:
        return int(digits)
    if len(data) == 8 and data.startswith(_BINARY_LONG):
        return int.from_bytes(data)
    raise Undeliverable(f"its header {name.decode()} is {data!r:.60}, and must be {meaning}, in decimal digits.")


def own_headers(entry: Entry) -> list[Header]:
    """Without those that were for the scheduler."""
    return [header for header in entry.headers if header[0] not in delayed.HEADERS]


def target_partition(entry: Entry, source_partition: int, count: int) -> int | None:
    """Where the writer would have sent it directly, of `count` partitions. None if any will do.

    A writer that names no partitioner shows it by the partition that it chose in the delayed topic.
    """
    headers, key = dict(entry.headers), entry.key
    if delayed.PARTITION in headers:
        if (partition := _number(delayed.PARTITION, headers, "a partition's number")) >= count:
            raise Undeliverable(f"it is for partition {partition}, and the topic's last is {count - 1}.")
        return partition
    if name := headers.get(delayed.PARTITIONER):
        return BY_NAME[name.decode()]("", key, count)
    if entry.partition_count == count:
        return source_partition
    for partitioner in (by_murmur2, by_crc32):
        if partitioner("", key, entry.partition_count) == source_partition:
            return partitioner("", key, count)
    return by_murmur2("", key, count)
