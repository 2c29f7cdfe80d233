"""How a line of text divides into headers, a key and a value."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ottla.protocol.batch import NO_TIMESTAMP
from ottla.protocol.records import Header


class Outgoing(msgspec.Struct, gc=False):
    """A record that is yet to be sent."""

    value: bytes | None
    key: bytes | None = None
    headers: Sequence[Header] = ()
    partition: int | None = None
    timestamp: int | None = None

    @property
    def time_ms(self) -> int | None:
        """None also for -1, which stands for no time."""
        return None if self.timestamp == NO_TIMESTAMP else self.timestamp


class MissingSeparator(ValueError):
    def __init__(self, name: str, separator: bytes, text: bytes) -> None:
        super().__init__(f"it has no {name} {os.fsdecode(separator)!r}. Correct the line, or the separator.")
        self.name = name
        self.text = text


class LineFormat(NamedTuple):
    """The separators that are None stand for parts that lines do not have."""

    key_separator: bytes | None = None
    headers_delimiter: bytes | None = None  # It follows the headers, which come first.
    headers_separator: bytes = b","
    header_key_separator: bytes = b":"
    null_marker: bytes | None = None
    is_lenient: bool = False  # Whether a missing separator only means that the part is missing.

    def parse(self, line: bytes) -> Outgoing:
        headers: Sequence[Header] = ()
        key = None
        if self.headers_delimiter:
            listed, line = self._cut(line, self.headers_delimiter, "headers delimiter")
            if listed is not None:
                headers = [self._header(pair) for pair in self._pairs(listed)]
        if self.key_separator:
            key, line = self._cut(line, self.key_separator, "key separator")
        return Outgoing(None if line == self.null_marker else line, key, headers)

    def _cut(self, text: bytes, separator: bytes, name: str) -> tuple[bytes | None, bytes]:
        first, found, rest = text.partition(separator)
        if found:
            return None if first == self.null_marker else first, rest
        if not self.is_lenient:
            raise MissingSeparator(name, separator, text)
        return None, text

    def _pairs(self, listed: bytes) -> list[bytes]:
        """As Java splits: without empty ones at the end."""
        pairs = listed.split(self.headers_separator)
        while listed and pairs and not pairs[-1]:
            pairs.pop()
        return pairs

    def _header(self, pair: bytes) -> Header:
        name, found, value = pair.partition(self.header_key_separator)
        if not (found or self.is_lenient):
            raise MissingSeparator("header key separator", self.header_key_separator, pair)
        if name == self.null_marker:
            raise ValueError("a header's name is the null marker, and a name cannot be null. Choose another marker.")
        return name, value if found and value != self.null_marker else None
