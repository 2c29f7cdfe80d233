"""A record's bytes as a page or a program gets them: text where they are text, and cut where they are long."""

import base64
import codecs
import re
from typing import Literal

import msgspec

from ottla.operations.internal_records import decode_internal
from ottla.operations.reading import Record

_NO_TEXT = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_MAX_HEADERS = 100


class Payload(msgspec.Struct, frozen=True):
    encoding: Literal["text", "base64"]
    data: str
    size_bytes: int  # Of the whole.
    is_cut: bool

    @property
    def raw(self) -> bytes:
        return self.data.encode() if self.encoding == "text" else base64.b64decode(self.data)


class ShownRecord(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: Payload | None
    value: Payload | None
    headers: list[tuple[str, Payload | None]]
    header_count: int
    decoded_type: str | None  # Set where the key and the value are an internal topic's, decoded into JSON.


def payload(data: bytes | None, max_bytes: int | None = None) -> Payload | None:
    if data is None:
        return None
    part = data[:max_bytes]
    is_cut = len(part) < len(data)
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(part, final=not is_cut)  # The cut may split a character.
        if not _NO_TEXT.search(text):
            return Payload("text", text, len(data), is_cut)
    except UnicodeError:
        pass
    return Payload("base64", base64.b64encode(part).decode(), len(data), is_cut)


def shown(record: Record, max_bytes: int | None = None, *, decodes: bool = True) -> ShownRecord:
    """Without `max_bytes`, nothing is left out."""
    key, value = record.key, record.value
    if decoded := decode_internal(record.topic, key, value) if decodes else None:
        key = msgspec.json.encode(decoded.key)
        value = None if decoded.value is None else msgspec.json.encode(decoded.value)
    most_headers, header_bytes = (_MAX_HEADERS, max_bytes // 8) if max_bytes else (None, None)
    return ShownRecord(
        record.topic,
        record.partition,
        record.offset,
        record.timestamp,
        _sized_as(record.key, payload(key, max_bytes)),
        _sized_as(record.value, payload(value, max_bytes)),
        [
            (name[:header_bytes].decode(errors="backslashreplace"), payload(data, header_bytes))
            for name, data in record.headers[:most_headers]
        ],
        len(record.headers),
        decoded.type if decoded else None,
    )


def _sized_as(stored: bytes | None, part: Payload | None) -> Payload | None:
    """A decoded key or value has the size that it has in the log, and not that of its JSON."""
    return msgspec.structs.replace(part, size_bytes=len(stored)) if part and stored else part
