"""Browsing, searching and following a topic's records, one record, and sending one."""

import base64
import re
from typing import Annotated, Any, Literal

import msgspec

from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.records import TopicPartition
from ottla.console.failures import Refusal
from ottla.console.payloads import ShownRecord, shown
from ottla.console.views.shapes import Change, Index, Offset, Outcome, Query, pairs
from ottla.console.views.topics import summary_of
from ottla.console.watch import Watch
from ottla.operations.quantities import parse_time_ms
from ottla.operations.reading import Reader, Record, Stretch, Stretches, open_reader, read_stretches
from ottla.operations.search import Filter, Step, offsets_in, search_step
from ottla.operations.topics import select_partitions

Form = Literal["json", "text", "hex"]

LISTED_BYTES = 4 << 10
_ALONE_BYTES = 256 << 10
_FETCH_BYTES = 256 << 10  # A window is often much smaller than the usual mebibyte.
_BROWSE_S, _SEARCH_S = 2.0, 0.4
_SEND_TIMEOUT_MS = 15_000


class Selection(Query, frozen=True, kw_only=True):
    topic: str
    start: Literal["newest", "oldest", "offset", "time"] = "newest"
    at: str = ""  # The offset or the time.
    partition: Index | None = None
    committed: bool = False
    key: str | None = None
    text: str | None = None
    header: str | None = None
    field: str | None = None

    @property
    def filter(self) -> Filter:
        return Filter(self.key, self.text, self.header, self.field)


class RecordsQuery(Selection, frozen=True):
    limit: Annotated[int, msgspec.Meta(ge=1, le=500)] = 50
    view: Form = "json"
    tail: bool = False
    rest: str | None = None  # From an earlier answer, to go on where it stopped.
    after: str | None = None  # From an earlier answer, for what has been written since.


class Records(msgspec.Struct, frozen=True):
    records: list[ShownRecord]
    partitions: int
    searched: int  # Offsets, in this step.
    remaining: int
    rest: str | None
    after: str
    errors: list[str]  # Of the partitions that are left out.


async def records(watch: Watch, query: RecordsQuery) -> Records:
    logs, count, errors = await _logs(watch, query)
    ends, is_newest = {place: log.end_offset for place, log in logs.items()}, query.start == "newest"
    if query.rest is not None:
        stretches = _within(_read_cursor(query.topic, query.rest), logs)
    elif query.after is not None:
        seen = _read_cursor(query.topic, query.after)
        stretches = _within({place: Stretch(seen.get(place, (0,))[0], end) for place, end in ends.items()}, logs)
        ends = {place: one.start_offset for place, one in seen.items()} | ends  # A partition that is away will be back.
    else:
        stretches = await _from_start(watch, query, logs)
    step = Step[ShownRecord]([], {})
    if offsets_in(stretches):
        async with reader_for(watch, query.committed) as reader:
            step = await search_step(
                reader,
                stretches,
                query.filter,
                lambda record: shown(record, LISTED_BYTES, decodes=query.view != "hex"),
                limit=query.limit,
                backwards=is_newest or query.after is not None,
                budget_s=_SEARCH_S if query.filter.is_set and query.after is None else _BROWSE_S,
            )
    remaining = offsets_in(step.rest)
    rest = ",".join(f"{place.partition}:{start}-{end}" for place, (start, end) in sorted(step.rest.items()))
    after = ",".join(f"{place.partition}:{end}" for place, end in sorted(ends.items()))
    return Records(step.found, count, offsets_in(stretches) - remaining, remaining, rest or None, after, errors)


def reader_for(watch: Watch, committed: bool = False, **more: Any) -> Reader:
    own = {"isolation_level": "read_committed" if committed else "read_uncommitted", "allow_auto_create_topics": False}
    return open_reader(**watch.options | {"max_partition_fetch_bytes": _FETCH_BYTES} | own | more)


async def select(watch: Watch, query: Selection) -> Stretches:
    """Raises if a partition is away."""
    logs, _, errors = await _logs(watch, query)
    if errors:
        raise Refusal(f"{errors[0]} Choose another partition, or try again later.", "unavailable")
    return await _from_start(watch, query, logs)


async def _logs(watch: Watch, query: Selection) -> tuple[Stretches, int, list[str]]:
    admin = watch.admin
    places = await select_partitions(admin, {query.topic: None})
    if query.partition is not None and query.partition >= len(places):
        raise Refusal(f"{query.topic} has no partition {query.partition}. Its last is {len(places) - 1}.", "not-found")
    chosen = [place for place in places if query.partition in (None, place.partition)]
    starts = await admin.list_offsets(chosen, "earliest", partial=True)
    ends = await admin.list_offsets(starts, read_committed=query.committed, partial=True)
    errors = [*starts.errors.values(), *ends.errors.values()]
    if errors and not ends:
        raise errors[0]
    logs = {place: Stretch(min(starts[place], end), end) for place, end in ends.items()}
    return logs, len(places), [str(error) for error in errors]


async def _from_start(watch: Watch, query: Selection, logs: Stretches) -> Stretches:
    if query.start == "time":
        found = await watch.admin.list_offsets(logs, parse_time_ms(query.at))
        return _within({place: Stretch(at, logs[place].end_offset) for place, at in found.items() if at >= 0}, logs)
    if query.start != "offset":
        return logs
    if not re.fullmatch("[0-9]{1,19}", text := query.at.strip().replace(",", "")):
        raise Refusal(f"{query.at!r} is no offset. Give a whole number, like 4200.")
    return _within({place: Stretch(int(text), log.end_offset) for place, log in logs.items()}, logs)


def _within(wanted: Stretches, logs: Stretches) -> Stretches:
    return {
        place: Stretch(max(one.start_offset, log.start_offset), min(one.end_offset, log.end_offset))
        for place, one in wanted.items()
        if (log := logs.get(place))
    }


def _read_cursor(topic: str, text: str) -> Stretches:
    """Like `0:5-90,1:0-12`, or without the ends."""
    stretches = {}
    for part in text.split(","):
        if not (found := re.fullmatch(r"([0-9]{1,9}):([0-9]{1,19})(?:-([0-9]{1,19}))?", part)):
            raise Refusal(f"{part!r} is no place in a topic. Pass `rest` and `after` as an answer gave them.")
        stretches[TopicPartition(topic, int(found[1]))] = Stretch(int(found[2]), int(found[3] or found[2]))
    return stretches


class RecordQuery(Query, frozen=True):
    topic: str
    partition: Index
    offset: Offset
    view: Form = "json"


async def record(watch: Watch, query: RecordQuery) -> ShownRecord:
    return shown(await find_record(watch, query), _ALONE_BYTES, decodes=query.view != "hex")


async def find_record(watch: Watch, query: RecordQuery) -> Record:
    logs, _, _ = await _logs(watch, Selection(topic=query.topic, partition=query.partition))
    ((place, log),) = logs.items()
    async with reader_for(watch) as reader:
        async for found in read_stretches(reader, _within({place: Stretch(query.offset, query.offset + 1)}, logs)):
            return found
    if log.start_offset <= query.offset < log.end_offset:
        cause = "It was compacted away, or that offset is a transaction's marker."
    else:
        cause = f"The log starts at offset {log.start_offset}, and its next record will be {log.end_offset}."
    raise Refusal(f"{place} has no record at offset {query.offset}. {cause}", "not-found")


class Sending(Change, frozen=True):
    topic: str
    key: str | None = None
    value: str = ""
    tombstone: bool = False
    encoding: Literal["text", "json", "hex", "base64"] = "text"  # Of the value. A key is text.
    headers: str | dict[str, str] = ""
    partition: Index | None = None


class Sent(Outcome, frozen=True, kw_only=True):
    partition: int
    offset: int


async def send(watch: Watch, change: Sending) -> Sent:
    if change.tombstone and change.value:
        raise Refusal("A tombstone has no value. Clear the one or the other.")
    value = None if change.tombstone else _value(change.value, change.encoding)
    headers = [(name, text.encode()) for name, text in pairs(change.headers, "header")]
    if (await summary_of(watch, change.topic)).is_internal:
        raise Refusal(f"Only the brokers write to {change.topic}. Choose another topic.")
    await select_partitions(watch.admin, {change.topic: [change.partition or 0]})  # A producer would wait for it.
    plain = {"key_serializer": "bytes", "value_serializer": "bytes", "transactional_id": None, "acks": "all"}
    patience = dict.fromkeys(("max_block_ms", "delivery_timeout_ms"), _SEND_TIMEOUT_MS)
    own = {"allow_auto_create_topics": False, "linger_ms": 0, "request_timeout_ms": _SEND_TIMEOUT_MS // 2}
    options: dict[str, Any] = watch.options | plain | patience | own
    producer: AsyncProducer[bytes, bytes] = AsyncProducer(**options)
    async with producer:
        key = None if change.key is None else change.key.encode()
        stored = await (await producer.send(change.topic, value, key=key, partition=change.partition, headers=headers))
    message = f"Sent to partition {stored.partition}, at offset {stored.offset}."
    return Sent(message, partition=stored.partition, offset=stored.offset)


def _value(text: str, encoding: str) -> bytes:
    try:
        if encoding == "hex":
            return bytes.fromhex(text)
        if encoding == "base64":
            return base64.b64decode("".join(text.split()), validate=True)
        if encoding == "json":
            msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise Refusal(f"The value is not {encoding} ({error}). Correct it, or send it as text.") from None
    return text.encode()
