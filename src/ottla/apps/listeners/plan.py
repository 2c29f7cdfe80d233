"""One listener's options, checked where they are written rather than when a record needs them."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from ottla.apps.listeners.ledger import Order
from ottla.apps.listeners.signature import Signature
from ottla.client.errors import InvalidUse
from ottla.client.producer.admission import check_topic_name

Seconds = float | timedelta
Start = int | Literal["earliest", "latest"] | None

_LONGEST_S = 10 * 365 * 86_400


class Dedupe(NamedTuple):
    key_of: Callable[[Any], object]
    window_ms: int
    max_keys: int


class Plan(NamedTuple):
    name: str
    handler: Callable[..., object]
    signature: Signature
    topics: tuple[str, ...]
    group_id: str | None
    partitions: Mapping[int, Start] | None
    concurrency: int
    order: Order
    retries_ms: tuple[int, ...]
    retry_topics_ms: tuple[int, ...]
    never_retry: tuple[type[Exception], ...]
    dead_letter: bool | str
    dedupe: Dedupe | None
    exactly_once: bool
    max_pending: int
    max_pending_bytes: int
    commit_interval_ms: int
    options: Mapping[str, Any]  # For its clients.

    @property
    def is_shared(self) -> bool:
        """Whether a group deals its partitions among the processes that run it."""
        return self.group_id is not None and self.partitions is None


def check(plan: Plan) -> None:
    if not plan.topics:
        raise InvalidUse('it has no topic. Name one, as in @app.listener("orders", group_id="billing").')
    for topic in plan.topics:
        check_topic_name(topic)
    if plan.order not in ("partition", "key", None):
        raise InvalidUse(f'order={plan.order!r} is not known. Use "partition", "key" or None.')
    if not isinstance(plan.dead_letter, bool):
        check_topic_name(plan.dead_letter)
    if not isinstance(plan.exactly_once, bool):
        raise InvalidUse(f"exactly_once={plan.exactly_once!r} must be True or False.")
    reads_aborted = plan.options.get("isolation_level") == "read_uncommitted"
    conflicts = {
        "retry_topics lets later records overtake a failed one. Pass order=None, or use retries to keep the order.": (
            plan.retry_topics_ms and plan.order is not None
        ),
        "dedupe_by cannot follow a record into retry_topics. Use retries.": plan.dedupe and plan.retry_topics_ms,
        "exactly_once runs one handler at a time for each partition. Leave out order and retry_topics.": (
            plan.exactly_once and plan.order != "partition"
        ),
        "exactly_once commits when the handler returns. Leave out its Acknowledgement.": (
            plan.exactly_once and plan.signature.acknowledgement
        ),
        "exactly_once reads only what is committed. Leave out isolation_level.": plan.exactly_once and reads_aborted,
        "exactly_once, retry_topics and dedupe_by need a place for the offsets. Set group_id.": (
            plan.group_id is None and (plan.exactly_once or plan.retry_topics_ms or plan.dedupe)
        ),
        "it would read its own dead letters, for ever. Give dead_letter another topic.": (
            plan.dead_letter in plan.topics
        ),
    }
    for message, holds in conflicts.items():
        if holds:
            raise InvalidUse(message)


def milliseconds(option: str, duration: object, least_ms: int = 0) -> int:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, int | float) and not isinstance(seconds, bool) and least_ms / 1000 <= seconds <= _LONGEST_S:
        return math.ceil(round(seconds * 1000, 3))
    bound = "above 0" if least_ms else "from 0"
    raise InvalidUse(f"{option} has {duration!r}, which is no duration. Pass seconds {bound}, or a timedelta.")


def delays(option: str, durations: object) -> tuple[int, ...]:
    if not isinstance(durations, list | tuple | range):
        raise InvalidUse(f"{option}={durations!r} is no list. Give the seconds before each retry, like [1, 10, 60].")
    return tuple(milliseconds(option, duration) for duration in durations)


def count(option: str, number: object) -> int:
    if type(number) is not int or number < 1:
        raise InvalidUse(f"{option}={number!r} must be a whole number from 1.")
    return number


def exception_types(kinds: object) -> tuple[type[Exception], ...]:
    listed = tuple(kinds) if isinstance(kinds, list | tuple | set) else (kinds,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in listed):
        raise InvalidUse(f"never_retry={kinds!r} must be classes of exceptions, like (ValueError, KeyError).")
    return listed


def starts(partitions: object) -> dict[int, Start] | None:
    if partitions is None:
        return None
    chosen: dict[Any, Any] = {}
    if isinstance(partitions, Mapping):
        chosen = dict(partitions)
    elif isinstance(partitions, Iterable):
        chosen = dict.fromkeys(number if type(number) is int else None for number in partitions)
    if chosen and all(
        _is_index(number, 31) and (start in (None, "earliest", "latest") or _is_index(start, 63))
        for number, start in chosen.items()
    ):
        return chosen
    raise InvalidUse(
        f"partitions={partitions!r} cannot be read. List their numbers, like [0, 1], or say where each starts, like "
        '{0: 1500, 1: "earliest", 2: "latest"}.'
    )


def _is_index(number: object, bits: int) -> bool:
    return type(number) is int and 0 <= number < 1 << bits


def deduplication(key_of: object, window: object, max_keys: object) -> Dedupe | None:
    if key_of is None and window is None:
        return None
    if not callable(key_of) or window is None:
        raise InvalidUse("to drop duplicates, pass both, like dedupe_by=lambda order: order.id, dedupe_window=3600.")
    return Dedupe(key_of, milliseconds("dedupe_window", window, 1), count("dedupe_max_keys", max_keys))
