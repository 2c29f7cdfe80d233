"""Cuts a connection's bytes into length-prefixed frames, without copying them. Compiled with frames.pxd."""

from typing import Protocol

from ottla.protocol.primitives import MalformedMessage

_SMALL_BYTES = 4096
OWN_BYTES = _SMALL_BYTES  # What a buffer has without asking its ration.
# One read takes at most this much, unless it is finishing a larger frame. That bounds both the time for which one
# connection holds the loop and the unfinished frame that has to be moved to the front afterwards.
_READ_BYTES = 256 * 1024
_KEPT_BYTES = 2 << 20  # A larger buffer is dropped as soon as it is empty.


class Ration(Protocol):
    def grant(self, size: int, wished: int, is_full: bool) -> int:
        """The size that a buffer may grow to. One that is full must be given something."""

    def release(self) -> None:
        """The buffer is small again."""


class FrameBuffer:
    """The buffer grows with the bytes that arrive, never with what a length prefix claims.

    A frame is a view that is good until the next call of `space`. Copy what must live longer.
    """

    def __init__(self, max_frame_bytes: int, ration: Ration | None = None) -> None:
        self._max_frame_bytes, self._ration = max_frame_bytes, ration
        self.received_bytes = 0
        self._replace(_SMALL_BYTES)
        self._start = self._end = 0
        self.wanted = 0  # The size of the unfinished first frame, with its prefix, if that is known.
        self._was_filled = False

    def _replace(self, size: int) -> None:
        self._bytes = bytearray(size)
        self._view = memoryview(self._bytes)

    def allow(self, max_frame_bytes: int) -> None:
        self._max_frame_bytes = max_frame_bytes

    def __len__(self) -> int:
        return self._end - self._start

    def space(self) -> memoryview:
        """Where the next bytes go."""
        if self._start == self._end and len(self._bytes) > _KEPT_BYTES:
            self.shrink()
        view, size, held = self._view, len(self._bytes), self._end - self._start
        useful = max(self.wanted, held + _READ_BYTES if held >= self.wanted else _READ_BYTES)
        if (self._was_filled or held == size) and size < useful:
            wished = min(4 * size, useful)
            if self._ration is not None:
                wished = self._ration.grant(size, wished, held == size)
            if wished > size:
                self._replace(wished)
        if held and (self._start or self._view is not view):
            self._view[:held] = view[self._start : self._end]
        self._start, self._end, self._was_filled = 0, held, False
        return self._view[held:useful]

    def filled(self, count: int) -> None:
        assert 0 <= count <= len(self._bytes) - self._end
        self._end += count
        self.received_bytes += count
        self._was_filled = self._end == len(self._bytes)

    def peek(self) -> memoryview | None:
        """The first frame, without its prefix, if all of it is here."""
        start = self._start + 4
        if start > self._end:
            return None
        size = 0
        for at in range(self._start, start):
            size = size << 8 | self._bytes[at]
        if not 0 < size <= self._max_frame_bytes:
            raise MalformedMessage(f"a frame claims {size} bytes, and the limit is {self._max_frame_bytes}")
        if start + size > self._end:
            self.wanted = size + 4
            return None
        return self._view[start : start + size]

    def beginning(self) -> memoryview:
        """What has arrived of the first frame."""
        return self._view[self._start + 4 : self._end]

    def consume(self, frame: memoryview) -> None:
        self._start += len(frame) + 4
        self.wanted = 0

    def shrink(self) -> None:
        """For a connection that has gone quiet, or when memory is short."""
        if self._end - self._start < _SMALL_BYTES < len(self._bytes):
            held = self._view[self._start : self._end]
            self._replace(_SMALL_BYTES)
            self._view[: len(held)] = held
            self._start, self._end, self._was_filled = 0, len(held), False
            if self._ration is not None:
                self._ration.release()

    def close(self) -> None:
        """Lets go of its bytes and its ration."""
        self._start, self._ration = self._end, None
        self.shrink()
