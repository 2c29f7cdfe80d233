"""Checks one of Apache Kafka's `.index` files against its segment. Kafka has no CRC for it, and believes it."""

import struct
from collections.abc import Iterator
from pathlib import Path

_ENTRY = struct.Struct(">ii")  # An offset, less the segment's base; where to start looking for it.


class IndexCheck:
    """Tell it of each batch in turn."""

    def __init__(self, segment: Path, base_offset: int) -> None:
        self.path = segment.with_suffix(".index")
        self.fault: str | None = None
        self._base_offset = base_offset
        self._entries = _entries(self.path)
        self._entry = next(self._entries, None)

    def note(self, position: int, size_bytes: int, first_offset: int) -> None:
        """Entries past the last batch are never reached. A crash leaves such, and Kafka drops them."""
        while self._entry is not None and self._entry[1] < position + size_bytes:
            offset, target = self._base_offset + self._entry[0], self._entry[1]
            if target != position or offset < first_offset:
                self.fault = self.fault or f"it sends readers of offset {offset} to byte {target}, which is wrong"
            self._entry = next(self._entries, None)


def _entries(path: Path) -> Iterator[tuple[int, int]]:
    """Up to the zeros with which Kafka sets room aside."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return
    for entry in _ENTRY.iter_unpack(memoryview(data)[: len(data) - len(data) % _ENTRY.size]):
        if entry == (0, 0):
            return
        yield entry
