"""The types of the values that commands take, as in `click.option("--since", type=TIME)`."""

from collections.abc import Callable
from typing import Any

import click

from ottla.errors import OttlaError
from ottla.operations.quantities import parse_duration_ms, parse_size_bytes, parse_time_ms


class Parsed(click.ParamType):  # type: ignore[type-arg]  # Not generic in every supported click.
    """Made of a function that raises an OttlaError or a ValueError for text that it cannot read."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except (OttlaError, ValueError) as error:
            self.fail(str(error), param, ctx)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise ValueError(f"{text!r} is no setting. Write it as KEY=VALUE, like retention.ms=86400000.")
    return key.strip(), value.strip()


def _numbers(text: str) -> tuple[int, ...]:
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise ValueError(f"{text!r} is no list of numbers. Write it like 0,1,2.")
    return tuple(dict.fromkeys(map(int, parts)))


def _selection(text: str) -> tuple[str, tuple[int, ...] | None]:
    topic, colon, numbers = text.partition(":")
    return topic, _numbers(numbers) if colon else None


DURATION = Parsed("duration", parse_duration_ms)  # In milliseconds.
TIME = Parsed("time", parse_time_ms)  # In milliseconds since 1970.
SIZE = Parsed("size", parse_size_bytes)  # In bytes.
SETTING = Parsed("key=value", _setting)  # A pair.
NUMBERS = Parsed("n,n,...", _numbers)  # A tuple.
SELECTION = Parsed("topic[:n,n]", _selection)  # A topic, and its partitions or None for all.
