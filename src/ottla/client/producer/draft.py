"""A batch that is still being written: records go straight into its bytes. Compiled by Cython."""

from collections.abc import Iterable, Mapping
from typing import Any

from ottla.client.errors import InvalidUse
from ottla.client.producer.delivery import Delivery, Home, Receipt
from ottla.client.records import TopicPartition
from ottla.protocol.batch import HEADER_BYTES

_IS_COMPILED = not __file__.endswith(".py")
_MAX_SPARE_BYTES = 8192

Headers = Mapping[str, bytes | str | None] | Iterable[tuple[str | bytes, bytes | str | None]]


class Draft:
    """Any thread may add to it under the producer's lock, until the loop takes its bytes."""

    def __init__(self, partition: TopicPartition, home: Home, timestamp: int, created_ms: float) -> None:
        self.receipt = Receipt(partition, home)
        self.created_ms = created_ms
        self.base_timestamp = timestamp
        self.max_timestamp = timestamp
        self.size_bytes = HEADER_BYTES
        self.is_open = True
        self._bytes = bytearray(HEADER_BYTES)

    def add(self, key: bytes | None, value: bytes | None, headers: bytes, timestamp: int) -> Delivery:
        """A record counts only from the last step, so Ctrl-C leaves no part of one."""
        out, receipt, at = self._bytes, self.receipt, self.size_bytes
        index = receipt.count
        delta = timestamp - self.base_timestamp
        key_size = -1 if key is None else len(key)
        value_size = -1 if value is None else len(value)
        size = 1 + _width(delta) + _width(index) + _width(key_size) + _width(value_size)
        size += max(key_size, 0) + max(value_size, 0) + len(headers)
        end = at + _width(size) + size
        if end > len(out):  # The one check for all the writes below.
            out += bytes(end - len(out) + min(3 * at, _MAX_SPARE_BYTES))
        at = _put(out, at, size) + 1  # The attributes are unused.
        out[at - 1] = 0
        at = _put(out, _put(out, _put(out, at, delta), index), key_size)
        at = _put(out, at if key is None else _copy(out, at, key), value_size)
        _copy(out, at if value is None else _copy(out, at, value), headers)
        self.size_bytes, self.max_timestamp, receipt.count = end, max(self.max_timestamp, timestamp), index + 1
        delivery = Delivery.__new__(Delivery)  # Compiled, this spares the call of __init__.
        delivery._receipt, delivery._index, delivery._timestamp = receipt, index, timestamp
        return delivery

    def take(self) -> memoryview:
        """The records, after room for a header. The draft is closed, and keeps nothing."""
        with self.receipt.home.lock:
            self.is_open = False
            taken, self._bytes = self._bytes, bytearray()
        return memoryview(taken)[: self.size_bytes]


def _width(value: int) -> int:
    """Of a varint."""
    rest = (~value if value < 0 else value) >> 6
    width = 1
    while rest:
        rest >>= 7
        width += 1
    return width


def _put(out: bytearray, at: int, value: int) -> int:
    """Writes a varint where there is room for it, and returns its end."""
    magnitude = ~value if value < 0 else value
    byte = (magnitude & 0x3F) << 1 | (value < 0)
    magnitude >>= 6
    while magnitude:
        out[at] = byte | 0x80
        at += 1
        byte = magnitude & 0x7F
        magnitude >>= 7
    out[at] = byte
    return at + 1


def _copy(out: bytearray, at: int, data: bytes) -> int:
    size = len(data)
    if _IS_COMPILED:
        target: Any = out
        source = data
        memcpy(target + at, source, size)  # type: ignore[name-defined]  # noqa: F821 (from draft.pxd)
    else:
        out[at : at + size] = data
    return at + size


def encode_headers(headers: Headers) -> bytes:
    """As they end a record."""
    out = bytearray()
    try:
        pairs = list(headers.items() if isinstance(headers, dict | Mapping) else headers)
        _append_varint(out, len(pairs))
        for pair in pairs:
            if isinstance(pair, str):
                raise TypeError("a str is no pair")
            name, value = pair
            _append_text(out, name)
            if value is None:
                _append_varint(out, -1)
            else:
                _append_text(out, value)
    except (TypeError, ValueError) as error:
        raise InvalidUse(
            f'the headers cannot be sent: {error}. Pass a dict or pairs of str or bytes, like {{"trace": b"1"}}.'
        ) from None
    return bytes(out)


def _append_varint(out: bytearray, value: int) -> int:
    at = len(out)
    for _ in range(_width(value)):
        out.append(0)
    return _put(out, at, value)


def _append_text(out: bytearray, text: str | bytes) -> int:
    data = text.encode() if isinstance(text, str) else text if type(text) is bytes else bytes(memoryview(text))
    _append_varint(out, len(data))
    out += data
    return 0
