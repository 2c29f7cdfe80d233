"""A segment's two sparse indexes, in Kafka's formats: offset to position, and time to offset."""

import bisect
import struct

import msgspec
from fastcrc import crc32

from ottla.protocol.batch import NO_TIMESTAMP, BatchHeader
from ottla.storage.files import LogFiles

_OFFSET_ENTRY = struct.Struct(">ii")  # A batch's last offset, less the segment's base; the batch's position.
_TIME_ENTRY = struct.Struct(">qi")  # The largest timestamp so far; the last offset of its batch, less the base.

# Entries gather in memory, and go to the file in one write when there are this many bytes of them.
_MAX_TAIL_BYTES = 4096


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


class _Entries:
    """Pairs in rising order: a file, then a tail in memory."""

    def __init__(self, files: LogFiles, path: str, layout: struct.Struct, stored_bytes: int, crc: int) -> None:
        self._files = files
        self._layout = layout
        self.path = path
        self.stored_bytes = stored_bytes
        self.crc = crc
        self.tail = bytearray()

    def store(self) -> None:
        if self.tail:
            self._files.get(self.path, create=True).write(bytes(self.tail), self.stored_bytes)
            self.crc = crc32.iscsi(self.tail, self.crc)
            self.stored_bytes += len(self.tail)
            self.tail.clear()

    def floor(self, key: int) -> int | None:
        """The value of the last entry whose key is at most `key`."""
        if self.tail and self._layout.unpack_from(self.tail)[0] <= key:
            return self._floor_in(self.tail, key)
        if not self.stored_bytes:
            return None
        file, width = self._files.get(self.path), self._layout.size
        low, high = 0, self.stored_bytes // width
        while (high - low) * width > _MAX_TAIL_BYTES:
            middle = (low + high) // 2
            entry = self._files.read(file, middle * width, width, (high - middle) * width)
            low, high = (middle, high) if self._layout.unpack(entry)[0] <= key else (low, middle)
        return self._floor_in(self._files.read(file, low * width, (high - low) * width), key)

    def _floor_in(self, entries: bytes | bytearray, key: int) -> int | None:
        unpack, width = self._layout.unpack_from, self._layout.size
        low, high, found = 0, len(entries) // width, None
        while low < high:
            middle = (low + high) // 2
            entry_key, value = unpack(entries, middle * width)
            if entry_key <= key:
                low, found = middle + 1, value
            else:
                high = middle
        return found

    def prefix(self, field: int, limit: int) -> tuple[bytes, tuple[int, ...] | None]:
        """The stored entries in which this field is below `limit`, and the last of them. Blocks."""
        stored = self._files.host.disk.open(self.path).read(0, self.stored_bytes) if self.stored_bytes else b""
        unpack, width = self._layout.unpack_from, self._layout.size
        size = width * bisect.bisect_left(range(0, len(stored), width), limit, key=lambda at: unpack(stored, at)[field])
        return stored[:size], unpack(stored, size - width) if size else None

    def matches_file(self) -> bool:
        """Blocks."""
        try:
            stored = self._files.host.disk.open(self.path).read(0, self.stored_bytes)
        except FileNotFoundError:
            return False
        return len(stored) == self.stored_bytes and crc32.iscsi(stored) == self.crc


class SegmentIndex:
    def __init__(self, files: LogFiles, stem: str, base_offset: int, summary: IndexSummary) -> None:
        self._files = files
        self._base_offset = base_offset
        self._offsets = _Entries(files, stem + ".index", _OFFSET_ENTRY, summary.offsets_bytes, summary.offsets_crc)
        self._times = _Entries(files, stem + ".timeindex", _TIME_ENTRY, summary.times_bytes, summary.times_crc)
        self._unindexed_bytes = summary.unindexed_bytes
        self._indexed_timestamp = summary.indexed_timestamp
        self.max_timestamp = summary.max_timestamp
        self.max_timestamp_offset = summary.max_timestamp_offset
        self.size_bytes = max(summary.offsets_bytes, summary.times_bytes)  # Of the larger of the two.
        self.paths = (self._offsets.path, self._times.path)

    def note(self, header: BatchHeader, position: int, size: int, interval_bytes: int) -> bool:
        """Takes in the segment's next batch. True when it is time to `store`."""
        if header.max_timestamp > self.max_timestamp:  # `note_timestamp`, without a call for each append.
            self.max_timestamp = header.max_timestamp
            self.max_timestamp_offset = header.base_offset + header.last_offset_delta
        if self._unindexed_bytes <= interval_bytes:
            self._unindexed_bytes += size
            return False
        self._unindexed_bytes = size
        offsets, times = self._offsets, self._times
        offsets.tail += _OFFSET_ENTRY.pack(header.base_offset + header.last_offset_delta - self._base_offset, position)
        self.note_max_timestamp()
        self.size_bytes = max(offsets.stored_bytes + len(offsets.tail), times.stored_bytes + len(times.tail))
        return len(offsets.tail) >= _MAX_TAIL_BYTES

    def note_timestamp(self, header: BatchHeader) -> None:
        if header.max_timestamp > self.max_timestamp:
            self.max_timestamp, self.max_timestamp_offset = header.max_timestamp, header.last_offset

    def note_max_timestamp(self) -> None:
        """Kafka expects a finished segment's time index to end with its largest timestamp."""
        if self.max_timestamp > self._indexed_timestamp:
            self._indexed_timestamp = self.max_timestamp
            self._times.tail += _TIME_ENTRY.pack(self.max_timestamp, self.max_timestamp_offset - self._base_offset)

    def position_before(self, offset: int) -> int:
        """Where to start walking to find the batch that holds `offset`."""
        return self._offsets.floor(offset - self._base_offset) or 0

    def offset_before(self, timestamp: int) -> int:
        """An offset before which every record is older than `timestamp`."""
        return self._base_offset + (self._times.floor(timestamp - 1) or 0)

    def store(self) -> None:
        self._offsets.store()
        self._times.store()

    def trim_files(self) -> None:
        """Makes the files exist, and hold nothing beyond what this index has stored."""
        for entries in (self._offsets, self._times):
            file = self._files.host.disk.open(entries.path, create=True)
            if file.size() != entries.stored_bytes:
                file.truncate(entries.stored_bytes)

    def matches_files(self) -> bool:
        """Blocks."""
        return self._offsets.matches_file() and self._times.matches_file()

    def summary_before(self, offset: int, position: int) -> IndexSummary:
        """Of the stored entries before a batch. Its largest timestamp leaves out the unindexed bytes. Blocks."""
        offsets, last_offset_entry = self._offsets.prefix(1, position)
        times, last_time_entry = self._times.prefix(1, offset - self._base_offset)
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
        )
