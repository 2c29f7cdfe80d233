"""What a connection has yet to send: bytes, joined into few writes, and stretches of files, sent without a copy.

Compiled with outbox.pxd.
"""

import asyncio
import sys
from collections import deque

from ottla.host import FileRegion, Network
from ottla.host.network import keep_queue_short

_FLUSH_BYTES = 64 * 1024
_PIECE_BYTES = 64 * 1024
# A transport holds on to what it has for a turn after its end, so of a larger part it gets copies, a slice at a time.
_WRITE_BYTES = 1200 * 1024
_SLICE_BYTES = 256 * 1024


class Outbox:
    """The owner passes on the transport's pause_writing and resume_writing, and adds nothing new while `is_full`."""

    def __init__(self, transport: asyncio.Transport, network: Network) -> None:
        # Be told as soon as one byte is left over. While not paused, the buffer is empty and sendfile may pass it.
        transport.set_write_buffer_limits(0, 0)
        self._transport = transport
        self._network = None if transport.get_extra_info("ssl_object") else network  # sendfile does not encrypt.
        self._gathered: list[bytes] = []
        self._gathered_bytes = 0
        self._queue: deque[bytes | memoryview | FileRegion] = deque()  # Goes before what is gathered.
        self.is_full = False
        self.sent_bytes = 0  # All that the transport and sendfile have been given.
        self._last_bytes = 0
        self._has_sent_files = False

    @property
    def is_empty(self) -> bool:
        return not (self.is_full or self._queue or self._gathered)

    @property
    def has_backlog(self) -> bool:
        return bool(self._queue)

    def held_bytes(self) -> int:
        """The memory that waits for the client to read. A view keeps all of its buffer, which can be half unused."""
        parts = [part.obj if isinstance(part, memoryview) else part for part in self._queue]
        sizes = [sys.getsizeof(part) for part in parts if not isinstance(part, FileRegion)]
        return self._last_bytes + self._gathered_bytes + sum(sizes)

    def close(self) -> None:
        """Lets go of what is unsent, and of its files."""
        self._queue.clear()
        self._take_gathered()

    def add(self, parts: list[bytes | FileRegion]) -> None:
        """They must not change afterwards: the transport does not copy them."""
        for part in parts:
            if len(part) >= _FLUSH_BYTES or isinstance(part, FileRegion):
                self._queue += (self._take_gathered(), part)
            else:
                self._gathered.append(part)
                self._gathered_bytes += len(part)
        if self._queue or self._gathered_bytes >= _FLUSH_BYTES:
            self.flush()

    def flush(self) -> None:
        transport, queue = self._transport, self._queue
        while not (self.is_full or transport.is_closing()):
            if not queue:
                if self._gathered:
                    self._write(self._take_gathered())
                return
            part = queue.popleft()
            if isinstance(part, FileRegion):
                self._send_region(part)
            elif len(part) > _WRITE_BYTES or isinstance(part, memoryview):
                if len(part) > _SLICE_BYTES:
                    queue.appendleft(memoryview(part)[_SLICE_BYTES:])
                self._write(bytes(memoryview(part)[:_SLICE_BYTES]))
            else:
                self._write(part)
        self.is_full = True  # A closing transport takes nothing more, and never resumes.

    def _write(self, data: bytes) -> None:
        self._last_bytes = len(data)
        self.sent_bytes += self._last_bytes
        self._transport.write(data)

    def _take_gathered(self) -> bytes:
        data = b"".join(self._gathered)
        self._gathered.clear()
        self._gathered_bytes = 0
        return data

    def _send_region(self, region: FileRegion) -> None:
        network = self._network
        if network is not None and not self._has_sent_files:
            self._has_sent_files = True
            keep_queue_short(self._transport)
        sent = 0 if network is None else network.send_file(self._transport, region.file, region.position, region.size)
        self.sent_bytes += sent
        piece = b""
        if not sent:
            # If the socket is full, handing the transport one piece makes it tell us when there is room again.
            piece = region.file.read(region.position, min(region.size, _PIECE_BYTES))
            if not piece:
                raise OSError("a file was cut short while it was being sent")
            sent = len(piece)
        if sent < region.size:
            self._queue.appendleft(FileRegion(region.file, region.position + sent, region.size - sent))
        if piece:
            self._write(piece)
