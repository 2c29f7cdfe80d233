"""How `consume` shows a record: as columns of text, or as JSON."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime

import msgspec

from ottla.cli.records.export_format import exported
from ottla.cli.records.outlet import Outlet
from ottla.operations.internal_records import decode_internal
from ottla.operations.reading import Record

Layout = Callable[[Record], bytes]  # Of a column, or of a whole line with its end.


def joined(columns: Sequence[Layout], separator: bytes, ending: bytes) -> Layout:
    if len(columns) == 1:
        (only,) = columns
        return lambda record: only(record) + ending
    return lambda record: separator.join([column(record) for column in columns]) + ending


def text_layout(outlet: Outlet, names: Sequence[str], separator: bytes, null: bytes, decodes: bool) -> Layout:
    """If it `decodes`, a key and a value that are Kafka's own are shown as JSON."""

    def shown(data: bytes | None) -> bytes:
        return null if data is None else outlet.text(data)

    def decoded_key(record: Record) -> bytes:
        found = decode_internal(record.topic, record.key, None)
        return outlet.json(msgspec.json.encode({"type": found.type, **found.key})) if found else shown(record.key)

    def decoded_value(record: Record) -> bytes:
        found = decode_internal(record.topic, record.key, record.value)
        return outlet.json(msgspec.json.encode(found.value)) if found and found.value else shown(record.value)

    columns: dict[str, Layout] = {
        "timestamp": lambda record: _local_time(record.timestamp).encode(),
        "partition": lambda record: b"%d" % record.partition,
        "offset": lambda record: b"%d" % record.offset,
        "headers": lambda record: b",".join([shown(name) + b"=" + shown(value) for name, value in record.headers]),
        "key": decoded_key if decodes else lambda record: shown(record.key),
        "value": decoded_value if decodes else lambda record: shown(record.value),
    }
    return joined([columns[name] for name in names], separator, b"\n")


def json_layout(outlet: Outlet, partition_counts: Mapping[str, int], decodes: bool) -> Layout:
    def layout(record: Record) -> bytes:
        if decodes and (found := decode_internal(record.topic, record.key, record.value)):
            where = {name: getattr(record, name) for name in ("topic", "partition", "offset", "timestamp")}
            return outlet.json(msgspec.json.encode(where | msgspec.structs.asdict(found))) + b"\n"
        return outlet.json(exported(record, partition_counts.get(record.topic))) + b"\n"

    return layout


@contextlib.contextmanager
def export_layout(outlet: Outlet) -> Iterator[Callable[[Mapping[str, int]], Layout]]:
    """A line gets its end only with the next, or on success. So no export that fails or is killed passes for whole."""
    if outlet.is_terminal:
        yield lambda partition_counts: json_layout(outlet, partition_counts, decodes=False)
        return
    owed, outlet.stops_mid_line = b"", True

    def layout(record: Record, partition_count: int | None) -> bytes:
        nonlocal owed
        text, owed = owed + exported(record, partition_count)[:-1], b"}\n"
        return text

    try:
        yield lambda partition_counts: lambda record: layout(record, partition_counts.get(record.topic))
    except BaseException:
        if outlet.is_untouched:  # Nothing at all would be the export of an empty topic.
            with contextlib.suppress(OSError):
                outlet.write(b"" if owed else b'{"version":')
                outlet.flush()
        raise
    outlet.write(owed)
    outlet.flush()


def _local_time(timestamp_ms: int) -> str:
    """A producer may have stored any number."""
    try:
        moment = datetime.fromtimestamp(timestamp_ms // 1000).replace(microsecond=timestamp_ms % 1000 * 1000)
        return moment.astimezone().isoformat(timespec="milliseconds") if timestamp_ms >= 0 else str(timestamp_ms)
    except (ValueError, OverflowError, OSError):
        return str(timestamp_ms)
