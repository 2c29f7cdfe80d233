"""The loops over single records. Cython compiles this file with records.pxd; it also runs as it is.

The bytes are untrusted and the compiled code has no bounds checks, so every read is checked here first. No sum may
leave 64 bits either, or the two builds would disagree.
"""

from collections.abc import Sequence

from ottla.protocol.primitives import MalformedMessage

COMPILED = not __file__.endswith(".py")

_SHORT_FIELDS_BYTES = 9  # The attributes and four varints of two bytes.
_LONG = -(2**20)  # As a value, it is no length and no index.

Header = tuple[bytes, bytes | None]
# Offset delta, timestamp delta, key, value, headers.
RawRecord = tuple[int, int, bytes | None, bytes | None, Sequence[Header]]


class Cursor:
    """Steps through the records of an uncompressed batch body, checking each."""

    def __init__(self, body: bytes | memoryview) -> None:
        self.body = body
        self.position = 0
        self.size = len(body)
        self.end = 0  # Reads stop here: the end of the current record, once its length is known.
        self.record_size = 0
        self.timestamp_delta = 0
        self.offset_delta = 0
        self.key_start = 0
        self.key_size = 0
        self.value_start = 0
        self.value_size = 0
        self.headers_start = 0

    def varint(self, bits: int) -> int:
        """Nearly all have one or two bytes. Kept small so that it is inlined."""
        position = self.position
        if position >= self.end:
            return self.long_varint(bits)
        raw = self.body[position]
        if raw < 0x80:
            self.position = position + 1
        elif position + 1 < self.end and self.body[position + 1] < 0x80:
            raw = raw & 0x7F | self.body[position + 1] << 7
            self.position = position + 2
        else:
            return self.long_varint(bits)
        return (raw >> 1) ^ -(raw & 1)

    def long_varint(self, bits: int) -> int:
        """Java consumers cannot read one that is padded past its width, so it must not reach a log."""
        raw = 0
        shift = 0
        while self.position < self.end:
            byte = self.body[self.position]
            self.position += 1
            if shift + 7 > bits and byte >> (bits - shift):
                raise MalformedMessage("a varint is too long")
            raw |= (byte & 0x7F) << shift
            if byte < 0x80:
                half = raw >> 1
                return ~half if raw & 1 else half
            shift += 7
        raise MalformedMessage("a record is cut short")

    def skip_bytes(self) -> int:
        """Steps over a length and that many bytes. Returns the length, which is negative for null."""
        size = self.varint(32)
        if size > self.end - self.position or size < -1:
            raise MalformedMessage("a field runs past the end of its record")
        if size > 0:
            self.position += size
        return size

    def advance(self) -> int:
        # The same as `position`, but known sooner, so the processor starts on this record before it ends the last.
        self.position = self.end
        self.end = self.size
        size = self.varint(32)
        if size < 1 or size > self.size - self.position:
            raise MalformedMessage("a record runs past the end of its batch")
        self.record_size = size
        self.end = self.position + size
        self.position += 1  # The attributes byte is unused.
        self.timestamp_delta = self.varint(64)
        self.offset_delta = self.varint(32)
        self.key_size = self.skip_bytes()
        self.key_start = self.position - self.key_size
        self.value_size = self.skip_bytes()
        self.value_start = self.position - self.value_size
        self.headers_start = self.position
        headers_left = self.varint(32)
        while headers_left > 0:
            if self.skip_bytes() < 0:
                raise MalformedMessage("a header has no key")
            self.skip_bytes()
            headers_left -= 1
        if headers_left < 0 or self.position != self.end:
            raise MalformedMessage("a record's fields do not add up to its length")
        return 0

    def copy(self, start: int, size: int) -> bytes | None:
        return None if size < 0 else bytes(self.body[start : start + size])

    def headers(self) -> list[Header]:
        """The current record's headers."""
        self.position = self.headers_start
        headers = []
        for _ in range(self.varint(32)):
            size = self.skip_bytes()
            key = self.copy(self.position - size, size) or b""
            size = self.skip_bytes()
            headers.append((key, self.copy(self.position - size, size)))
        return headers


def survey_records(body: bytes | memoryview, count: int, start: int = 0) -> tuple[int, int, bool, int]:
    """Checks that what follows `start` is exactly `count` records, numbered from zero.

    Returns the lowest and highest timestamp delta, whether a record lacks a key, and the largest record's size.
    """
    data, size, cursor = body, len(body), None
    position, keyless = max(start, 0), False
    lowest = highest = largest = 0
    for index in range(count):
        # The usual record, all of whose varints are short, is checked here, in registers: twice as fast.
        at, end, is_usual = position, size, False
        if end - at >= _SHORT_FIELDS_BYTES:
            word = _short_varint(data[at], data[at + 1])
            at, record_size = at + (word & 3), word >> 2
            end = at + record_size
            word = _short_varint(data[at + 1], data[at + 2])
            at, timestamp_delta, is_usual = at + 1 + (word & 3), word >> 2, word != _LONG
            word = _short_varint(data[at], data[at + 1])
            at, is_usual = at + (word & 3), is_usual and word >> 2 == index
            word = _short_varint(data[at], data[at + 1])
            at, key_size = at + (word & 3) + max(word >> 2, 0), word >> 2
            if is_usual := is_usual and key_size >= -1 and at + 2 <= end <= size:
                word = _short_varint(data[at], data[at + 1])
                is_usual = word >> 2 >= -1 and at + (word & 3) + max(word >> 2, 0) == end - 1 and not data[end - 1]
        if not is_usual:
            cursor = cursor or Cursor(body)
            cursor.end = position
            cursor.advance()
            if cursor.offset_delta != index:
                raise MalformedMessage("the records' offsets are not consecutive")
            end, record_size = cursor.end, cursor.record_size
            timestamp_delta, key_size = cursor.timestamp_delta, cursor.key_size
        position = end
        if index == 0 or timestamp_delta < lowest:
            lowest = timestamp_delta
        if index == 0 or timestamp_delta > highest:
            highest = timestamp_delta
        if key_size < 0:
            keyless = True
        if record_size > largest:
            largest = record_size
    if position != size:
        raise MalformedMessage("bytes follow the last record")
    return lowest, highest, keyless, largest


def _short_varint(first: int, second: int) -> int:
    """Four times its value, plus its size. If it has over two bytes, _LONG."""
    if first < 0x80:
        return ((first >> 1) ^ -(first & 1)) * 4 + 1
    if second < 0x80:
        return ((first >> 1 & 0x3F | second << 6) ^ -(first & 1)) * 4 + 2
    return _LONG


def find_keyless(body: bytes | memoryview, count: int, limit: int) -> list[int]:
    """The indexes of the first `limit` records without a key."""
    cursor = Cursor(body)
    found: list[int] = []
    for index in range(count):
        cursor.advance()
        if cursor.key_size < 0 and len(found) < limit:
            found.append(index)
    return found


def find_untimely(
    body: bytes | memoryview, count: int, limit: int, min_delta: int, max_delta: int, exempt_delta: int
) -> list[int]:
    """The indexes of the first `limit` records whose timestamp delta is neither in the range nor the exempt one."""
    cursor = Cursor(body)
    found: list[int] = []
    for index in range(count):
        cursor.advance()
        delta = cursor.timestamp_delta
        if not min_delta <= delta <= max_delta and delta != exempt_delta and len(found) < limit:
            found.append(index)
    return found


def parse_records(body: bytes | memoryview, count: int) -> list[RawRecord]:
    cursor = Cursor(body)
    records: list[RawRecord] = []
    for _ in range(count):
        cursor.advance()
        key = cursor.copy(cursor.key_start, cursor.key_size)
        value = cursor.copy(cursor.value_start, cursor.value_size)
        records.append((cursor.offset_delta, cursor.timestamp_delta, key, value, cursor.headers()))
    return records


def find_record(
    body: bytes | memoryview, count: int, min_offset_delta: int, min_timestamp_delta: int
) -> tuple[int, int] | None:
    """The offset and timestamp deltas of the first record that reaches both minimums."""
    cursor = Cursor(body)
    for _ in range(count):
        cursor.advance()
        if cursor.offset_delta >= min_offset_delta and cursor.timestamp_delta >= min_timestamp_delta:
            return cursor.offset_delta, cursor.timestamp_delta
    return None


def _zigzag(value: int) -> int:
    raw = ~value if value < 0 else value
    return raw << 1 | (value < 0)


def _put_varint(out: bytearray, value: int) -> int:
    raw = _zigzag(value)
    while raw > 0x7F:
        out.append(raw & 0x7F | 0x80)
        raw >>= 7
    out.append(raw)
    return 0


def _put_bytes(out: bytearray, value: bytes | None) -> int:
    if value is None:
        return _put_varint(out, -1)
    _put_varint(out, len(value))
    out += value
    return 0


def build_records(records: Sequence[RawRecord]) -> bytearray:
    """The uncompressed body of a batch."""
    body = bytearray()
    for offset_delta, timestamp_delta, key, value, headers in records:
        record = bytearray(1)
        _put_varint(record, timestamp_delta)
        _put_varint(record, offset_delta)
        _put_bytes(record, key)
        _put_bytes(record, value)
        _put_varint(record, len(headers))
        for header_key, header_value in headers:
            _put_bytes(record, header_key)
            _put_bytes(record, header_value)
        _put_varint(body, len(record))
        body += record
    return body


def build_record(key: bytes, value: bytes | None, room_bytes: int) -> bytearray:
    """The body of a batch of one record without headers, after some room. It is sized first, and so never moved."""
    value_size = -1 if value is None else len(value)
    # With four zeros: the attributes, two deltas and the count of headers.
    size = 4 + _varint_size(len(key)) + len(key) + _varint_size(value_size) + max(value_size, 0)
    out = bytearray(room_bytes + _varint_size(size) + size)
    at = _set_bytes(out, _set_varint(out, room_bytes, size) + 3, key)
    if value is None:
        _set_varint(out, at, -1)
    else:
        _set_bytes(out, at, value)
    return out


def _varint_size(value: int) -> int:
    raw = _zigzag(value)
    size = 1
    while raw > 0x7F:
        raw >>= 7
        size += 1
    return size


def _set_varint(out: bytearray, at: int, value: int) -> int:
    """Returns the position after it, like the next."""
    raw = _zigzag(value)
    while raw > 0x7F:
        out[at] = raw & 0x7F | 0x80
        raw >>= 7
        at += 1
    out[at] = raw
    return at + 1


def _set_bytes(out: bytearray, at: int, data: bytes) -> int:
    size = len(data)
    at = _set_varint(out, at, size)
    if COMPILED:
        source, target = data, out
        for index in range(size):
            target[at + index] = source[index]
    else:
        out[at : at + size] = data
    return at + size
