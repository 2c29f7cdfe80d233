"""Where records are written: exactly as they are for a pipe or a file, and made harmless for a terminal."""

import contextlib
import errno
import json
import os
import select
import sys
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

from ottla.cli.exits import Failure
from ottla.cli.output import visible

_BUFFER_BYTES = 1 << 16
_ATOMIC_BYTES = getattr(select, "PIPE_BUF", 512)  # A pipe takes a write of this size whole or not at all.


class Outlet:
    def __init__(self, stream: BinaryIO, encoding: str = "utf-8") -> None:
        self._stream = stream
        self._encoding = encoding
        self._buffer = bytearray()
        self.is_untouched = True
        self.stops_mid_line = False  # Whether a flush that is cut off must not leave a pipe at the end of a line.
        self.is_terminal = stream.isatty()
        self.is_file = not self.is_terminal and stream.seekable()  # What reads a pipe may be using the terminal too.

    def text(self, data: bytes) -> bytes:
        """For whatever a record holds. The separators around it are the user's, and stay."""
        if not self.is_terminal:
            return data
        return visible(data.decode(errors="backslashreplace")).encode(self._encoding, "backslashreplace")

    def json(self, data: bytes) -> bytes:
        """The same for JSON, which stays JSON."""
        if not self.is_terminal:
            return data
        shown = "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in data.decode())
        return shown.encode(self._encoding, "backslashreplace")

    def write(self, data: bytes) -> None:
        self._buffer += data
        if len(self._buffer) >= _BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        """What an interrupted flush had in hand is dropped, and never written twice."""
        rest, self._buffer = memoryview(self._buffer), bytearray()
        while rest:
            self.is_untouched = False
            piece = _up_to_mid_line(rest) if self.stops_mid_line and not self.is_file else rest
            rest = rest[self._stream.write(piece) :]  # Unbuffered, it may take only a part.
            self._stream.flush()

    def check_reader(self) -> None:
        """Raises as a write would if the pipe has been closed, so that a quiet topic does not hold up `| head`."""
        if hasattr(select, "poll"):
            watch = select.poll()
            with contextlib.suppress(OSError):
                watch.register(self._stream, 0)
            if any(events & (select.POLLERR | select.POLLHUP) for _, events in watch.poll(0)):
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


def _up_to_mid_line(data: memoryview) -> memoryview:
    """As much as a pipe takes at once, with no line end on either side of the cut."""
    size = _ATOMIC_BYTES
    while 1 < size < len(data) and ord("\n") in data[size - 1 : size + 1]:
        size -= 1
    return data[:size]


def standard_outlet() -> Outlet:
    if sys.stdout is None:
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
    return Outlet(sys.stdout.buffer, sys.stdout.encoding)


@contextlib.contextmanager
def file_outlet(name: str) -> Iterator[Outlet]:
    """A file gets its name only once it is whole and on disk, so half an export never passes for one."""
    try:
        if os.path.exists(name) and not os.path.isfile(name):
            with open(name, "wb") as device:
                yield Outlet(device)
            return
        folder, base = os.path.split(final := os.path.realpath(name))
        with tempfile.TemporaryDirectory(".partial", f"{base[:100]}.", folder) as scratch:
            with open(draft := os.path.join(scratch, base), "wb") as file:
                yield Outlet(file)
                os.fsync(file.fileno())
            if os.path.exists(final):
                os.chmod(draft, os.stat(final).st_mode)
            os.replace(draft, final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Failure(f"cannot write {name}: {error.strerror}. Check the path, and the room there.") from error
