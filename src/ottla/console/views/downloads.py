"""Records as a file: JSON lines that lose nothing, CSV that is safe in a spreadsheet, or one value as it is."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import AsyncGenerator, Iterable
from typing import Literal, NamedTuple

import msgspec

from ottla.console.patience import patience
from ottla.console.payloads import Payload, ShownRecord, shown
from ottla.console.views.records import RecordQuery, Selection, find_record, reader_for, select
from ottla.console.views.shapes import Count
from ottla.console.watch import Watch
from ottla.operations.quantities import format_utc
from ottla.operations.reading import AtOffset, Last, Reader, Stretches, locate, read_stretches

_COLUMNS = ("partition", "offset", "timestamp", "key", "value", "headers", "key_encoding", "value_encoding")
_CHUNK_BYTES = 64 << 10


class Download(NamedTuple):
    name: str
    media_type: str
    chunks: AsyncGenerator[bytes, None]


class DownloadQuery(Selection, frozen=True):
    format: Literal["jsonl", "csv"] = "jsonl"
    count: Count = 10_000


async def records_file(watch: Watch, query: DownloadQuery) -> Download:
    media_type = "text/csv" if query.format == "csv" else "application/x-ndjson"
    return Download(f"{query.topic}.{query.format}", media_type, _chunks(watch, query, await select(watch, query)))


async def _chunks(watch: Watch, query: DownloadQuery, stretches: Stretches) -> AsyncGenerator[bytes, None]:
    async with (
        reader_for(watch, query.committed, max_partition_fetch_bytes=1 << 20) as reader,
        contextlib.aclosing(_written(reader, query, stretches)) as chunks,
    ):
        while True:
            async with patience(reader.positions):
                chunk = await anext(chunks, None)
            if chunk is None:
                return
            yield chunk


async def _written(reader: Reader, query: DownloadQuery, stretches: Stretches) -> AsyncGenerator[bytes, None]:
    is_csv, wanted, left = query.format == "csv", query.filter, query.count
    chunk = bytearray(codecs.BOM_UTF8 + _csv_line(_COLUMNS) if is_csv else b"")  # Excel needs the mark to see UTF-8.
    if query.start == "newest" and not wanted.is_set:
        ends = AtOffset({place: one.end_offset for place, one in stretches.items()})
        stretches = await locate(reader, stretches, Last(left), ends)
    async for record in read_stretches(reader, stretches):
        if wanted.admits(record):
            one = shown(record)
            chunk += _csv_line(_cells(one)) if is_csv else msgspec.json.encode(one) + b"\n"
            if not (left := left - 1):
                break
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
    yield bytes(chunk)


def _cells(record: ShownRecord) -> list[str]:
    def data(part: Payload | None) -> str:
        return part.data if part else ""

    headers = msgspec.json.encode([(name, value and value.data) for name, value in record.headers]).decode()
    encodings = [part.encoding if part else "null" for part in (record.key, record.value)]
    place = [str(record.partition), str(record.offset), format_utc(record.timestamp)]
    return [*place, data(record.key), data(record.value), headers if record.headers else "", *encodings]


def defused(cell: str) -> str:
    """With an apostrophe before whatever a spreadsheet could take for a formula.

    One whose separator is a semicolon or a tab starts a new cell after those, and after a line's end.
    """
    return _FORMULA.sub(r"\1'", cell)


_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[^\S\t\r\n]*(?:\"[^\S\t\r\n]*)*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r])")


def _csv_line(cells: Iterable[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(defused, cells))
    return line.getvalue().encode()


async def value_file(watch: Watch, query: RecordQuery) -> Download:
    record = await find_record(watch, query)

    async def chunks() -> AsyncGenerator[bytes, None]:
        yield record.value or b""

    return Download(f"{record.topic_partition}-{record.offset}.bin", "application/octet-stream", chunks())
