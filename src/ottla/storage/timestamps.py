"""The largest timestamp in a segment from some offset on: what its index cannot say once the log starts inside it."""

import itertools

from ottla.host.clock import Pacer
from ottla.protocol.batch import NO_TIMESTAMP, read_records
from ottla.storage.files import LogFiles, NotReady
from ottla.storage.segment import Segment

_BATCHES_AT_ONCE = 256


class TimestampScan:
    """Keeps its place, so that the segment is read once however often it is asked."""

    def __init__(self, files: LogFiles, segment: Segment, offset: int) -> None:
        self._files = files
        self.segment = segment
        self.offset = offset
        self._position = segment.locate(offset)
        self._largest = NO_TIMESTAMP

    def largest(self) -> int:
        while self._advance():
            if not self._files.may_block:
                raise NotReady(self._finish)
        return self._largest

    async def _finish(self) -> None:
        pacer = Pacer(self._files.host.clock)
        while await self._files.when_ready(self._advance):
            await pacer.breathe()

    def _advance(self) -> bool:
        """True if there is more to read."""
        segment = self.segment
        if segment.is_deleted:
            return False
        for position, header in itertools.islice(segment.walk(self._position), _BATCHES_AT_ONCE):
            if header.base_offset < self.offset:
                records = read_records(segment.read_batch(position, header), header)
                self._largest = max((r.timestamp for r in records if r.offset >= self.offset), default=NO_TIMESTAMP)
            elif header.record_count:
                self._largest = max(self._largest, header.max_timestamp)
            self._position = position + header.size_bytes
        return self._position < segment.size_bytes
