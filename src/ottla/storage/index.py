# cython: boundscheck=True, wraparound=True
"""A segment's indexes, in Kafka's formats: offset to position and time to offset, both sparse, and its aborts."""

import struct
from collections.abc import Callable, Iterator

import msgspec
from fastcrc import crc32

from ottla.protocol.batch import NO_TIMESTAMP, BatchHeader
from ottla.storage.entries import MAX_TAIL_BYTES, Entries
from ottla.storage.files import LogFiles
from ottla.storage.transactions import AbortedTransaction

_OFFSET_ENTRY = struct.Struct(">ii")  # A batch's last offset, less the segment's base; the batch's position.
_TIME_ENTRY = struct.Struct(">qi")  # The largest timestamp so far; the last offset of its batch, less the base.
_ABORT_ENTRY = struct.Struct(">2xqqqq")  # Version 0, and a transaction whose marker is in this segment.


class IndexSummary(msgspec.Struct, frozen=True, array_like=True):
    """Enough to go on indexing a segment after a restart, and to tell whether the files are as they were left."""

    offsets_bytes: int = 0
    offsets_crc: int = 0
    times_bytes: int = 0
    times_crc: int = 0
    unindexed_bytes: int = 0
    indexed_timestamp: int = NO_TIMESTAMP
    max_timestamp: int = NO_TIMESTAMP
    max_timestamp_offset: int = -1
    aborts_bytes: int = 0
    aborts_crc: int = 0


class SegmentIndex:
    def __init__(self, files: LogFiles, path: Callable[[str], str], base_offset: int, summary: IndexSummary) -> None:
        self._files = files
        self._base_offset = base_offset
        self._offsets = Entries(files, path(".index"), _OFFSET_ENTRY, summary.offsets_bytes, summary.offsets_crc)
        self._times = Entries(files, path(".timeindex"), _TIME_ENTRY, summary.times_bytes, summary.times_crc)
        self._aborts = Entries(files, path(".txnindex"), _ABORT_ENTRY, summary.aborts_bytes, summary.aborts_crc)
        self._unindexed_bytes = summary.unindexed_bytes
        self._indexed_timestamp = summary.indexed_timestamp
        self.max_timestamp = summary.max_timestamp
        self.max_timestamp_offset = summary.max_timestamp_offset
        self.size_bytes = max(summary.offsets_bytes, summary.times_bytes)  # Of the larger of the two.

    @property
    def has_aborts(self) -> bool:
        return bool(self._aborts)

    @property
    def paths(self) -> tuple[str, ...]:
        """As in Kafka, most segments never have a `.txnindex`."""
        return (self._offsets.path, self._times.path, *([self._aborts.path] if self._aborts else []))

    def note(self, header: BatchHeader, position: int, size: int, interval_bytes: int) -> bool:
        """Takes in the segment's next batch. True when it is time to `store`."""
        self.note_timestamp(header)
        if self._unindexed_bytes <= interval_bytes:
            self._unindexed_bytes += size
            return False
        self._unindexed_bytes = size
        offsets, times = self._offsets, self._times
        offsets.tail += _OFFSET_ENTRY.pack(header.base_offset + header.last_offset_delta - self._base_offset, position)
        self.note_max_timestamp()
        self.size_bytes = max(offsets.stored_bytes + len(offsets.tail), times.stored_bytes + len(times.tail))
        return len(offsets.tail) >= MAX_TAIL_BYTES

    def note_abort(self, aborted: AbortedTransaction) -> bool:
        """True when it is time to `store`."""
        self._aborts.tail += _ABORT_ENTRY.pack(*aborted)
        return len(self._aborts.tail) >= MAX_TAIL_BYTES

    def note_timestamp(self, header: BatchHeader) -> None:
        if header.max_timestamp > self.max_timestamp and header.record_count:
            self.max_timestamp = header.max_timestamp
            self.max_timestamp_offset = header.base_offset + header.last_offset_delta

    def note_max_timestamp(self) -> None:
        """Kafka expects a finished segment's time index to end with its largest timestamp."""
        if self.max_timestamp > self._indexed_timestamp:
            self._indexed_timestamp = self.max_timestamp
            self._times.tail += _TIME_ENTRY.pack(self.max_timestamp, self.max_timestamp_offset - self._base_offset)

    def position_before(self, offset: int) -> int:
        """Where to start walking to find the batch that holds `offset`."""
        entry = self._offsets.floor(0, offset - self._base_offset)
        return entry[1] if entry else 0

    def batch_before(self, position: int) -> tuple[int, int]:
        """The last offset and the position of a batch that begins at or a little before `position`, or -1 and 0."""
        entry = self._offsets.floor(1, position)
        return (self._base_offset + entry[0], entry[1]) if entry else (-1, 0)

    def offset_after(self, position: int) -> int | None:
        """An offset above that of every batch that begins before `position`, if the index reaches so far."""
        entry = next(self._offsets.after(1, position - 1), None)
        return self._base_offset + entry[0] if entry else None

    def offset_reaching(self, timestamp: int) -> int:
        """Of a batch at or after `timestamp`, given that there is one. The first such is in the same index interval.

        That holds because the time index is brought up to date with each entry of the offset index.
        """
        entry = next(self._times.after(0, timestamp - 1), None)
        return self._base_offset + entry[1] if entry else self.max_timestamp_offset

    def aborts_from(self, offset: int) -> Iterator[AbortedTransaction]:
        """Those whose marker is at or after `offset`."""
        return map(AbortedTransaction._make, self._aborts.after(2, offset - 1))

    def store(self) -> None:
        for entries in (self._offsets, self._times, self._aborts):
            entries.store()

    def trim_files(self, *, may_have_aborts_file: bool = True) -> None:
        """Makes the files exist, and hold nothing beyond what this index has stored."""
        self._offsets.trim_file(create=True)
        self._times.trim_file(create=True)
        if may_have_aborts_file:
            self._aborts.trim_file(create=False)

    def matches_files(self) -> bool:
        """Blocks."""
        return self._offsets.matches_file() and self._times.matches_file() and self._aborts.matches_file()

    def summary_before(self, offset: int, position: int) -> IndexSummary:
        """Of the stored entries before a batch. Its largest timestamp leaves out the unindexed bytes. Blocks."""
        offsets, last_offset_entry = self._offsets.prefix(1, position)
        times, last_time_entry = self._times.prefix(1, offset - self._base_offset)
        aborts, _ = self._aborts.prefix(2, offset)
        timestamp, relative_offset = last_time_entry or (NO_TIMESTAMP, -1)
        return IndexSummary(
            len(offsets),
            crc32.iscsi(offsets),
            len(times),
            crc32.iscsi(times),
            position - (last_offset_entry[1] if last_offset_entry else 0),
            timestamp,
            timestamp,
            self._base_offset + relative_offset,
            len(aborts),
            crc32.iscsi(aborts),
        )

    def summary(self) -> IndexSummary:
        self.store()
        return IndexSummary(
            self._offsets.stored_bytes,
            self._offsets.crc,
            self._times.stored_bytes,
            self._times.crc,
            self._unindexed_bytes,
            self._indexed_timestamp,
            self.max_timestamp,
            self.max_timestamp_offset,
            self._aborts.stored_bytes,
            self._aborts.crc,
        )
