"""Writes the segment that is to replace some others, under names that recovery ignores until a checkpoint says so."""

import errno
import os

from ottla.host import File
from ottla.protocol.batch import CONTROL, TRANSACTIONAL, BatchHeader
from ottla.protocol.markers import read_marker
from ottla.storage.compaction.leftovers import staging_suffix
from ottla.storage.compaction.source import Source
from ottla.storage.segment import Segment, SegmentSummary
from ottla.storage.transactions import OpenTransactions

_WRITE_BYTES = 1 << 20
_SYNC_BYTES = 16 << 20  # One great flush at the end would hold up everybody's appends in the file system's journal.
_MAX_SEGMENT_BYTES = 2**31 - 1


class StagedSegment:
    """No record is written for as long as it would only be a copy of the first of its group."""

    def __init__(self, source: Source, group: list[Segment], transactions: OpenTransactions) -> None:
        log, base_offset = source.log, group[0].base_offset
        self._source = source
        self._workers = log.files.host.workers
        self._transactions = transactions
        self.group = group
        # Never the checkpoint's, which would vouch for half a file, nor that of an attempt which was given up.
        self.token = (log.cleaning.swap_token + log.files.host.random.randrange(1, 2**63)) % 2**63
        summary = SegmentSummary(base_offset, base_offset, open_transactions=tuple(transactions.first_offsets.items()))
        suffix = staging_suffix(self.token)
        self.segment = Segment(log.files, log.folder, summary, log.config.index_interval_bytes, suffix=suffix)
        self._file: File | None = None
        self._pending = bytearray()
        self._written_bytes = self._synced_bytes = 0

    @property
    def has_diverged(self) -> bool:
        return self._file is not None

    async def diverge(self) -> None:
        """Begins the file, with what has been added so far."""
        self._source.check()
        original, size_bytes = self.group[0].file(), self.segment.size_bytes
        self._file = self._source.log.files.host.disk.open(self.segment.path, create=True)
        for position in range(0, size_bytes, _WRITE_BYTES):
            self._pending += await self._workers.run(original.read, position, min(_WRITE_BYTES, size_bytes - position))
            await self._write(self._file)

    async def add(self, header: BatchHeader, batch: memoryview, written_ms: int) -> None:
        self._source.check()
        if self.segment.size_bytes + len(batch) > _MAX_SEGMENT_BYTES:  # A horizon makes a batch a little larger.
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), self.segment.path)
        self.segment.note(header, len(batch), written_ms)
        if header.attributes & TRANSACTIONAL:
            marker = read_marker(batch, header) if header.attributes & CONTROL else None
            if aborted := self._transactions.note(header, marker):
                self.segment.note_abort(aborted)
        if self._file is not None:
            self._pending += batch
            if len(self._pending) >= _WRITE_BYTES:
                await self._write(self._file)

    async def _write(self, file: File) -> None:
        """A failed flush here is only an OSError, as these files are then thrown away."""
        data, self._pending = self._pending, bytearray()
        await self._workers.run(file.write, data, self._written_bytes)
        self._written_bytes += len(data)
        if self._written_bytes - self._synced_bytes >= _SYNC_BYTES:
            await self._workers.run(file.sync)
            self._synced_bytes = self._written_bytes

    async def finish(self) -> tuple[SegmentSummary, list[File]]:
        """Flushes its files, and returns them in the order of a segment's `paths`."""
        assert self._file is not None
        await self._write(self._file)
        self._source.check()
        index, disk = self.segment.index, self._source.log.files.host.disk
        index.note_max_timestamp()
        index.trim_files()
        summary = self.segment.summary()
        files = [self._file, *map(disk.open, index.paths)]
        for file in files:
            await self._workers.run(file.sync)
        return summary, files

    def close(self) -> None:
        self.segment.close()
        self._file = None
