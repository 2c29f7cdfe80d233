# cython: boundscheck=True, wraparound=True
"""One `.log` file: batches end to end, exactly as consumers receive them.

Offsets may have gaps, even before the first batch. But a segment ends where its last batch does, and the next one's
name is that offset, so a read always finds a batch and a missing segment always shows. A follower that starts afresh
inside a batch has a first segment whose name is inside that batch.
"""

import contextlib
import logging
from collections.abc import Iterator

import msgspec

from ottla.host import File
from ottla.host.clock import Pacer
from ottla.protocol.batch import (
    CONTROL,
    HEADER_BYTES,
    NO_TIMESTAMP,
    BatchHeader,
    has_valid_crc,
    read_header,
)
from ottla.protocol.markers import read_marker
from ottla.protocol.primitives import MalformedMessage
from ottla.storage.errors import DamagedLog, DiskFailure
from ottla.storage.files import LogFiles, NotReady
from ottla.storage.index import IndexSummary, SegmentIndex
from ottla.storage.transactions import AbortedTransaction, OpenTransactions

logger = logging.getLogger(__name__)

_WALK_BYTES = 8192  # Read at a time while walking headers: twice the usual distance between index entries.
_READ_AHEAD_BYTES = 1 << 20
_MAX_BOOKMARKS = 32
_LAST_STEM = str(2**63 - 1).zfill(20)

SEGMENT_SUFFIXES = (".txnindex", ".timeindex", ".index", ".log")  # In the order of deletion.


class SegmentSummary(msgspec.Struct, frozen=True, array_like=True):
    """A segment as a checkpoint records it."""

    base_offset: int
    end_offset: int
    size_bytes: int = 0
    first_timestamp: int = NO_TIMESTAMP
    first_write_ms: int = 0
    last_write_ms: int = 0
    index: IndexSummary = IndexSummary()
    has_gaps: bool = False
    open_transactions: tuple[tuple[int, int], ...] = ()


def file_stem(folder: str, offset: int) -> str:
    return f"{folder}/{offset:020d}"


def offsets_named(names: list[str], suffix: str) -> list[int]:
    """The offsets that name the files of one kind, in order."""
    offsets = []
    for name in names:
        if len(name) == 20 + len(suffix) and name[20:] == suffix:
            stem = name[:20]
            if stem.isascii() and stem.isdigit() and stem <= _LAST_STEM:
                offsets.append(int(stem))
    offsets.sort()
    return offsets


class Segment:
    def __init__(
        self,
        files: LogFiles,
        folder: str,
        summary: SegmentSummary,
        index_interval_bytes: int,
        *,
        index_is_trusted: bool = False,
        suffix: str = "",
    ) -> None:
        self._files = files
        self._stem, self._suffix = file_stem(folder, summary.base_offset), suffix
        self.path = self._path_of(".log")
        self.base_offset = summary.base_offset
        self.end_offset = summary.end_offset
        self.size_bytes = summary.size_bytes
        self.first_timestamp = summary.first_timestamp
        self.first_write_ms = summary.first_write_ms
        self.last_write_ms = summary.last_write_ms
        self.has_gaps = summary.has_gaps  # Without any, a changed offset shows at once.
        # As the segment began: producer id and first offset, the earliest first.
        self.open_transactions = summary.open_transactions
        self.index_interval_bytes = index_interval_bytes
        self.index = SegmentIndex(files, self._path_of, summary.base_offset, summary.index)
        # Index files from an earlier run are checked against their CRCs before the first use.
        self._index_is_trusted = index_is_trusted or not summary.size_bytes
        self.is_checkpointed = False  # The files are flushed, and the checkpoint describes them.
        self.is_deleted = False
        # Offsets at which reads ended, with their positions: a consumer that keeps up never needs the index.
        self._bookmarks: dict[int, int] = {}
        self._located = (-1, 0)  # The position and size of the batch last searched for.

    def _path_of(self, kind: str) -> str:
        return self._stem + kind + self._suffix

    @property
    def oldest_ms(self) -> int:
        """By the records' own time where they have one, like the next."""
        return self.first_timestamp if self.first_timestamp >= 0 else self.first_write_ms

    @property
    def newest_ms(self) -> int:
        return self.index.max_timestamp if self.index.max_timestamp >= 0 else self.last_write_ms

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path, *self.index.paths)

    def file(self) -> File:
        return self._files.get(self.path)

    def create_files(self) -> None:
        """The `.log` comes last: once it exists, recovery takes it for the end of the log."""
        self.index.trim_files()
        self._files.host.disk.open(self.path, create=True)

    def close(self) -> None:
        self.is_deleted = True
        for kind in SEGMENT_SUFFIXES:
            self._files.forget(self._path_of(kind))

    def append(self, batch: memoryview, header: BatchHeader, now_ms: int) -> None:
        """An OSError, such as a full disk, leaves the segment as it was."""
        if (file := self._files.peek(self.path)) is None:
            file = self.file()
        try:
            file.write(batch, self.size_bytes)
        except OSError:
            try:
                file.truncate(self.size_bytes)
            except OSError as error:
                raise DiskFailure(f"cannot undo a failed write to {self.path}: {error.strerror}.") from error
            raise
        self.note(header, len(batch), now_ms)

    def note(self, header: BatchHeader, size: int, now_ms: int) -> None:
        """Takes in a batch that is in the file already."""
        position = self.size_bytes
        if not position:
            self.first_timestamp, self.first_write_ms = header.max_timestamp, now_ms
        if header.base_offset != self.end_offset:
            self.has_gaps = True
        self.size_bytes = position + size
        self.end_offset = header.base_offset + header.last_offset_delta + 1
        self.last_write_ms = now_ms
        self.is_checkpointed = False
        if self.index.note(header, position, size, self.index_interval_bytes):
            self._store_index()

    def note_abort(self, aborted: AbortedTransaction) -> None:
        if self.index.note_abort(aborted):
            self._store_index()

    def _store_index(self) -> None:
        with contextlib.suppress(OSError):  # The entries stay in memory, and the next checkpoint tries again.
            self.index.store()

    def summary(self) -> SegmentSummary:
        return SegmentSummary(
            self.base_offset,
            self.end_offset,
            self.size_bytes,
            self.first_timestamp,
            self.first_write_ms,
            self.last_write_ms,
            self.index.summary(),
            self.has_gaps,
            self.open_transactions,
        )

    def bookmark(self, offset: int, position: int) -> None:
        if len(self._bookmarks) >= _MAX_BOOKMARKS:
            del self._bookmarks[next(iter(self._bookmarks))]
        self._bookmarks[offset] = position

    def locate(self, offset: int) -> int:
        """The position of the batch that holds or follows `offset`; the end of the file if that is yet to come."""
        if offset >= self.end_offset:
            return self.size_bytes
        if offset <= self.base_offset:
            return 0
        if (position := self._bookmarks.get(offset)) is not None:
            return position
        for position, header in self._walk_near(self._trusted_index().position_before(offset)):
            if header.base_offset + header.last_offset_delta >= offset:
                self._located = position, header.size_bytes
                return position
        raise self.damaged(self.size_bytes)

    def batch_bytes_at(self, position: int) -> int:
        located_at, size_bytes = self._located
        return size_bytes if position == located_at else next(self._walk_near(position))[1].size_bytes

    def stop_before(self, start: int, end: int) -> int:
        """Where a read that is cut short at `end` can stop between batches. The read that goes on finds it noted."""
        last_offset, position = self._trusted_index().batch_before(end)
        if position <= start:
            return end
        _, header = next(self.walk(position, HEADER_BYTES))
        if header.last_offset != last_offset:
            raise self.damaged(position)
        self.bookmark(header.base_offset, position)
        self._located = position, header.size_bytes
        return position

    def locate_timestamp(self, timestamp: int, min_offset: int) -> tuple[int, BatchHeader] | None:
        """The first batch from `min_offset` on with a record at or after `timestamp`, and its position."""
        if self.index.max_timestamp < timestamp:
            return None
        index = self._trusted_index()
        start = index.position_before(max(min_offset, index.offset_reaching(timestamp)) - 1)
        for position, header in self._walk_near(start):
            if header.max_timestamp >= timestamp and header.last_offset >= min_offset:
                return position, header
        return None

    def offset_after(self, position: int) -> int:
        """An offset a little above those of the batches that begin before `position`."""
        offset = self._trusted_index().offset_after(position) if position < self.size_bytes else None
        return self.end_offset if offset is None else offset

    def aborts_from(self, offset: int) -> Iterator[AbortedTransaction]:
        """The aborted transactions whose markers are in this segment, at or after `offset`."""
        return self._trusted_index().aborts_from(offset) if self.index.has_aborts else iter(())

    def read_batch(self, position: int, header: BatchHeader) -> memoryview:
        batch = memoryview(self._files.read(self.file(), position, header.size_bytes))
        if not has_valid_crc(batch, header):
            raise DamagedLog(f"{self.path} is damaged: the batch at byte {position} does not match its CRC")
        return batch

    def _walk_near(self, position: int) -> Iterator[tuple[int, BatchHeader]]:
        """For a search, which seldom goes past a few batches."""
        return self.walk(position, ahead_bytes=8 * _WALK_BYTES)

    def walk(
        self, position: int, chunk_bytes: int = _WALK_BYTES, ahead_bytes: int = _READ_AHEAD_BYTES
    ) -> Iterator[tuple[int, BatchHeader]]:
        """The position and header of each batch from `position` on. It reads further ahead the further it goes."""
        file, next_offset = self.file(), None
        chunk: bytes | bytearray = b""
        chunk_position = position
        while position < self.size_bytes:
            if position + HEADER_BYTES > chunk_position + len(chunk):
                size = min(chunk_bytes, self.size_bytes - position)
                chunk, chunk_position = self._files.read(file, position, size, ahead_bytes), position
                ahead_bytes = min(2 * ahead_bytes, _READ_AHEAD_BYTES)
                if len(chunk) < HEADER_BYTES:
                    raise self.damaged(position)
            header = read_header(chunk, position - chunk_position)
            end = position + header.size_bytes
            if not (header.is_plausible and end <= self.size_bytes and self.is_in_order(header, next_offset)):
                raise self.damaged(position)
            yield position, header
            position, next_offset = end, header.base_offset + header.last_offset_delta + 1

    def is_in_order(self, header: BatchHeader, next_offset: int | None) -> bool:
        """Whether a batch may follow one that ended at `next_offset`, which is None for the first that is looked at."""
        if not self.base_offset <= header.base_offset + header.last_offset_delta < self.end_offset:
            return False
        if self.has_gaps:
            return next_offset is None or header.base_offset >= next_offset
        return header.base_offset >= self.base_offset if next_offset is None else header.base_offset == next_offset

    def damaged(self, position: int) -> DamagedLog:
        return DamagedLog(f"{self.path} is damaged near byte {position}")

    def _trusted_index(self) -> SegmentIndex:
        if not self._index_is_trusted:
            if not self._files.may_block:
                raise NotReady(self.check_index)
            if not self.index.matches_files():
                for _ in self._rebuild_index():
                    pass
            self._index_is_trusted = True
        return self.index

    async def check_index(self, *, at_start: bool = False) -> None:
        """Rebuilds the index if its files have changed. The segment takes no appends meanwhile."""
        if self._index_is_trusted:
            return
        host = self._files.host
        if not (self.index.matches_files() if at_start else await host.workers.run(self.index.matches_files)):
            pacer, steps = Pacer(host.clock), self._rebuild_index()
            while not (self._index_is_trusted or self.is_deleted):
                with self._files.blocking():
                    if next(steps, None) is None:
                        break
                await pacer.breathe()
        self._index_is_trusted = True

    def _rebuild_index(self) -> Iterator[int]:
        logger.warning("rebuilding the indexes of %s, which are missing or damaged", self.path)
        index = SegmentIndex(self._files, self._path_of, self.base_offset, IndexSummary())
        transactions = OpenTransactions(self.open_transactions)
        for position, header in self.walk(0):
            index.note(header, position, header.size_bytes, self.index_interval_bytes)
            try:
                marker = read_marker(self.read_batch(position, header), header) if header.attributes & CONTROL else None
            except MalformedMessage as error:
                raise self.damaged(position) from error
            if aborted := transactions.note(header, marker):
                index.note_abort(aborted)
            yield position
        index.note_max_timestamp()
        self.index, self.is_checkpointed = index, False
        with contextlib.suppress(OSError):  # On a full disk, it serves from memory.
            for path in index.paths:
                self._files.forget(path)
            index.trim_files()
            index.store()
