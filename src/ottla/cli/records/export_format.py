"""A record as one line of JSON, and back. Each line stands alone, so files can be cut, filtered and joined."""

import codecs
from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec
from msgspec import Meta

from ottla.cli.records.line_format import Outgoing
from ottla.cli.records.sending import Line
from ottla.cli.records.sources import Source
from ottla.operations.reading import Record
from ottla.protocol.batch import NO_TIMESTAMP

VERSION = 1
_BLANK = b" \t" + codecs.BOM_UTF8  # Joined files have marks in the middle.


class _Binary(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    base64: bytes


_Data = str | _Binary


class _Header(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    key: _Data
    value: _Data | None


class _Line(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    version: Annotated[int, Meta(ge=1, le=VERSION)] = VERSION
    topic: str | None = None
    partitions: Annotated[int, Meta(ge=1, lt=2**31)] | None = None  # How many the topic has.
    partition: Annotated[int, Meta(ge=0, lt=2**31 - 1)] | None = None
    offset: int | None = None
    timestamp: Annotated[int, Meta(ge=NO_TIMESTAMP, le=2**63 - 1)] | None = None
    key: _Data | None = None
    value: _Data | None
    headers: list[_Header] | None = None


class _Versioned(msgspec.Struct):
    version: int = VERSION


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Line).decode


def exported(record: Record, partition_count: int | None) -> bytes:
    """Without a line end."""
    return _encode(
        _Line(
            topic=record.topic,
            partitions=partition_count,
            partition=record.partition,
            offset=record.offset,
            timestamp=record.timestamp,
            key=None if record.key is None else _data(record.key),
            value=None if record.value is None else _data(record.value),
            headers=[_Header(_data(name), None if value is None else _data(value)) for name, value in record.headers],
        )
    )


def _data(raw: bytes) -> _Data:
    """A zero byte is valid UTF-8, but marks what is no text, such as a number."""
    try:
        return _Binary(raw) if 0 in raw else raw.decode()
    except UnicodeDecodeError:
        return _Binary(raw)


def _raw(data: _Data) -> bytes:
    return data.encode() if isinstance(data, str) else data.base64


class Importer:
    """Makes records of exported lines, and notes which partitions they need."""

    def __init__(self, *, keeps_partitions: bool = True, keeps_timestamps: bool = True) -> None:
        self._keeps_partitions = keeps_partitions
        self._keeps_timestamps = keeps_timestamps
        self.partition_count = 0  # For a new topic. It is 0 if any number will do.
        self.has_timeless = False  # Whether a record is to have no timestamp.
        self.highest: tuple[int, str] | None = None  # A partition, and the first line that names it.

    def __call__(self, sources: Iterable[Source]) -> Iterator[Line]:
        for source in sources:
            for number, text in source.lines(ends_at_cr=True):
                if text := text.lstrip(_BLANK):
                    try:
                        line = _decode(text)
                    except (ValueError, msgspec.DecodeError, RecursionError) as error:
                        raise source.refusal(number, _cause(text, error)) from None
                    yield source, number, self._record(line, source, number)

    def _record(self, line: _Line, source: Source, number: int) -> Outgoing:
        partition = line.partition if self._keeps_partitions else None
        if partition is not None:
            self.partition_count = max(self.partition_count, partition + 1, line.partitions or 0)
            if self.highest is None or partition > self.highest[0]:
                self.highest = partition, source.place(number)
        if line.timestamp == NO_TIMESTAMP and self._keeps_timestamps:
            self.has_timeless = True
        return Outgoing(
            None if line.value is None else _raw(line.value),
            None if line.key is None else _raw(line.key),
            [(_raw(one.key), None if one.value is None else _raw(one.value)) for one in line.headers or ()],
            partition,
            line.timestamp if self._keeps_timestamps else None,
        )


def _cause(text: bytes, error: Exception) -> str:
    if text.startswith(b"\x1f\x8b"):
        return "it is compressed. Pipe it in through `gzip -dc`."
    if text.decode(errors="replace").encode() != text:
        return "it is not UTF-8. Save the file as UTF-8."
    if text.startswith(b"[") or text.rstrip() == b"{":
        return "it starts an array or an indented object. Put one object on each line, as `jq -c` does."
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
    except (ValueError, msgspec.DecodeError, RecursionError):
        version = VERSION
    if version > VERSION:
        return f"it has version {version} of the export format, and this Ottla reads {VERSION}. Upgrade Ottla."
    if "truncated" in str(error) and not text.rstrip().endswith(b"}"):
        return "it is cut short. If the export failed or was interrupted, export again."
    found = str(error).replace("`$.", "`").replace(" - at ", " at ")
    if isinstance(error, msgspec.ValidationError):
        return (
            f'it is no exported record: {found}. One looks like {{"key":"a","value":"b"}}. '
            "To send each line as a value, use `ottla produce`."
        )
    return f"it is not JSON: {found}. Correct the line."
