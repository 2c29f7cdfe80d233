"""The control batch that ends a producer's transaction in one partition (KIP-98)."""

import struct
from typing import NamedTuple

from ottla.protocol.batch import (
    CONTROL,
    HEADER_BYTES,
    MAGIC,
    TRANSACTIONAL,
    BatchHeader,
    Record,
    build_batch,
    read_records,
    seal,
)
from ottla.protocol.errors import ErrorCode

_KEY = struct.Struct(">hh")  # Version, type.
_VALUE = struct.Struct(">hi")  # Version, coordinator epoch.
_ABORT, _COMMIT = 0, 1
# As a broker writes them, markers differ only in their header and in the epoch, which the count of headers follows.
_BLANKS = [bytes(build_batch([Record(_KEY.pack(0, kind), _VALUE.pack(0, 0))])) for kind in (_ABORT, _COMMIT)]
_EPOCH = struct.Struct(">i")
_EPOCH_POSITION = len(_BLANKS[0]) - 1 - _EPOCH.size
_USUAL = {blank[HEADER_BYTES:_EPOCH_POSITION]: kind == _COMMIT for kind, blank in enumerate(_BLANKS)}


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
    producer_id, epoch, coordinator_epoch, commits = marker
    batch = memoryview(bytearray(_BLANKS[commits]))
    _EPOCH.pack_into(batch, _EPOCH_POSITION, coordinator_epoch)
    times = (timestamp_ms, timestamp_ms)
    seal(batch, BatchHeader(0, 0, -1, MAGIC, 0, TRANSACTIONAL | CONTROL, 0, *times, producer_id, epoch, -1, 1))
    return batch


def read_marker(batch: memoryview, header: BatchHeader) -> Marker | None:
    """None for a control batch of another type, and for one that compaction has emptied."""
    commits = _USUAL.get(batch[HEADER_BYTES:_EPOCH_POSITION].tobytes())
    if commits is not None and len(batch) == len(_BLANKS[0]):
        (coordinator_epoch,) = _EPOCH.unpack_from(batch, _EPOCH_POSITION)
        return Marker(header.producer_id, header.producer_epoch, coordinator_epoch, commits)
    for key, value, *_ in read_records(batch, header):
        if key and value and (kind := _KEY.unpack_from(key)[1]) in (_ABORT, _COMMIT):
            return Marker(header.producer_id, header.producer_epoch, _VALUE.unpack_from(value)[1], kind == _COMMIT)
    return None
