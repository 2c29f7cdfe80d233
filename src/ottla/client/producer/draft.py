"""A batch that is still being written: records go straight into its bytes. Compiled by Cython."""

from collections.abc import Iterable, Mapping

from ottla.client.errors import InvalidUse
from ottla.client.producer.delivery import Delivery, Home, Receipt
from ottla.client.records import TopicPartition
from ottla.protocol.batch import HEADER_BYTES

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
        out, receipt = self._bytes, self.receipt
        if len(out) != self.size_bytes:  # Ctrl-C has cut the last record short.
            del out[self.size_bytes :]
        index = receipt.count
        delta = timestamp - self.base_timestamp
        key_size = -1 if key is None else len(key)
        value_size = -1 if value is None else len(value)
        size = 1 + _width(delta) + _width(index) + _width(key_size) + _width(value_size)
        _put(out, size + max(key_size, 0) + max(value_size, 0) + len(headers))
        out.append(0)  # The attributes are unused.
        _put(out, delta)
        _put(out, index)
        _put(out, key_size)
        if key is not None:
            out += key
        _put(out, value_size)
        if value is not None:
            out += value
        if len(headers) == 1:
            out.append(0)
        else:
            out += headers
        self.size_bytes, self.max_timestamp, receipt.count = len(out), max(self.max_timestamp, timestamp), index + 1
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


def _put(out: bytearray, value: int) -> int:
    magnitude = ~value if value < 0 else value
    byte = (magnitude & 0x3F) << 1 | (value < 0)
    magnitude >>= 6
    while magnitude:
        out.append(byte | 0x80)
        byte = magnitude & 0x7F
        magnitude >>= 7
    out.append(byte)
    return 0


def encode_headers(headers: Headers) -> bytes:
    """As they end a record."""
    out = bytearray()
    try:
        pairs = list(headers.items() if isinstance(headers, dict | Mapping) else headers)
        _put(out, len(pairs))
        for pair in pairs:
            if isinstance(pair, str):
                raise TypeError("a str is no pair")
            name, value = pair
            _put_text(out, name)
            if value is None:
                _put(out, -1)
            else:
                _put_text(out, value)
    except (TypeError, ValueError) as error:
        raise InvalidUse(
            f'the headers cannot be sent: {error}. Pass a dict or pairs of str or bytes, like {{"trace": b"1"}}.'
        ) from None
    return bytes(out)


def _put_text(out: bytearray, text: str | bytes) -> int:
    data = text.encode() if isinstance(text, str) else text if type(text) is bytes else bytes(memoryview(text))
    _put(out, len(data))
    out += data
    return 0
