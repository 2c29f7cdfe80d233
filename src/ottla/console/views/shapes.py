"""The records that many views share: what they are asked with, a page of a list, a series, an action's outcome."""

import time
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta

from ottla.client.admin.results import Results
from ottla.console.failures import Refusal
from ottla.console.history import Point
from ottla.console.watch import Watch

T = TypeVar("T")

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Index = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Offset = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Span = Literal["5m", "1h", "1d", "7d"]

PAGE_SIZE = 50
_SPANS_MS = {"trend": 120_000, "5m": 300_000, "1h": 3_600_000, "1d": 86_400_000, "7d": 604_800_000}


class Query(msgspec.Struct, frozen=True, kw_only=True):
    """The parameters of a view. Unknown ones are ignored, since links pick some up on their travels."""


class Change(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The parameters of an action. A misspelt one is refused, or the action would do something else."""


class Paged(Query, frozen=True, kw_only=True):
    page: Count = 1
    size: Annotated[int, Meta(ge=1, le=10_000)] = PAGE_SIZE


class Listing(msgspec.Struct, Generic[T], frozen=True):
    items: Sequence[T]
    total: int
    page: int
    pages: int


class Outcome(msgspec.Struct, frozen=True):
    message: str
    location: str | None = None  # The page to go on to, below the cluster's own.


def listing(items: Sequence[T], query: Paged) -> Listing[T]:
    """A page past the last is the last: the list may have shrunk."""
    pages = max(-(-len(items) // query.size), 1)
    page = min(query.page, pages)
    return Listing(items[(page - 1) * query.size : page * query.size], len(items), page, pages)


def ordered(items: Iterable[T], sort: str) -> list[T]:
    """By a field, falling if it has a minus before it. What is not known comes last either way."""
    keyed = [(getattr(item, sort.removeprefix("-")), item) for item in items]
    known = sorted((one for one in keyed if one[0] is not None), key=lambda one: one[0], reverse=sort.startswith("-"))
    return [item for _, item in known] + [item for value, item in keyed if value is None]


def series(watch: Watch, name: str, span: Span | Literal["trend"]) -> list[Point]:
    """It ends at the latest sample. While the cluster does not answer, it goes on as a gap."""
    end_ms = watch.earlier[-1].taken_ms if watch.earlier and not watch.failure else time.time_ns() // 1_000_000
    return watch.history.points(name, _SPANS_MS[span], end_ms)


def numbers(text: str, what: str) -> list[int]:
    parts = text.replace(",", " ").split()
    if not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise Refusal(f"{text!r} is no list of {what}. Write it like 1, 2, 3.")
    return [int(part) for part in parts]


def pairs(given: str | dict[str, str], what: str) -> list[tuple[str, str]]:
    """A form sends lines of `name=value`, and a program an object."""
    if isinstance(given, dict):
        return list(given.items())
    found = []
    for line in filter(str.strip, given.splitlines()):
        name, equals, value = line.partition("=")
        if not (equals and name.strip()):
            raise Refusal(f"{line!r} is no {what}. Write one on each line, as name=value.")
        found.append((name.strip(), value.strip()))
    return found


def check_all(results: Results[Any, Any], done: str) -> None:
    """Raises the first error of a change that failed in part, and says what did succeed."""
    for error in results.errors.values():
        if not results:
            raise error
        raise Refusal(f"{done}, but {len(results.errors)} failed. The first: {error}")
