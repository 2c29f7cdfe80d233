"""Splits a segment's file into sound batches and the damaged stretches between them."""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fastcrc import crc32

from ottla.errors import OttlaError
from ottla.protocol.batch import HEADER_BYTES, LENGTH_OVERHEAD, BatchHeader, read_header

RUNS_PAST_THE_END = "the batch runs past the end of the file"

_CHUNK_BYTES = 1 << 20
_CRC_START = 21
# What is in any header: the magic byte, a CRC, no unknown attribute, and a count of offsets that is not negative.
_MAGIC_AND_AFTER = re.compile(rb"\x02(?=.{4}\0[\0-\x7f]{2})", re.DOTALL)
_MAGIC_POSITION = 16
_OLD_MESSAGE = struct.Struct(">8xiIb")  # Length, CRC-32 and magic byte, in formats 0 and 1.
_SHORTEST_OLD_MESSAGE = 14


class Batch(NamedTuple):
    position: int
    header: BatchHeader


class Stretch(NamedTuple):
    """Bytes that are no sound batch."""

    position: int
    size_bytes: int
    cause: str


class Bounds(NamedTuple):
    """What a segment's name and neighbours say about its offsets, which the CRC does not cover."""

    first_offset: int = 0
    end_offset: int = 2**63
    may_skip: bool = True  # As after compaction.


class SegmentFile:
    """It reads only the bytes that were there when it was made, so a broker may go on appending."""

    def __init__(self, file: BinaryIO, path: Path, bounds: Bounds) -> None:
        self.path = path
        self._descriptor = file.fileno()
        self._bounds = bounds
        self.size_bytes = os.fstat(self._descriptor).st_size

    def read(self, position: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, position)

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        """A damaged length can be any size, so nothing is read whole before its CRC has been checked."""
        for position in range(start, end, _CHUNK_BYTES):
            yield self.read(position, min(_CHUNK_BYTES, end - position))

    def pieces(self) -> Iterator[Batch | Stretch]:
        """They cover the file, in order."""
        position, next_offset, may_skip = 0, self._bounds.first_offset, self._bounds.may_skip
        while position < self.size_bytes:
            header = self._header_at(position)
            if (cause := self._fault(position, header, next_offset, may_skip)) is None:
                assert header is not None
                yield Batch(position, header)
                position, next_offset = position + header.size_bytes, header.last_offset + 1
                may_skip = self._bounds.may_skip
            else:
                self._refuse_old_format(position)
                end = self._next_sound(position, header, next_offset)
                yield Stretch(position, end - position, cause)
                position, may_skip = end, True

    def _header_at(self, position: int) -> BatchHeader | None:
        data = self.read(position, HEADER_BYTES) if position + HEADER_BYTES <= self.size_bytes else b""
        return header if len(data) == HEADER_BYTES and (header := read_header(data)).is_plausible else None

    def _fault(self, position: int, header: BatchHeader | None, next_offset: int, may_skip: bool) -> str | None:
        if header is None and position + HEADER_BYTES <= self.size_bytes:
            return "no batch starts here"
        if header is None or (end := position + header.size_bytes) > self.size_bytes:
            return RUNS_PAST_THE_END
        crc = 0
        for chunk in self.chunks(position + _CRC_START, end):
            crc = crc32.iscsi(chunk, crc)
        if crc != header.crc:
            return "the batch does not match its CRC"
        if not self._is_in_place(position, header, next_offset, may_skip):
            return f"the batch has offset {header.base_offset}, where {next_offset} was due"
        return None

    def _is_in_place(self, position: int, header: BatchHeader, next_offset: int, may_skip: bool) -> bool:
        if header.base_offset < 0 or not next_offset <= header.last_offset < self._bounds.end_offset:
            return False
        if header.base_offset == next_offset:
            return True
        follower = self._header_at(position + header.size_bytes)
        if header.base_offset < next_offset:  # A follower that starts inside a batch names its segment for that offset.
            return position == 0 and (follower is None or follower.base_offset == header.last_offset + 1)
        # It skips ahead, so the next batch is asked: does that follow this one, or the place where this one was due?
        if follower is not None and follower.base_offset == header.last_offset + 1:
            return True
        return may_skip and not (follower is not None and next_offset < follower.base_offset <= header.last_offset)

    def _next_sound(self, position: int, damaged: BatchHeader | None, next_offset: int) -> int:
        """Where the next sound batch starts, or else the file's end. The damaged one's length is only a hint."""
        claimed_end = damaged and position + damaged.size_bytes
        for start in self._candidates(position + 1):
            header = self._header_at(start)
            is_batch = header is not None and (start == claimed_end or self._stands_alone(start, header, damaged))
            if is_batch and self._fault(start, header, next_offset, True) is None:
                return start
        return self.size_bytes

    def _candidates(self, start: int) -> Iterator[int]:
        for position in range(start, self.size_bytes, _CHUNK_BYTES):
            window = self.read(position + _MAGIC_POSITION, _CHUNK_BYTES + HEADER_BYTES)
            starts = (found.start() for found in _MAGIC_AND_AFTER.finditer(window))
            yield from (position + start for start in starts if start < _CHUNK_BYTES)

    def _stands_alone(self, position: int, header: BatchHeader, damaged: BatchHeader | None) -> bool:
        """A record's value may itself be a batch, with a good CRC. But the rest of its record comes after that one."""
        end = position + header.size_bytes
        if end >= self.size_bytes or self._header_at(end) is not None:
            return True
        return damaged is not None and header.base_offset == damaged.last_offset + 1

    def _refuse_old_format(self, position: int) -> None:
        data = self.read(position, _OLD_MESSAGE.size)
        length, crc, magic = _OLD_MESSAGE.unpack(data) if len(data) == _OLD_MESSAGE.size else (0, 0, -1)
        if magic in (0, 1) and length >= _SHORTEST_OLD_MESSAGE and position + length < self.size_bytes:
            found = 0
            for chunk in self.chunks(position + _OLD_MESSAGE.size - 1, position + LENGTH_OVERHEAD + length):
                found = zlib.crc32(chunk, found)
            if found == crc:
                raise OttlaError(
                    f"{self.path} has messages of format {magic}, from before Kafka 0.11, and Ottla reads only "
                    "format 2. Use kafka-dump-log.sh."
                )
