"""Prints the batches and records of segments, as lines for people or as JSON Lines."""

import base64
import json
import struct
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ottla.cli.logtools.places import Partition, base_offset_of
from ottla.cli.logtools.scanning import SegmentFile, Stretch
from ottla.cli.output import visible
from ottla.operations.internal_records import decode_internal
from ottla.operations.quantities import format_utc
from ottla.protocol.batch import (
    COMPRESSION_BITS,
    CONTROL,
    LOG_APPEND_TIME,
    TRANSACTIONAL,
    BatchHeader,
    Record,
    read_records,
)
from ottla.protocol.codec import READ_ERRORS
from ottla.protocol.compression import Compression, InflatesTooFar

Fields = dict[str, Any]

_CODECS = {codec.value: codec.name.lower() for codec in Compression}
# By their numbers. All but the first two are KRaft's.
_CONTROL_TYPES = ("abort", "commit", "leader_change", "snapshot_header", "snapshot_footer", "kraft_version", "voters")
_CONTROL_KEY = struct.Struct(">2xH")
_MARKER_VALUE = struct.Struct(">2xi")


class Selection(NamedTuple):
    from_offset: int
    to_offset: int  # The last one shown.
    with_records: bool


def dump(partitions: list[Partition], selection: Selection, as_json: bool) -> bool:
    """Returns whether all that it showed was sound."""
    is_sound, segment = True, None
    for partition in partitions:
        for fields in _entries(partition, selection):
            is_sound &= "damage" not in fields
            if as_json:
                lines = [json.dumps(fields)]
            else:
                lines = [fields["segment"]] if fields["segment"] != segment else []
                lines += _lines(fields)
                segment = fields["segment"]
            _print(lines)
    return is_sound


def _print(lines: list[str]) -> None:
    """Without a flush for each line, and whatever the terminal's encoding."""
    encoding = sys.stdout.encoding
    sys.stdout.write(
        "".join(f"{visible(line)}\n" for line in lines).encode(encoding, "backslashreplace").decode(encoding)
    )


def _entries(partition: Partition, selection: Selection) -> Iterator[Fields]:
    for path in partition.segments:
        if (base_offset := base_offset_of(path)) is not None:
            end_offset = partition.offset_after(base_offset)
            if base_offset > selection.to_offset or (end_offset is not None and end_offset <= selection.from_offset):
                continue
        with partition.open(path) as segment:
            for piece in segment.pieces():
                place = {"segment": str(path), "position": piece.position}
                if isinstance(piece, Stretch):
                    yield place | {"size_bytes": piece.size_bytes, "damage": piece.cause}
                elif piece.header.base_offset > selection.to_offset:
                    return
                elif piece.header.last_offset >= selection.from_offset:
                    fields = place | _header_fields(piece.header)
                    if selection.with_records:
                        fields |= _contents(segment, piece.position, piece.header, partition.topic, selection)
                    yield fields


def _header_fields(header: BatchHeader) -> Fields:
    codec = header.attributes & COMPRESSION_BITS
    return {
        "size_bytes": header.size_bytes,
        "base_offset": header.base_offset,
        "last_offset": header.last_offset,
        "record_count": header.record_count,
        "leader_epoch": header.leader_epoch,
        "compression": _CODECS.get(codec, str(codec)),
        "timestamp_type": "LogAppendTime" if header.attributes & LOG_APPEND_TIME else "CreateTime",
        "max_timestamp": header.max_timestamp,
        "producer_id": header.producer_id,
        "producer_epoch": header.producer_epoch,
        "base_sequence": header.base_sequence,
        "is_transactional": bool(header.attributes & TRANSACTIONAL),
        "is_control": bool(header.attributes & CONTROL),
    }


def _contents(segment: SegmentFile, position: int, header: BatchHeader, topic: str, selection: Selection) -> Fields:
    try:
        records = read_records(memoryview(segment.read(position, header.size_bytes)), header)
    except (*READ_ERRORS, InflatesTooFar) as error:
        return {"damage": f"its CRC is right, but its records cannot be read: {error}"}
    wanted = (record for record in records if selection.from_offset <= record.offset <= selection.to_offset)
    return {"records": [_record_fields(record, bool(header.attributes & CONTROL), topic) for record in wanted]}


def _record_fields(record: Record, is_control: bool, topic: str) -> Fields:
    fields: Fields = {"offset": record.offset, "timestamp": record.timestamp}
    key, value = record.key or b"", record.value or b""
    if is_control and len(key) >= _CONTROL_KEY.size:
        (number,) = _CONTROL_KEY.unpack_from(key)
        fields["control"] = _CONTROL_TYPES[number] if number < len(_CONTROL_TYPES) else str(number)
        if fields["control"] in ("abort", "commit") and len(value) >= _MARKER_VALUE.size:
            return fields | {"coordinator_epoch": _MARKER_VALUE.unpack_from(value)[0]}
        return fields | _bytes_field("value", record.value)
    if internal := decode_internal(topic, record.key, record.value):
        return fields | {"type": internal.type, "key": internal.key, "value": internal.value}
    fields |= _bytes_field("key", record.key) | _bytes_field("value", record.value)
    if record.headers:
        names = (name.decode(errors="replace") for name, _ in record.headers)
        values = (_bytes_field("value", value) for _, value in record.headers)
        fields["headers"] = [{"key": name} | value for name, value in zip(names, values, strict=True)]
    return fields


def _bytes_field(name: str, data: bytes | None) -> Fields:
    if data is None:
        return {name: None}
    try:
        return {name: data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(data).decode()}


def _lines(batch: Fields) -> Iterator[str]:
    place = f"{batch['size_bytes']} bytes at {batch['position']}"
    if "base_offset" in batch:
        facts = [f"batch {batch['base_offset']}-{batch['last_offset']}: {place}", f"count {batch['record_count']}"]
        facts += [f"leader epoch {batch['leader_epoch']}", f"compression {batch['compression']}"]
        if batch["producer_id"] >= 0:
            facts.append("producer {producer_id} epoch {producer_epoch} sequence {base_sequence}".format_map(batch))
        yield ", ".join(facts + [word for word in ("transactional", "control") if batch[f"is_{word}"]])
    if "damage" in batch:
        yield f"DAMAGED: {place}: {batch['damage']}"
    for record in batch.get("records", ()):
        rest = (item for item in record.items() if item[0] not in ("offset", "timestamp"))
        shown = " ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in rest)
        time = format_utc(record["timestamp"]) if record["timestamp"] >= 0 else record["timestamp"]
        yield f"  {record['offset']}  {time}  {shown}"
