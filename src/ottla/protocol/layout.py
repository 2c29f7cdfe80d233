"""Reads and writes a message by its layout. Cython compiles this file with layout.pxd; it also runs as it is.

The bytes are untrusted and the compiled code has no bounds checks, so every read goes through `_Reader.take`.
"""

import struct
from collections.abc import Callable
from typing import Any

from msgspec.structs import astuple

from ottla.protocol.primitives import MAX_ELEMENTS, MAX_STRING_BYTES, MAX_TAGGED_FIELDS, MalformedMessage

_COMPILED = not __file__.endswith(".py")

# How a value is laid out. An integer's form is its size in bytes.
_UUID, _BOOL, _STRING, _BYTES, _RECORDS, _ARRAY, _STRUCT, _FLOAT64 = range(16, 24)
FORMS = {"INT8": 1, "INT16": 2, "INT32": 4, "INT64": 8, "UUID": _UUID, "BOOL": _BOOL, "FLOAT64": _FLOAT64}
FORMS |= {"STRING": _STRING, "BYTES": _BYTES, "RECORDS": _RECORDS, "ARRAY": _ARRAY, "STRUCT": _STRUCT}

_COPIED_BYTES = 32 * 1024  # Records of more than this are a part of their own.
_SHORT_BYTES = 64  # Compiled, a loop copies this many sooner than a slice is made.
_BLANK = bytearray(128)
_DOUBLE = struct.Struct(">d")
_BUFFERS = (bytes, bytearray, memoryview)


class Layout:
    """One value in one version. `codec.layout_of` fills it in."""

    def __init__(self, form: int, is_flexible: bool, is_optional: bool, is_nullable: bool) -> None:
        self.form = form
        self.is_flexible = is_flexible
        self.is_optional = is_optional  # The Python value may be None.
        self.is_nullable = is_nullable  # The wire value may be null.
        self.element: Any = None
        # As a field of a structure.
        self.name = ""
        self.index = 0
        self.tag = -1
        self.default: Any = None
        # As a structure.
        self.type: Any = None
        self.fields: list[Layout] = []
        self.tagged: list[Layout] = []
        self.defaults: list[Any] = []
        self.factories: list[tuple[int, Callable[[], Any]]] = []  # For the defaults that cannot be shared.

    def read(self, data: bytes | memoryview, position: int, after_tags: bool, max_elements: int = 0) -> Any:
        """`after_tags` first skips those that end a header. Like Kafka, it ignores bytes after the message."""
        reader = _Reader(data, position)
        if max_elements:
            reader.budget = max_elements
        if after_tags:
            reader.tags(None, None)
        return reader.struct(self)

    def write(self, message: Any) -> bytes:
        writer = _Writer()
        writer.struct(self, message)
        return writer.joined()

    def frame(self, message: Any, before: bytes, correlation_id: int, after: bytes) -> list[Any]:
        """The parts of a frame: its length, a header around the correlation id, and the message."""
        writer = _Writer()
        first = writer.out
        writer.integer(0, 4)
        writer.raw(before)
        writer.integer(correlation_id, 4)
        writer.raw(after)
        writer.struct(self, message)
        parts = writer.finish()
        writer.out, writer.size = first, 0
        writer.integer(writer.finished_bytes - 4, 4)
        return parts


class _Reader:
    def __init__(self, data: bytes | memoryview, position: int) -> None:
        self.data = data if type(data) is memoryview else memoryview(data)
        self.bytes = data
        self.end = len(data)
        self.budget = MAX_ELEMENTS
        self.position = 0
        self.take(position)

    def take(self, size: int) -> int:
        """Steps over bytes, and returns where they start."""
        start = self.position
        if size < 0 or size > self.end - start:
            raise MalformedMessage("a field runs past the end")
        self.position = start + size
        return start

    def integer(self, size: int) -> int:
        start = self.take(size)
        if not _COMPILED:
            return int.from_bytes(self.data[start : start + size], signed=True)
        value = (self.bytes[start] ^ 0x80) - 0x80
        for at in range(start + 1, start + size):
            value = value * 256 + self.bytes[at]
        return value

    def uvarint(self) -> int:
        value = 0
        for shift in range(0, 35, 7):
            byte = self.bytes[self.take(1)]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise MalformedMessage("a varint is longer than five bytes")

    def view(self, size: int) -> memoryview:
        start = self.take(size)
        return self.data[start : start + size]

    def spend(self, count: int) -> int:
        self.budget -= count
        if self.budget < 0:
            raise MalformedMessage(f"an array claims {count} elements, more than the message may have")
        return count

    def value(self, layout: Layout) -> Any:
        form = layout.form
        if form < _UUID:
            return self.integer(form)
        if form == _STRUCT:
            return self.struct(layout) if not layout.is_nullable or self.integer(1) > 0 else None
        if form == _BOOL:
            return self.integer(1) != 0
        if form == _UUID:
            return self.view(16).tobytes()
        if form == _FLOAT64:
            return _DOUBLE.unpack(self.view(8))[0]
        size = self.uvarint() - 1 if layout.is_flexible else self.integer(2 if form == _STRING else 4)
        if size < 0:
            if not layout.is_nullable:
                raise MalformedMessage("a field that cannot be null is null")
            return None
        if form == _ARRAY:
            items = []
            for _ in range(self.spend(size)):
                items.append(self.value(layout.element))
            return items
        if form != _STRING:
            return self.view(size) if form == _RECORDS else self.view(size).tobytes()
        # Like Java, replace each byte that is not UTF-8. It becomes three, and must still fit when echoed or stored.
        text = str(self.view(size), "utf-8", "replace") if size else ""
        if 3 * size > MAX_STRING_BYTES and len(text.encode()) > MAX_STRING_BYTES:
            raise MalformedMessage(f"a string is longer than {MAX_STRING_BYTES} bytes")
        return text

    def struct(self, layout: Layout) -> Any:
        values = layout.defaults[:]
        for index, factory in layout.factories:
            values[index] = factory()
        for field in layout.fields:
            values[field.index] = self.value(field)
        if layout.is_flexible:
            self.tags(layout.tagged, values)
        return layout.type(*values)

    def tags(self, known: Any, values: Any) -> int:
        count = self.uvarint()
        if count > MAX_TAGGED_FIELDS:
            raise MalformedMessage(f"a structure claims {count} tagged fields")
        for _ in range(self.spend(count)):
            tag = self.uvarint()
            start = self.take(self.uvarint())
            for field in known or ():
                if field.tag == tag:
                    outer_end, self.end, self.position = self.end, self.position, start
                    values[field.index] = self.value(field)
                    self.position, self.end = self.end, outer_end
        return count


def _converted(layout: Layout, message: Any) -> Any:
    """Fields are written by their place, and another structure that has the same ones may order them differently."""
    return layout.type(**{field.name: getattr(message, field.name) for field in layout.fields + layout.tagged})


def _new_buffer() -> bytearray:
    blank = _BLANK  # Compiled, it is a C pointer, whose slice costs a fraction of a call of `bytearray`.
    return blank[:128]


class _Writer:
    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.finished_bytes = 0
        self.out = _new_buffer()  # Filled as far as `size`.
        self.size = 0

    def finish(self) -> list[Any]:
        if self.size:
            del self.out[self.size :]
            self.parts.append(self.out)
            self.finished_bytes += self.size
        return self.parts

    def joined(self) -> bytes:
        if self.parts:
            return b"".join(self.finish())
        memory = self.out
        return bytes(memory[: self.size])

    def make_room(self, size: int) -> int:
        """Returns where the next bytes go."""
        start = self.size
        self.size = start + size
        if self.size > len(self.out):
            self.out += bytes(self.size)
        return start

    def raw(self, data: Any) -> int:
        size = len(data)
        start = self.make_room(size)
        if _COMPILED and size <= _SHORT_BYTES and type(data) is bytes:
            source, target = data, self.out
            for at in range(size):
                target[start + at] = source[at]
        elif size:
            self.out[start : start + size] = data
        return size

    def integer(self, value: int, size: int) -> int:
        start = self.make_room(size)
        if not _COMPILED:
            self.out[start : start + size] = value.to_bytes(size, signed=True)
            return size
        if not -1 <= value >> (8 * size - 1) <= 0:
            raise OverflowError(f"{value} does not fit in {size} bytes")
        target = self.out
        for at in range(size):
            target[start + at] = value >> 8 * (size - 1 - at) & 0xFF
        return size

    def uvarint(self, value: int) -> int:
        while True:
            start = self.make_room(1)
            self.out[start] = value & 0x7F | (0x80 if value > 0x7F else 0)
            value >>= 7
            if not value:
                return 0

    def length(self, layout: Layout, size: int) -> int:
        return self.uvarint(size + 1) if layout.is_flexible else self.integer(size, 2 if layout.form == _STRING else 4)

    def value(self, layout: Layout, value: Any) -> int:
        form = layout.form
        if form < _UUID:
            return self.integer(value, form)
        if form == _BOOL:
            return self.integer(1 if value else 0, 1)
        if form == _UUID:
            return self.raw(value if len(value) == 16 else value[:16].ljust(16, b"\0"))
        if form == _FLOAT64:
            return self.raw(_DOUBLE.pack(value))
        if form == _STRUCT:
            if layout.is_nullable:  # A byte says whether it follows. Kafka's for null is -1, but 0 in a tagged field.
                self.integer(1 if value is not None else -1 if layout.tag < 0 else 0, 1)
            return 0 if value is None and layout.is_nullable else self.struct(layout, value)
        if value is None and layout.is_optional:
            return self.length(layout, -1 if layout.is_nullable else 0)
        if form == _STRING:
            value = value.encode()
        size = len(value)
        self.length(layout, size)
        if form == _ARRAY:
            for item in value:
                self.value(layout.element, item)
        elif form != _RECORDS or (size <= _COPIED_BYTES and isinstance(value, _BUFFERS)):
            self.raw(value)
        else:
            self.finish().append(value)
            self.finished_bytes += size
            self.out, self.size = _new_buffer(), 0
        return 0

    def struct(self, layout: Layout, message: Any) -> int:
        values = astuple(message if type(message) is layout.type else _converted(layout, message))
        for field in layout.fields:
            self.value(field, values[field.index])
        if not layout.is_flexible:
            return 0
        if not layout.tagged:
            return self.uvarint(0)
        sent = []
        for field in layout.tagged:
            if values[field.index] != field.default:
                sent.append(field)
        self.uvarint(len(sent))
        for field in sent:
            self.uvarint(field.tag)
            if field.form < _UUID:
                self.uvarint(field.form)
                self.value(field, values[field.index])
            else:
                inner = _Writer()
                inner.value(field, values[field.index])
                content = inner.joined()
                self.uvarint(len(content))
                self.raw(content)
        return 0
