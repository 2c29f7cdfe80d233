# cython: boundscheck=True, wraparound=True
"""How transactions look from inside one log: which are open, which were aborted, and what they hold back (KIP-98)."""

from collections import deque
from collections.abc import Iterable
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


class OpenTransactions:
    def __init__(self, first_offsets: Iterable[tuple[int, int]] = ()) -> None:
        self.first_offsets = dict(first_offsets)  # By producer id. The earliest comes first.

    def __contains__(self, producer_id: int) -> bool:
        return producer_id in self.first_offsets

    def first_offset(self) -> int:
        for offset in self.first_offsets.values():
            return offset
        return NO_OFFSET

    def note(self, header: BatchHeader, marker: Marker | None = None) -> AbortedTransaction | None:
        """Takes in a batch, and the marker if it is one. Returns a transaction with records here that it aborts."""
        offset = header.base_offset
        if marker is None:
            # A batch that compaction has emptied may outlive its marker, so it opens nothing.
            if header.attributes & (TRANSACTIONAL | CONTROL) == TRANSACTIONAL and header.record_count:
                self.first_offsets.setdefault(header.producer_id, offset)
            return None
        first_offset = self.first_offsets.pop(marker.producer_id, None)
        if first_offset is None or marker.commits:
            return None
        stable_offset = self.first_offset() if self.first_offsets else offset + 1
        return AbortedTransaction(marker.producer_id, first_offset, offset, stable_offset)


class UncommittedMarkers:
    """Markers that the high watermark has yet to pass, each with the first offset that was open just before it."""

    def __init__(self) -> None:
        self.entries: deque[tuple[int, int]] = deque()

    def add(self, offset: int, first_open_offset: int) -> None:
        entries = self.entries
        if len(entries) >= _MAX_UNCOMMITTED_MARKERS:  # The last stands for both, which only holds readers back longer.
            _, first_open_offset = entries.pop()
        entries.append((offset, first_open_offset))

    def drop_before(self, high_watermark: int) -> None:
        entries = self.entries
        while entries and entries[0][0] < high_watermark:
            entries.popleft()
