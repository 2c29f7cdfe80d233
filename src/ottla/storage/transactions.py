"""How transactions look from inside one log: which are open, which were aborted, and what they hold back (KIP-98)."""

from collections import deque
from typing import NamedTuple

from ottla.protocol.batch import CONTROL, TRANSACTIONAL, BatchHeader
from ottla.protocol.markers import Marker

NO_OFFSET = -1

_MAX_UNCOMMITTED_MARKERS = 10_000


class AbortedTransaction(NamedTuple):
    producer_id: int
    first_offset: int
    last_offset: int  # Its marker's.
    stable_offset: int  # Every transaction that began before this had ended by then.


class OpenTransactions(dict[int, int]):
    """Each one's first offset, by producer id. The earliest comes first."""

    @property
    def first_offset(self) -> int:
        return next(iter(self.values()), NO_OFFSET)

    def note(self, header: BatchHeader, marker: Marker | None = None) -> AbortedTransaction | None:
        """Takes in a batch, and the marker if it is one. Returns a transaction with records here that it aborts."""
        offset = header.base_offset
        if marker is None:
            # A batch that compaction has emptied may outlive its marker, so it opens nothing.
            if header.attributes & (TRANSACTIONAL | CONTROL) == TRANSACTIONAL and header.record_count:
                self.setdefault(header.producer_id, offset)
            return None
        first_offset = self.pop(marker.producer_id, None)
        if first_offset is None or marker.commits:
            return None
        return AbortedTransaction(marker.producer_id, first_offset, offset, self.first_offset if self else offset + 1)


class UncommittedMarkers(deque[tuple[int, int]]):
    """Markers that the high watermark has yet to pass, each with the first offset that was open just before it."""

    def add(self, offset: int, first_open_offset: int) -> None:
        if len(self) >= _MAX_UNCOMMITTED_MARKERS:  # The last stands for both, which only holds readers back longer.
            _, first_open_offset = self.pop()
        self.append((offset, first_open_offset))

    def drop_before(self, high_watermark: int) -> None:
        while self and self[0][0] < high_watermark:
            self.popleft()
