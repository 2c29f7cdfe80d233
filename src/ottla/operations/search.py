"""Finds records by key, text, header or JSON field, in short steps that can be continued or dropped.

A step takes stretches of logs and hands back what is left of them, so nothing has to be kept between two steps.
"""

import heapq
import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from ottla.client.records import TopicPartition
from ottla.operations.internal_records import decode_internal
from ottla.operations.reading import Reader, Record, Stretch, Stretches, read_stretches

T = TypeVar("T")

_MAX_ROUND_OFFSETS = 20_000


class Filter(msgspec.Struct, frozen=True):
    """A record must meet every condition that is set. The internal topics are searched in their decoded form."""

    key: str | None = None  # The whole key.
    text: str | None = None  # A part of the key, the value or a header, in any case.
    header: str | None = None  # `name`, or `name=value`.
    field: str | None = None  # `customer.id`, or `customer.id=7`. A list stands for any of its items, as does `*`.

    @property
    def is_set(self) -> bool:
        return self != Filter()

    def admits(self, record: Record) -> bool:
        key, value = record.key, record.value
        if record.topic.startswith("__") and self.is_set and (decoded := decode_internal(record.topic, key, value)):
            key, value = msgspec.json.encode(decoded.key), msgspec.json.encode(decoded.value)
        return (
            (self.key is None or key == self.key.encode())
            and (self.header is None or _has_header(record, self.header))
            and (self.text is None or _has_text(self.text, key, value, *itertools.chain(*record.headers)))
            and (self.field is None or _has_field(value, self.field))
        )


def _has_header(record: Record, condition: str) -> bool:
    name, equals, wanted = condition.encode().partition(b"=")
    return any(key == name.strip() and (not equals or value == wanted.strip()) for key, value in record.headers)


def _has_text(text: str, *parts: bytes | None) -> bool:
    """JSON writers often escape what is not ASCII, so that spelling counts too."""
    wanted = text.casefold()
    for part in filter(None, parts):
        if wanted in part.decode(errors="replace").casefold():
            return True
        if b"\\u" in part and wanted in msgspec.json.encode(_parsed(part) or "").decode().casefold():
            return True
    return False


def _has_field(value: bytes | None, condition: str) -> bool:
    path, equals, wanted = (part.strip() for part in condition.partition("="))
    found = [_parsed(value)]
    for step in path.removeprefix("$").replace("[", ".").replace("]", "").split("."):
        found = [child for node in found for child in _children(node, step)] if step else found
    if not equals:
        return any(node is not _NO_JSON for node in found)
    literal = _parsed(wanted.encode())
    found += [item for node in found if isinstance(node, list) for item in node]
    # To Python, True is 1.
    return any(
        node == wanted or (node == literal is not _NO_JSON and isinstance(node, bool) == isinstance(literal, bool))
        for node in found
    )


_NO_JSON: Any = ()  # No JSON decodes to a tuple.


def _parsed(data: bytes | None) -> Any:
    try:
        return msgspec.json.decode(data or b"")
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _NO_JSON


def _children(node: Any, step: str) -> list[Any]:
    if isinstance(node, dict):
        return list(node.values()) if step == "*" else [node[step]] if step in node else []
    if not isinstance(node, list):
        return []
    if step.isdecimal() and len(step) < 10:
        return node[int(step) : int(step) + 1]
    return node if step == "*" else [item[step] for item in node if isinstance(item, dict) and step in item]


class Step(NamedTuple, Generic[T]):
    found: list[T]
    rest: dict[TopicPartition, Stretch]  # Empty once everything has been searched.


class _Match(NamedTuple, Generic[T]):
    order: int  # Its timestamp, negated when going backwards.
    offset: int
    kept: T


async def search_step(
    reader: Reader,
    stretches: Stretches,
    wanted: Filter,
    keep: Callable[[Record], T],
    *,
    limit: int,
    backwards: bool = False,
    budget_s: float = 0.5,
) -> Step[T]:
    """Up to `limit` matches from the stretches' starts or ends, merged by time, or fewer if the budget runs out.

    `keep` makes of a match what is to be held, which may be much smaller.
    """
    deadline_s = time.monotonic() + budget_s
    rest = {place: one for place, one in stretches.items() if one.start_offset < one.end_offset}
    found: dict[TopicPartition, list[_Match[T]]] = {place: [] for place in rest}
    open_places, width = set(rest), limit // max(len(rest), 1) + 2
    while open_places:
        started_s = time.monotonic()
        windows = {place: _split(rest[place], width, backwards) for place in open_places}
        seen: dict[TopicPartition, deque[_Match[T]]] = {place: deque(maxlen=limit + 1) for place in windows}
        async for record in read_stretches(reader, {place: window for place, (window, _) in windows.items()}):
            matches = seen[record.topic_partition]
            if (backwards or len(matches) <= limit) and wanted.admits(record):
                matches.append(
                    _Match(-record.timestamp if backwards else record.timestamp, record.offset, keep(record))
                )
        for place, (_, beyond) in windows.items():
            found[place] += reversed(seen[place]) if backwards else seen[place]
            rest[place] = beyond
        shares = Counter(place for place, _ in itertools.islice(_merged(found), limit))
        for place, held in found.items():
            if surplus := held[shares[place] :]:  # These belong to a later step, with all that lies beyond them.
                (start, end), offset = stretches[place], surplus[0].offset
                rest[place] = Stretch(start, offset + 1) if backwards else Stretch(offset, end)
                del held[shares[place] :]
            if surplus or len(held) == limit or rest[place].start_offset == rest[place].end_offset:
                open_places.discard(place)
        if (now_s := time.monotonic()) > deadline_s and (wanted.is_set or shares.total() == limit):
            break
        if now_s - started_s < budget_s / 4 or not shares:
            width = max(min(width * 4, _MAX_ROUND_OFFSETS // max(len(open_places), 1)), width)
    left = {place: one for place, one in rest.items() if one.start_offset < one.end_offset}
    return Step([match.kept for _, match in _merged(found)], left)


def _split(stretch: Stretch, width: int, backwards: bool) -> tuple[Stretch, Stretch]:
    """What to read now, and what lies beyond it."""
    start, end = stretch
    cut = max(end - width, start) if backwards else min(start + width, end)
    return (Stretch(cut, end), Stretch(start, cut)) if backwards else (Stretch(start, cut), Stretch(cut, end))


def _merged(found: Mapping[TopicPartition, list[_Match[T]]]) -> Iterator[tuple[TopicPartition, _Match[T]]]:
    """Each partition keeps its own order, even if its times jump about."""
    runs = (zip(itertools.repeat(place), matches) for place, matches in found.items())
    return heapq.merge(*runs, key=lambda entry: entry[1].order)


def offsets_in(stretches: Stretches) -> int:
    return sum(max(end - start, 0) for start, end in stretches.values())
