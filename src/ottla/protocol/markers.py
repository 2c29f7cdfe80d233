# cython: boundscheck=True, wraparound=True
"""The control batch that ends a producer's transaction in one partition (KIP-98)."""

import struct
from typing import NamedTuple

import msgspec

from ottla.protocol.batch import CONTROL, HEADER_BYTES, TRANSACTIONAL, BatchHeader, build_single, read_records
from ottla.protocol.errors import ErrorCode
from ottla.protocol.primitives import MalformedMessage

_KEY = struct.Struct(">hh")  # Version, type.
_VALUE = struct.Struct(">hi")  # Version, coordinator epoch.
_ABORT, _COMMIT = 0, 1
_KEYS = (_KEY.pack(0, _ABORT), _KEY.pack(0, _COMMIT))
# As a broker writes them, markers differ only in their header and in the epoch, which the count of headers follows.
_BLANKS = [bytes(build_single(BatchHeader(), key, _VALUE.pack(0, 0), 0)) for key in _KEYS]
_USUAL_BYTES = len(_BLANKS[0])
_USUAL_BODY = struct.Struct(f">{_USUAL_BYTES - HEADER_BYTES - 5}six")
_USUAL_STARTS = {_USUAL_BODY.unpack_from(blank, HEADER_BYTES)[0]: kind == _COMMIT for kind, blank in enumerate(_BLANKS)}


class Identity(NamedTuple):
    """One instance of a producer. A higher epoch fences it."""

    producer_id: int
    epoch: int


NOBODY = Identity(-1, -1)
_new_tuple = tuple.__new__


def identify(producer_id: int, epoch: int) -> Identity:
    """For where every transaction passes: it takes half the time of calling the class."""
    return _new_tuple(Identity, (producer_id, epoch))


class Marker(msgspec.Struct, frozen=True, gc=False):
    producer_id: int
    producer_epoch: int
    coordinator_epoch: int
    commits: bool


def fenced_before(first_version: int, version: int, code: int) -> int:
    """A client that is too old to know PRODUCER_FENCED is told INVALID_PRODUCER_EPOCH (KIP-588)."""
    return ErrorCode.INVALID_PRODUCER_EPOCH if code == ErrorCode.PRODUCER_FENCED and version < first_version else code


def build_marker(marker: Marker, timestamp_ms: int, header: BatchHeader | None = None) -> memoryview:
    """A new header that is given says where the batch goes, and is filled in."""
    if header is None:
        header = BatchHeader()
    header.attributes = TRANSACTIONAL | CONTROL
    header.producer_id, header.producer_epoch = marker.producer_id, marker.producer_epoch
    return build_single(header, _KEYS[marker.commits], _VALUE.pack(0, marker.coordinator_epoch), timestamp_ms)


def read_marker(batch: memoryview, header: BatchHeader) -> Marker | None:
    """None for a control batch of another type, and for one that compaction has emptied."""
    if len(batch) == _USUAL_BYTES:
        start, coordinator_epoch = _USUAL_BODY.unpack_from(batch, HEADER_BYTES)
        if start in _USUAL_STARTS:
            return Marker(header.producer_id, header.producer_epoch, coordinator_epoch, _USUAL_STARTS[start])
    try:
        for key, value, *_ in read_records(batch, header):
            if key and value and (kind := _KEY.unpack_from(key)[1]) in (_ABORT, _COMMIT):
                return Marker(header.producer_id, header.producer_epoch, _VALUE.unpack_from(value)[1], kind == _COMMIT)
    except struct.error as error:
        raise MalformedMessage("a transaction marker is cut short") from error
    return None
