"""A log file of bounded size, which several processes may share."""

import contextlib
import logging
from pathlib import Path

MAX_FILE_BYTES = 10 << 20


def append_bounded(path: Path, data: bytes, max_bytes: int = MAX_FILE_BYTES) -> None:
    """A full file becomes NAME.1, in place of the one before."""
    with path.open("ab") as file:
        file.write(data)
        is_full = file.tell() >= max_bytes
    if is_full:
        path.replace(f"{path}.1")


class BoundedFileHandler(logging.Handler):
    """A line that cannot be written is dropped, since a full disk must not stop the broker."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        append_bounded(path, b"")  # A file that can never be written is an error now.

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):
            append_bounded(self._path, f"{self.format(record)}\n".encode(errors="replace"))
