"""The keywords that delay a record: their checks, and the headers that they become."""

from datetime import datetime, timedelta
from typing import TypedDict

from ottla.client.errors import InvalidUse
from ottla.protocol import delayed

Pairs = list[tuple[str | bytes, bytes | str | None]]


class Later(TypedDict, total=False):
    """The keywords of `send` that delay a record."""

    delay: float | timedelta | None  # Seconds.
    deliver_at: int | datetime | None  # Milliseconds since 1970.
    delay_id: str | bytes | None


def check_delay(topic: str, later: Later, timestamp: int | None, now_ms: int) -> Pairs:
    """The headers that delay a record. Raises what `send` would for these keywords."""
    if headers := _schedule(later, now_ms):
        check_target(topic)
        if timestamp is not None:
            raise InvalidUse("a delayed record gets the time of its delivery. Leave out timestamp, or use a header.")
    return headers


def check_cancellation(topic: str, delay_id: str | bytes) -> bytes:
    """The id as it is written. Raises what `cancel_delayed` would."""
    check_target(topic)
    return _id_bytes(delay_id)


def _schedule(later: Later, now_ms: int) -> Pairs:
    """The headers that say when, and under which id."""
    delay, deliver_at, delay_id = later.get("delay"), later.get("deliver_at"), later.get("delay_id")
    if delay is None and deliver_at is None:
        if delay_id is not None:
            raise InvalidUse("delay_id names a delayed record. Pass delay or deliver_at too.")
        return []
    if delay is not None and deliver_at is not None:
        raise InvalidUse("delay and deliver_at both say when to deliver. Pass only one.")
    headers: Pairs
    if deliver_at is not None:
        headers = [(delayed.DELIVER_AT, b"%d" % _time_ms(deliver_at))]
    else:
        delay_ms = _delay_ms(delay, delayed.MAX_TIME_MS - now_ms)
        headers = [(delayed.DELIVER_AT, b"%d" % (now_ms + delay_ms)), (delayed.DELAY_MS, b"%d" % delay_ms)]
    return headers if delay_id is None else [*headers, (delayed.ID, _id_bytes(delay_id))]


def _delay_ms(delay: object, max_ms: int) -> int:
    seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds * 1000 <= max_ms:
        raise InvalidUse(f"delay={delay!r} is no time to wait. Pass seconds from 0 up, or a timedelta.")
    return _rounded_up_ms(seconds)


def _time_ms(given: object) -> int:
    try:
        time_ms = _rounded_up_ms(given.timestamp()) if isinstance(given, datetime) else given
    except (OverflowError, ValueError, OSError):
        time_ms = -1
    if isinstance(time_ms, bool) or not isinstance(time_ms, int):
        raise InvalidUse(f"deliver_at={given!r} is no time. Pass a datetime, or whole milliseconds since 1970.")
    if problem := delayed.time_problem(time_ms):
        raise InvalidUse(f"deliver_at={given!r} cannot be used: {problem}.")
    return time_ms


def _rounded_up_ms(seconds: float) -> int:
    return -(-round(seconds * 1_000_000) // 1000)


def _id_bytes(delay_id: object) -> bytes:
    try:
        data = delay_id.encode() if isinstance(delay_id, str) else delay_id
    except UnicodeError:
        data = None
    if not isinstance(data, bytes) or not 0 < len(data) <= delayed.MAX_ID_BYTES:
        raise InvalidUse(f"{delay_id!r:.80} is no id. Pass a str or bytes of 1 to {delayed.MAX_ID_BYTES} bytes.")
    return data


def check_target(topic: object) -> None:
    if not isinstance(topic, str):
        raise InvalidUse(f"a topic's name is a str, not {type(topic).__name__}.")
    problem = delayed.target_problem(topic)
    if topic.endswith(delayed.DEAD_SUFFIX):
        problem = f"a name that ends in {delayed.DEAD_SUFFIX} is kept for dead letters"
    if len(topic) > delayed.MAX_TARGET_LENGTH:
        problem = f"its name has more than {delayed.MAX_TARGET_LENGTH} characters"
    if problem:
        raise InvalidUse(
            f"records cannot be delayed for topic {topic!r:.300}: {problem}. Name the topic to deliver to."
        )
