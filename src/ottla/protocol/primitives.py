"""The pieces of the wire format that generated code calls: varints, long strings and tagged fields."""

from ottla.errors import OttlaError


class MalformedMessage(OttlaError):
    """Bytes that are not the message that they claim to be."""


ONE_BYTE = tuple(bytes([value]) for value in range(128))


def read_uvarint(data: memoryview, position: int) -> tuple[int, int]:
    """Returns an unsigned varint of at most 32 bits and the position after it."""
    value = 0
    for shift in (0, 7, 14, 21, 28):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise MalformedMessage("a varint is longer than five bytes")


def uvarint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


MAX_STRING_BYTES = 0x7FFF


def read_long_string(data: memoryview) -> str:
    """A byte that is not UTF-8 is replaced by three, and the string must still fit when it is echoed or stored."""
    if len(data) <= MAX_STRING_BYTES and len((text := str(data, "utf-8", "replace")).encode()) <= MAX_STRING_BYTES:
        return text
    raise MalformedMessage(f"a string is longer than {MAX_STRING_BYTES} bytes")


# No message has more than a handful; the bound keeps a frame full of tags from stalling the loop.
MAX_TAGGED_FIELDS = 64


def read_tags(data: memoryview, position: int) -> tuple[dict[int, memoryview], int]:
    """Returns the bytes of each tagged field, by tag, and the position after the last."""
    count, position = read_uvarint(data, position)
    if count > MAX_TAGGED_FIELDS:
        raise MalformedMessage(f"a structure claims {count} tagged fields")
    tags = {}
    for _ in range(count):
        number, position = read_uvarint(data, position)
        size, position = read_uvarint(data, position)
        tags[number] = data[position : position + size]
        position += size
    if position > len(data):
        raise MalformedMessage("a tagged field runs past the end")
    return tags, position


def join_tags(tags: list[tuple[int, list[bytes]]]) -> bytes:
    """Lays out tagged fields, given the parts of each in rising order of tag."""
    out = [uvarint(len(tags))]
    for number, parts in tags:
        value = b"".join(parts)
        out += (uvarint(number), uvarint(len(value)), value)
    return b"".join(out)
