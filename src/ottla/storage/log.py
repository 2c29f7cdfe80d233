# cython: boundscheck=True, wraparound=True
"""A partition's log: a list of segments that grows at one end, and the reads and appends that run on the loop.

Reads raise NotReady rather than wait for the device. What does wait is in the modules that take a Log.
"""

import asyncio
import bisect
import contextlib
import operator
from typing import NamedTuple

from ottla.host import FileRegion
from ottla.protocol.batch import CONTROL, NO_TIMESTAMP, BatchHeader, find_timestamp
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import read_marker
from ottla.storage.checkpoint import Cleaning
from ottla.storage.config import NEVER, LogConfig
from ottla.storage.epochs import LeaderEpochs
from ottla.storage.errors import DamagedLog
from ottla.storage.files import LogFiles, NotReady, sync_folder, write_file
from ottla.storage.producers import Producers
from ottla.storage.segment import Segment, SegmentSummary, file_stem
from ottla.storage.timestamps import TimestampScan
from ottla.storage.transactions import AbortedTransaction, UncommittedMarkers

MAX_RELATIVE_OFFSET = 2**31 - 1  # Index entries hold offsets as 32 bits from the segment's base.
_MAX_RELATIVE_OFFSET = MAX_RELATIVE_OFFSET  # As a C integer.
GAPS_FILE = "has-gaps"  # Empty. It tells recovery that an offset which skips ahead may be no damage.
_MIN_TRIMMED_BYTES = 32 * 1024
_END_OFFSET = operator.attrgetter("end_offset")


class TimedOffset(NamedTuple):
    offset: int
    timestamp: int
    leader_epoch: int


class _CutRegion(FileRegion):
    """One whose last batch may be incomplete."""

    __slots__ = ("segment",)

    def __init__(self, segment: Segment, position: int, size: int) -> None:
        super().__init__(segment.file(), position, size)
        self.segment = segment


class Log:
    def __init__(
        self, files: LogFiles, folder: str, config: LogConfig, segments: list[Segment], producers: Producers
    ) -> None:
        self.files = files
        self.folder = folder
        self.producers = producers
        self.config = config
        self.segments = segments
        self.epochs = LeaderEpochs()
        self.uncommitted_markers = UncommittedMarkers()
        self.start_offset = self.checkpointed_start_offset = segments[0].base_offset
        self.high_watermark = self.checkpointed_high_watermark = self.start_offset
        self.end_offset = segments[-1].end_offset
        self.flushed_offset = self.end_offset
        self.flush_due_offset = 0  # flush.messages wants the log flushed up to here before it acknowledges more.
        self.named_segment: Segment | None = None  # The newest segment whose name is known to be on the device.
        self.lock = asyncio.Lock()  # Held by whatever has a worker busy with these files.
        self.cleaning = Cleaning()
        self.truncations = 0  # Lets long work notice that what it has read may be gone.
        self.is_closed = False
        self._has_gaps_file = False
        self._timestamp_scan: TimestampScan | None = None
        self._roll_jitter = files.host.random.random()

    @property
    def size_bytes(self) -> int:
        return sum(segment.size_bytes for segment in self.segments)

    @property
    def config(self) -> LogConfig:
        return self._config

    @config.setter
    def config(self, config: LogConfig) -> None:
        """What every append needs is copied, for the compiled code to have it as C integers."""
        self._config, self.segment_bytes, self._index_bytes = config, config.segment_bytes, config.segment_index_bytes
        self._segment_ms, self._max_jitter_ms = config.segment_ms, min(config.segment_jitter_ms, config.segment_ms)
        self._flush_messages, self.producers.max_count = config.flush_messages, config.max_producers
        self.flushes_by_count, self.flushes_by_time = config.flush_messages != NEVER, config.flush_ms != NEVER

    @property
    def settled_offset(self) -> int:
        """The end of what is as durable as the topic asks."""
        return self.end_offset if self.flushed_offset >= self.flush_due_offset else self.flushed_offset

    @property
    def last_stable_offset(self) -> int:
        """Below it, every transaction has ended and its marker is committed."""
        self.uncommitted_markers.drop_before(self.high_watermark)
        markers, transactions = self.uncommitted_markers.entries, self.producers.open_transactions
        if not (markers or transactions.first_offsets):
            return self.high_watermark
        first_offset = markers[0][1] if markers else transactions.first_offset()
        return min(max(first_offset, self.start_offset), self.high_watermark)

    def close(self) -> None:
        self.is_closed = True
        for segment in self.segments:
            segment.close()

    def append(self, batch: memoryview, header: BatchHeader, now_ms: int) -> bool:
        """Stores a batch that has its offsets. True if that began a new segment. An OSError stores nothing."""
        segment = self.segments[-1]
        if header.base_offset != self.end_offset:
            self._allow_gap(header)
        rolls = (
            segment.size_bytes + len(batch) > self.segment_bytes
            or segment.index.size_bytes >= self._index_bytes
            or header.base_offset + header.last_offset_delta - segment.base_offset > _MAX_RELATIVE_OFFSET
            or self._is_too_old(segment, header, now_ms)
        ) and segment.size_bytes > 0
        if rolls:
            segment = self.roll()
        segment.append(batch, header, now_ms)
        self.note(batch, header, now_ms)
        return rolls

    def may_take(self, header: BatchHeader, end_offset: int) -> bool:
        """Compaction leaves no gap too wide for an index. Only an empty log's end may lie inside the batch."""
        is_empty = end_offset == self.segments[0].base_offset
        return 0 <= header.last_offset - end_offset <= _MAX_RELATIVE_OFFSET and (
            is_empty or header.base_offset >= end_offset
        )

    def _allow_gap(self, header: BatchHeader) -> None:
        if not self.may_take(header, self.end_offset):
            raise Refusal(ErrorCode.CORRUPT_MESSAGE, f"offset {header.base_offset} cannot follow {self.end_offset}")
        if not self._has_gaps_file:
            self.files.host.disk.open(f"{self.folder}/{GAPS_FILE}", create=True)
            self._has_gaps_file = True

    def note(self, batch: memoryview, header: BatchHeader, now_ms: int) -> None:
        """Takes in a batch that the last segment now holds."""
        self.end_offset = end_offset = header.base_offset + header.last_offset_delta + 1
        if header.leader_epoch != self.epochs.latest:
            self.epochs.begin(header.leader_epoch, max(header.base_offset, self.segments[0].base_offset))
        if header.producer_id >= 0:
            if header.attributes & CONTROL:
                self._note_marker(batch, header, now_ms)
            else:
                self.producers.note(header, now_ms)
        if end_offset - self.flushed_offset >= self._flush_messages:
            self.flush_due_offset = end_offset

    def _note_marker(self, batch: memoryview, header: BatchHeader, now_ms: int) -> None:
        transactions = self.producers.open_transactions
        if header.producer_id in transactions:
            self.uncommitted_markers.drop_before(self.high_watermark)
            self.uncommitted_markers.add(header.base_offset, transactions.first_offset())
        if aborted := self.producers.note_marker(header, read_marker(batch, header), now_ms):
            self.segments[-1].note_abort(aborted)

    def _is_too_old(self, segment: Segment, header: BatchHeader, now_ms: int) -> bool:
        """As in Kafka, age is measured in the records' own time where they have one."""
        if segment.first_timestamp >= 0:
            age_ms = header.max_timestamp - segment.first_timestamp
        else:
            age_ms = now_ms - segment.first_write_ms
        if self._max_jitter_ms:
            return age_ms > self._segment_ms - int(self._roll_jitter * self._max_jitter_ms)
        return age_ms > self._segment_ms

    def roll(self) -> Segment:
        disk, finished = self.files.host.disk, self.segments[-1]
        if not self.flushed_offset and len(self.segments) == 1:
            # Rare enough to wait for: a log that lost only its first name would seem to have been cut by retention.
            sync_folder(disk, self.folder)
        transactions = tuple(self.producers.open_transactions.first_offsets.items())
        summary = SegmentSummary(self.end_offset, self.end_offset, open_transactions=transactions)
        segment = Segment(self.files, self.folder, summary, self.config.index_interval_bytes)
        segment.create_files()
        if not finished.is_checkpointed:  # Otherwise this snapshot is on the device already.
            with contextlib.suppress(OSError):  # A snapshot only saves replaying the log.
                write_file(disk, self.snapshot_path(self.end_offset), self.producers.snapshot())
        finished.index.note_max_timestamp()
        finished.is_checkpointed = False
        self.segments.append(segment)
        self._roll_jitter = self.files.host.random.random()
        return segment

    def snapshot_path(self, offset: int) -> str:
        return file_stem(self.folder, offset) + ".snapshot"

    def segments_from(self, offset: int) -> list[Segment]:
        """Those with records at or after `offset`."""
        return self.segments[bisect.bisect_right(self.segments, offset, key=_END_OFFSET) :]

    def read(self, offset: int, limit_offset: int, max_bytes: int, at_least_one: bool) -> FileRegion | None:
        """Batches of one segment, from the one that holds or follows `offset` up to `limit_offset`.

        The last may be cut short. If the first is larger than `max_bytes`, it is returned whole with `at_least_one`,
        and otherwise not at all.
        """
        segment = self.segments[-1]
        if offset >= limit_offset:
            if offset == self.end_offset:
                segment.bookmark(offset, segment.size_bytes)
            return None
        if offset < segment.base_offset:
            segment = self.segments[bisect.bisect_right(self.segments, offset, key=_END_OFFSET)]
        start, end = segment.locate(offset), segment.locate(limit_offset)
        size = end - start
        if size > max_bytes:
            first_bytes = segment.batch_bytes_at(start)
            if first_bytes <= max_bytes:
                return _CutRegion(segment, start, max_bytes)
            size = first_bytes if at_least_one else 0
        elif limit_offset <= segment.end_offset:
            segment.bookmark(limit_offset, end)
        return FileRegion(segment.file(), start, size) if size else None

    def aborted_in(self, offset: int, region: FileRegion) -> list[tuple[int, int]]:
        """Producer id and first offset of the aborted transactions in what `read` has just returned for `offset`."""
        segment = self.segments[bisect.bisect_right(self.segments, offset, key=_END_OFFSET)]
        if segment is self.segments[-1] and not segment.index.has_aborts:
            return []
        end_offset = segment.offset_after(region.position + region.size)
        return [(aborted.producer_id, aborted.first_offset) for aborted in self.aborted_between(offset, end_offset)]

    def aborted_between(self, offset: int, end_offset: int) -> list[AbortedTransaction]:
        """Those that overlap the range. The search goes only as far as the transactions that were open in it."""
        found: list[AbortedTransaction] = []
        for number in range(bisect.bisect_right(self.segments, offset, key=_END_OFFSET), len(self.segments)):
            segment = self.segments[number]
            if (segment.open_transactions[0][1] if segment.open_transactions else segment.base_offset) >= end_offset:
                break
            for aborted in segment.aborts_from(offset):
                if aborted.first_offset < end_offset:
                    found.append(aborted)
                if aborted.stable_offset >= end_offset:
                    return found
        return found

    def find_timestamp(self, timestamp: int) -> TimedOffset | None:
        """The first record, in offset order, at or after `timestamp`."""
        for segment in self.segments_from(self.start_offset):
            min_offset = self.start_offset
            while (located := segment.locate_timestamp(timestamp, min_offset)) is not None:
                position, header = located
                batch = segment.read_batch(position, header)
                if (found := find_timestamp(batch, header, timestamp, min_offset)) is not None:
                    return TimedOffset(*found, header.leader_epoch)
                min_offset = header.last_offset + 1  # Its late records are gone, or lie before the log's start.
        return None

    def find_max_timestamp(self) -> TimedOffset | None:
        """The first record with the largest timestamp."""
        segments = self.segments_from(self.start_offset)
        timestamp = max((segment.index.max_timestamp for segment in segments), default=NO_TIMESTAMP)
        if timestamp < 0:
            return None
        if (found := self.find_timestamp(timestamp)) is not None:
            return found
        scan = self._timestamp_scan  # That record lies before the log's start.
        if scan is None or (scan.segment, scan.offset) != (segments[0], self.start_offset):
            scan = self._timestamp_scan = TimestampScan(self.files, segments[0], self.start_offset)
        later = max((segment.index.max_timestamp for segment in segments[1:]), default=NO_TIMESTAMP)
        timestamp = max(scan.largest(), later)
        return self.find_timestamp(timestamp) if timestamp >= 0 else None

    def load(self, region: FileRegion) -> bytes | bytearray:
        data = self.files.read(region.file, region.position, region.size)
        if len(data) != region.size:
            raise DamagedLog(f"a segment in {self.folder} has been cut short")
        return data

    def load_for_reply(self, region: FileRegion) -> bytes | bytearray:
        return self.load(_without_stump(region))

    def check_cached(self, region: FileRegion) -> FileRegion:
        """What to send. Raises NotReady unless that is unlikely to wait for the device. Its two ends are probed."""
        try:
            self.load(FileRegion(region.file, region.position + region.size - 1, 1))
            self.files.read(region.file, region.position, 1)
        except NotReady:
            raise self.files.not_ready(region.file, region.position, region.size) from None
        return _without_stump(region)


def _without_stump(region: FileRegion) -> FileRegion:
    """A reader drops an incomplete batch and asks for it again, so a large reply ends before it if it can."""
    if not isinstance(region, _CutRegion) or region.size < _MIN_TRIMMED_BYTES:
        return region
    start = region.position
    return FileRegion(region.file, start, region.segment.stop_before(start, start + region.size) - start)
