"""What each of a segment's indexes is made of: fixed-width entries in rising order, in a file and then in memory."""

import bisect
import functools
import struct
from collections.abc import Callable, Iterator

from fastcrc import crc32

from ottla.storage.errors import DamagedLog
from ottla.storage.files import LogFiles, NotReady

# Entries gather in memory, and go to the file in one write when there are this many bytes of them.
MAX_TAIL_BYTES = 4096
_READ_ENTRIES = 128

Entry = tuple[int, ...]
_Read = Callable[[int, int], bytes | bytearray]  # By position and size.


class Entries:
    """Searches name the field that they go by, which must be one that rises."""

    def __init__(self, files: LogFiles, path: str, layout: struct.Struct, stored_bytes: int, crc: int) -> None:
        self._files = files
        self._layout = layout
        self.path = path
        self.stored_bytes = stored_bytes
        self.crc = crc
        self.tail = bytearray()
        # The block last searched, with its position: a reader that is catching up asks for it again and again.
        self._recent: tuple[int, bytes | bytearray] | None = None

    def __bool__(self) -> bool:
        return bool(self.stored_bytes or self.tail)

    def store(self) -> None:
        if self.tail:
            self._files.get(self.path, create=True).write(bytes(self.tail), self.stored_bytes)
            self.crc = crc32.iscsi(self.tail, self.crc)
            self.stored_bytes += len(self.tail)
            self.tail.clear()

    def floor(self, field: int, limit: int) -> Entry | None:
        """The last entry in which the field is at most `limit`."""
        if not (self.stored_bytes or self.tail):
            return None
        _, block = self._block_around(field, limit)
        size = self._bytes_through(block, field, limit)
        return self._layout.unpack_from(block, size - self._layout.size) if size else None

    def after(self, field: int, limit: int) -> Iterator[Entry]:
        """The entries in which the field is above `limit`."""
        position, block = self._block_around(field, limit)
        position += self._bytes_through(block, field, limit)
        while position < self.stored_bytes:
            size = min(_READ_ENTRIES * self._layout.size, self.stored_bytes - position)
            yield from self._layout.iter_unpack(self._read(position, size))
            position += size
        yield from self._layout.iter_unpack(self.tail[position - self.stored_bytes :])

    def _block_around(self, field: int, limit: int) -> tuple[int, bytes | bytearray]:
        """A few entries that include the last at or below `limit`, or else the very first, and their position."""
        if not self.stored_bytes or (self.tail and self._layout.unpack_from(self.tail)[field] <= limit):
            return self.stored_bytes, self.tail
        width, unpack = self._layout.size, self._layout.unpack_from
        if (recent := self._recent) and unpack(recent[1])[field] <= limit < unpack(recent[1], -width)[field]:
            return recent
        file = self._files.get(self.path)
        search = functools.partial(self._search, self.stored_bytes // width, field, limit)
        try:
            self._recent = search(functools.partial(self._files.read, file))
        except NotReady:
            # The same search in a worker brings in just the pages that it needs, with one trip for them all.
            raise self._files.not_ready_until(file, lambda cold: search(cold.read)) from None
        return self._recent

    def _search(self, count: int, field: int, limit: int, read: _Read) -> tuple[int, bytes | bytearray]:
        width, low, high = self._layout.size, 0, count
        while (high - low) * width > MAX_TAIL_BYTES:
            middle = (low + high) // 2
            entry = self._whole(read(middle * width, width), width)
            low, high = (middle, high) if self._layout.unpack(entry)[field] <= limit else (low, middle)
        size = (high - low) * width
        return low * width, self._whole(read(low * width, size), size)

    def _bytes_through(self, block: bytes | bytearray, field: int, limit: int) -> int:
        unpack, width = self._layout.unpack_from, self._layout.size
        return width * bisect.bisect_right(range(0, len(block), width), limit, key=lambda at: unpack(block, at)[field])

    def _read(self, position: int, size: int) -> bytes | bytearray:
        return self._whole(self._files.read(self._files.get(self.path), position, size), size)

    def _whole(self, data: bytes | bytearray, size: int) -> bytes | bytearray:
        if len(data) < size:
            raise DamagedLog(f"{self.path} has been cut short while in use")
        return data

    def prefix(self, field: int, limit: int) -> tuple[bytes, Entry | None]:
        """The stored entries in which this field is below `limit`, and the last of them. Blocks."""
        stored = self._load()
        size = self._bytes_through(stored, field, limit - 1)
        return stored[:size], self._layout.unpack_from(stored, size - self._layout.size) if size else None

    def matches_file(self) -> bool:
        """Blocks."""
        if not self.stored_bytes:
            return not self.crc
        try:
            stored = self._load()
        except FileNotFoundError:
            return False
        return len(stored) == self.stored_bytes and crc32.iscsi(stored) == self.crc

    def _load(self) -> bytes:
        return self._files.host.disk.open(self.path).read(0, self.stored_bytes) if self.stored_bytes else b""

    def trim_file(self, *, create: bool) -> None:
        """Leaves nothing in the file beyond what has been stored."""
        disk = self._files.host.disk
        try:
            if disk.file_size(self.path) == self.stored_bytes:
                return
        except FileNotFoundError:
            if not create:
                return
        file = disk.open(self.path, create=create)
        if file.size() != self.stored_bytes:
            file.truncate(self.stored_bytes)
