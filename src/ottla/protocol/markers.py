"""The control batch that ends a producer's transaction in one partition (KIP-98)."""

import struct
from typing import NamedTuple

from ottla.protocol.batch import CONTROL, TRANSACTIONAL, BatchHeader, Record, build_batch, read_records
from ottla.protocol.errors import ErrorCode

_KEY = struct.Struct(">hh")  # Version, type.
_VALUE = struct.Struct(">hi")  # Version, coordinator epoch.
_ABORT, _COMMIT = 0, 1


class Identity(NamedTuple):
    """One instance of a producer. A higher epoch fences it."""

    producer_id: int
    epoch: int


NOBODY = Identity(-1, -1)


class Marker(NamedTuple):
    producer_id: int
    producer_epoch: int
    coordinator_epoch: int
    commits: bool


def fenced_before(first_version: int, version: int, code: int) -> int:
    """A client that is too old to know PRODUCER_FENCED is told INVALID_PRODUCER_EPOCH (KIP-588)."""
    return ErrorCode.INVALID_PRODUCER_EPOCH if code == ErrorCode.PRODUCER_FENCED and version < first_version else code


def build_marker(marker: Marker, timestamp_ms: int) -> memoryview:
    key, value = _KEY.pack(0, _COMMIT if marker.commits else _ABORT), _VALUE.pack(0, marker.coordinator_epoch)
    return build_batch(
        [Record(key, value, timestamp_ms)],
        producer_id=marker.producer_id,
        producer_epoch=marker.producer_epoch,
        attributes=TRANSACTIONAL | CONTROL,
    )


def read_marker(batch: memoryview, header: BatchHeader) -> Marker | None:
    """None for a control batch of another type, and for one that compaction has emptied."""
    for key, value, *_ in read_records(batch, header):
        if key and value and (kind := _KEY.unpack_from(key)[1]) in (_ABORT, _COMMIT):
            return Marker(header.producer_id, header.producer_epoch, _VALUE.unpack_from(value)[1], kind == _COMMIT)
    return None
