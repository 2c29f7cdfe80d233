"""An open file's text by offset, whether it is plain or gzip."""

import gzip
import logging
import os
import re
import zlib

logger = logging.getLogger("ottla.ingest")

_GZIP_MAGIC = b"\x1f\x8b"
_STEP_BYTES = 1 << 18
_FOREIGN = {
    "UTF-16 or UTF-32": rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "lz4": rb'\x04"M\x18',
    "xz": rb"\xfd7zXZ\0",
    "zip": rb"PK\x03\x04",
    "zstd": rb"\(\xb5/\xfd",
}


def foreign_format(start: bytes) -> str | None:
    """What a file is that starts so, if cutting it at line ends would give nonsense."""
    return next((name for name, magic in _FOREIGN.items() if re.match(magic, start)), None)


class Contents:
    def __init__(self, path: str) -> None:
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._unzipped: gzip.GzipFile | None = None
        self._window, self._window_offset = b"", 0  # Gzip reads only forwards, and callers step back a little.
        self.flaw: str | None = None  # Why the last read of a gzip file ended early.

    def close(self) -> None:
        self._file.close()

    def status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    @property
    def is_gzip(self) -> bool:
        return os.pread(self._file.fileno(), 2, 0) == _GZIP_MAGIC

    def read(self, offset: int, size: int) -> bytes:
        """Less than `size` only at the end."""
        if not self.is_gzip:
            return os.pread(self._file.fileno(), size, offset)
        if self._unzipped is None or self.flaw or offset < self._window_offset:
            self._file.seek(0)
            self._unzipped, self._window, self._window_offset = gzip.GzipFile(fileobj=self._file), b"", 0
            self.flaw = None
        parts, start, end = [self._window], self._window_offset, self._window_offset + len(self._window)
        try:
            while end < offset + size and (part := self._unzipped.read1(_STEP_BYTES)):
                if end <= offset:
                    parts, start = [], end
                parts.append(part)
                end += len(part)
        except EOFError:
            self.flaw = "its gzip data is cut short"
        except (gzip.BadGzipFile, zlib.error) as error:
            self.flaw = f"its gzip data is damaged ({error})"
        self._window, self._window_offset = b"".join(parts)[offset - start :], min(offset, end)
        return self._window[:size]


class Opener:
    """Remembers which files cannot be opened, and warns of each once."""

    def __init__(self) -> None:
        self.unreadable: set[str] = set()

    def open(self, path: str) -> Contents | None:
        try:
            contents = Contents(path)
        except FileNotFoundError:
            return None
        except OSError as error:
            if path not in self.unreadable:
                self.unreadable.add(path)
                logger.warning("cannot open %s: %s. It is read once that is mended.", path, error.strerror)
            return None
        self.unreadable.discard(path)
        return contents
