"""Refuses the arguments that would otherwise be misread, or would not fit into a request."""

from collections.abc import Iterable

from ottla.client.errors import InvalidUse
from ottla.client.records import TopicPartition
from ottla.textfiles.entry import shown

_MAX_TEXT_BYTES = 2**15 - 1


def text(value: str, what: str) -> str:
    try:
        if isinstance(value, str) and len(value.encode()) <= _MAX_TEXT_BYTES:
            return value
    except UnicodeError:
        pass
    raise InvalidUse(f"{shown(repr(value))} cannot be {what}. Pass text of at most {_MAX_TEXT_BYTES} bytes in UTF-8.")


def names(values: Iterable[str], what: str) -> list[str]:
    """A lone name would count as a list of its letters."""
    if isinstance(values, str):
        raise InvalidUse(f"this call takes a list of names. Pass [{shown(repr(values))}].")
    return list(dict.fromkeys(text(value, what) for value in values))


def number(value: int, what: str, low: int = 0, bits: int = 32) -> int:
    if not isinstance(value, int) or not low <= value < 1 << bits - 1:
        raise InvalidUse(f"{shown(repr(value))} cannot be {what}. Pass a whole number from {low} to 2**{bits - 1} - 1.")
    return value


def broker_ids(values: Iterable[int]) -> list[int]:
    return [number(value, "a broker's id") for value in values]


def partitions(values: Iterable[TopicPartition]) -> list[TopicPartition]:
    """A plain pair will do."""
    checked = []
    for value in values:
        if not isinstance(value, tuple) or len(value) != 2:
            raise InvalidUse(f"{shown(repr(value))} is no partition. Pass a list of TopicPartition(topic, partition).")
        checked.append(TopicPartition(text(value[0], "a topic's name"), number(value[1], "a partition's number")))
    return checked
