# cython: boundscheck=True, wraparound=True
"""The record batch (format 2): the unit that producers send, logs store and consumers fetch."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastcrc import crc32

from ottla.protocol.compression import Compression, compress, decompress
from ottla.protocol.records import Header, build_record, build_records, find_record, parse_records

MAGIC = 2
NO_TIMESTAMP = -1
NO_PRODUCER_ID = -1

# Bits of `attributes`.
COMPRESSION_BITS = 0x07
LOG_APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20
DELETE_HORIZON = 0x40  # The base timestamp is the time at which compaction may drop its tombstones (KIP-534).

_HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_BYTES = _HEADER.size
# `length` counts what follows the base offset and itself.
LENGTH_OVERHEAD = 12
# The CRC covers the attributes and what follows, so a broker sets offset and epoch without touching it.
_CRC_POSITION, _CRC_START = 17, 21
CODEC_POSITION = 22  # The low byte of the attributes.
_WHOLE_HEADER = struct.Struct(f"{HEADER_BYTES}s").unpack_from
_PLACE = struct.Struct(">qii")
_CRC = struct.Struct(">I")
_CRC_MASK = 2**32 - 1
_MAX_BODY_BYTES = 2**31 - 1
_COMPILED = not __file__.endswith(".py")


class BatchHeader:
    """Its fields are in their order in the batch. The defaults are those of one record that has yet to be sealed."""

    def __init__(
        self,
        base_offset: int = 0,
        length: int = 0,
        leader_epoch: int = -1,
        magic: int = MAGIC,
        crc: int = 0,
        attributes: int = 0,
        last_offset_delta: int = 0,
        base_timestamp: int = NO_TIMESTAMP,
        max_timestamp: int = NO_TIMESTAMP,
        producer_id: int = NO_PRODUCER_ID,
        producer_epoch: int = -1,
        base_sequence: int = -1,
        record_count: int = 1,
    ) -> None:
        self.base_offset = base_offset
        self.length = length
        self.leader_epoch = leader_epoch
        self.magic = magic
        self.crc = crc
        self.attributes = attributes
        self.last_offset_delta = last_offset_delta
        self.base_timestamp = base_timestamp
        self.max_timestamp = max_timestamp
        self.producer_id = producer_id
        self.producer_epoch = producer_epoch
        self.base_sequence = base_sequence
        self.record_count = record_count

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BatchHeader) and self.pack() == other.pack()

    def __repr__(self) -> str:
        return f"BatchHeader{_HEADER.unpack(self.pack())}"

    def pack(self) -> bytes:
        self._write(out := bytearray(HEADER_BYTES))
        return bytes(out)

    def _read(self, data: bytes) -> None:
        """Compiled, this makes no Python integers."""
        self.base_offset = _get(data, 0, 8)
        self.length = _get(data, 8, 4)
        self.leader_epoch = _get(data, 12, 4)
        self.magic = _get(data, 16, 1)
        self.crc = _get(data, 17, 4) & _CRC_MASK
        self.attributes = _get(data, 21, 2)
        self.last_offset_delta = _get(data, 23, 4)
        self.base_timestamp = _get(data, 27, 8)
        self.max_timestamp = _get(data, 35, 8)
        self.producer_id = _get(data, 43, 8)
        self.producer_epoch = _get(data, 51, 2)
        self.base_sequence = _get(data, 53, 4)
        self.record_count = _get(data, 57, 4)

    def _write(self, out: bytearray) -> None:
        at = _set(out, 0, self.base_offset, 8)
        at = _set(out, at, self.length, 4)
        at = _set(out, at, self.leader_epoch, 4)
        at = _set(out, at, self.magic, 1)
        at = _set(out, at, _signed(self.crc), 4)
        at = _set(out, at, self.attributes, 2)
        at = _set(out, at, self.last_offset_delta, 4)
        at = _set(out, at, self.base_timestamp, 8)
        at = _set(out, at, self.max_timestamp, 8)
        at = _set(out, at, self.producer_id, 8)
        at = _set(out, at, self.producer_epoch, 2)
        at = _set(out, at, self.base_sequence, 4)
        _set(out, at, self.record_count, 4)

    @property
    def size_bytes(self) -> int:
        return self.length + LENGTH_OVERHEAD

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.last_offset_delta

    @property
    def is_plausible(self) -> bool:
        """Whether these bytes can be a stored batch's header at all."""
        return self.magic == MAGIC and self.length >= HEADER_BYTES - LENGTH_OVERHEAD and self.last_offset_delta >= 0


def _get(data: bytes, at: int, size: int) -> int:
    """Reads a signed integer."""
    value = (data[at] ^ 0x80) - 0x80
    for index in range(1, size):
        value = value * 256 + data[at + index]
    return value


def _set(out: bytearray, at: int, value: int, size: int) -> int:
    """Writes a signed integer, and returns the position after it."""
    if not _COMPILED:
        out[at : at + size] = value.to_bytes(size, signed=True)
        return at + size
    if not -1 <= value >> (8 * size - 1) <= 0 or at + size > len(out):
        raise OverflowError(f"{value} does not fit in {size} bytes")
    target = out
    for index in range(size):
        target[at + index] = value >> 8 * (size - 1 - index) & 0xFF
    return at + size


def _signed(crc: int) -> int:
    return crc - (crc >> 31 << 32)


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    timestamp: int = NO_TIMESTAMP
    headers: Sequence[Header] = ()
    offset: int = -1  # Known only for a record that was read.


def read_header(data: bytes | bytearray | memoryview, position: int = 0) -> BatchHeader:
    if not _COMPILED:
        return BatchHeader(*_HEADER.unpack_from(data, position))
    whole = _WHOLE_HEADER(data, position)[0]
    header = BatchHeader.__new__(BatchHeader)
    header._read(whole)
    return header


def codec_of(batch: memoryview) -> int:
    """For bytes that have not been validated, and may be too few."""
    return batch[CODEC_POSITION] & COMPRESSION_BITS if len(batch) >= HEADER_BYTES else Compression.NONE


def has_valid_crc(batch: memoryview, header: BatchHeader) -> bool:
    return crc32.iscsi(batch[_CRC_START:]) == header.crc


def place(batch: memoryview, header: BatchHeader, base_offset: int, leader_epoch: int) -> None:
    """Gives a batch its place in a log."""
    header.base_offset = base_offset
    header.leader_epoch = leader_epoch
    _PLACE.pack_into(batch, 0, base_offset, header.length, leader_epoch)


def seal(batch: memoryview, header: BatchHeader) -> None:
    """Writes a changed header into its batch, with the length and CRC that the bytes now have."""
    header.length = len(batch) - LENGTH_OVERHEAD
    batch[:HEADER_BYTES] = header.pack()
    header.crc = crc32.iscsi(batch[_CRC_START:])
    _CRC.pack_into(batch, _CRC_POSITION, header.crc)


def with_body(header: BatchHeader, body: memoryview, codec: Compression, level: int | None = None) -> memoryview:
    """A sealed batch of this header and these uncompressed records."""
    header.attributes = header.attributes & ~COMPRESSION_BITS | codec
    batch = memoryview(bytearray(HEADER_BYTES) + compress(codec, body, level))
    seal(batch, header)
    return batch


def build_batch(
    records: Sequence[Record],
    codec: Compression = Compression.NONE,
    *,
    producer_id: int = NO_PRODUCER_ID,
    producer_epoch: int = -1,
    base_sequence: int = -1,
    attributes: int = 0,
) -> memoryview:
    """A batch of one record or more, at offset zero."""
    base_timestamp = records[0].timestamp
    body = build_records([(i, r.timestamp - base_timestamp, r.key, r.value, r.headers) for i, r in enumerate(records)])
    header = BatchHeader(
        attributes=attributes,
        last_offset_delta=len(records) - 1,
        base_timestamp=base_timestamp,
        max_timestamp=max(record.timestamp for record in records),
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        base_sequence=base_sequence,
        record_count=len(records),
    )
    return with_body(header, memoryview(body), codec)


def build_single(header: BatchHeader, key: bytes, value: bytes | None, timestamp_ms: int) -> memoryview:
    """`build_batch` for one record of a broker's own, which also fills in a new header for it."""
    out = build_record(key, value, HEADER_BYTES)
    header.base_timestamp = header.max_timestamp = timestamp_ms
    header.length = len(out) - LENGTH_OVERHEAD
    header._write(out)
    memory = out  # Compiled, it is a C pointer, whose slice is cheap.
    header.crc = crc32.iscsi(memory[_CRC_START : len(out)])
    _set(out, _CRC_POSITION, _signed(header.crc), 4)
    return memoryview(out)


def split_batches(data: bytes | bytearray | memoryview) -> Iterator[tuple[BatchHeader, memoryview]]:
    """The whole batches at the start of `data`. Fetched data may end in a part of one."""
    view, position = memoryview(data), 0
    while position + HEADER_BYTES <= len(view):
        header = read_header(view, position)
        end = position + header.size_bytes
        if end > len(view) or not header.is_plausible:
            return
        yield header, view[position:end]
        position = end


def body_of(batch: memoryview, header: BatchHeader, max_bytes: int = _MAX_BODY_BYTES) -> memoryview:
    """The batch's records, uncompressed."""
    return decompress(header.attributes & COMPRESSION_BITS, batch[HEADER_BYTES:], max_bytes)


def read_records(batch: memoryview, header: BatchHeader) -> list[Record]:
    appended = header.attributes & LOG_APPEND_TIME
    return [
        Record(
            key,
            value,
            header.max_timestamp if appended else header.base_timestamp + timestamp_delta,
            headers,
            header.base_offset + offset_delta,
        )
        for offset_delta, timestamp_delta, key, value, headers in parse_records(
            body_of(batch, header), header.record_count
        )
    ]


def find_timestamp(batch: memoryview, header: BatchHeader, timestamp: int, min_offset: int) -> tuple[int, int] | None:
    """The offset and timestamp of the batch's first record that is at or after both."""
    appended = header.attributes & LOG_APPEND_TIME
    if not header.record_count or (appended and header.max_timestamp < timestamp):
        return None
    min_delta = -(2**63) if appended else min(timestamp - header.base_timestamp, 2**63 - 1)
    found = find_record(body_of(batch, header), header.record_count, min_offset - header.base_offset, min_delta)
    if found is None:
        return None
    return header.base_offset + found[0], header.max_timestamp if appended else header.base_timestamp + found[1]
