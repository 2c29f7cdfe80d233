"""File access for all the logs of one broker: a bounded set of open files, and reads that never block the loop."""

import contextlib
import functools
import os.path
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from fastcrc import crc32

from ottla.host import Disk, File, Host
from ottla.storage.errors import DamagedLog, disk_failure

T = TypeVar("T")

_CRC_LINE = b"\n%08x\n"
_WARM_CHUNK_BYTES = 1 << 20
_SMALL_FILE_BYTES = 4096  # Reading this much costs less than asking for the size.


class NotReady(Exception):
    """A read would have waited for the device. Await `prepare()`, then try again."""

    def __init__(self, prepare: Callable[[], Awaitable[object]]) -> None:
        self.prepare = prepare


class LogFiles:
    def __init__(self, host: Host, max_open: int = 400) -> None:
        self.host = host
        self.may_block = False
        self._max_open = max_open
        self._open: OrderedDict[str, File] = OrderedDict()
        # `get` for a file that is open, at a fraction of the cost. It does not put off the file's turn to be closed.
        self.peek: Callable[[str], File | None] = self._open.get
        self._stand_ins: dict[str, File] = {}

    def get(self, path: str, *, create: bool = False) -> File:
        file = self._open.get(path)
        if file is None:
            if len(self._open) >= self._max_open:
                self._open.popitem(last=False)
            file = self._open[path] = self._stand_ins.get(path) or self.host.disk.open(path, create=create)
        else:
            self._open.move_to_end(path)
        return file

    @contextlib.contextmanager
    def standing_in(self, files: dict[str, File]) -> Iterator[None]:
        """Serves these files under the paths to which a worker is renaming them."""
        self._stand_ins.update(files)
        try:
            yield
        finally:
            for path in files:
                del self._stand_ins[path]

    def forget(self, path: str) -> None:
        self._open.pop(path, None)

    def forget_folder(self, folder: str) -> None:
        """A file that stayed open here would be taken for the next of its name."""
        for path in [path for path in self._open if path.startswith(folder + "/")]:
            del self._open[path]

    def read(self, file: File, position: int, size: int, read_ahead: int = 0) -> bytes | bytearray:
        """Raises NotReady if the bytes are not in the page cache; preparing then brings in `read_ahead` as well."""
        if self.may_block:
            return file.read(position, size)
        data = file.read_cached(position, size)
        if data is None:
            raise self.not_ready(file, position, max(size, read_ahead))
        return data

    def not_ready(self, file: File, position: int, size: int) -> NotReady:
        return self.not_ready_until(file, lambda cold: _warm(cold, position, size))

    def not_ready_until(self, file: File, warm: Callable[[File], object]) -> NotReady:
        """The worker opens the file anew: a fetch may meet thousands of cold ones, and cannot hold them all open."""
        run = self.host.workers.run
        for path in reversed(self._open):
            if self._open[path] is file:
                return NotReady(functools.partial(run, _warm_anew, self.host.disk, path, warm))
        return NotReady(functools.partial(run, warm, file))

    @contextlib.contextmanager
    def blocking(self) -> Iterator[None]:
        """Lets reads wait for the device. Never await inside it."""
        before, self.may_block = self.may_block, True
        try:
            yield
        finally:
            self.may_block = before

    async def when_ready(self, attempt: Callable[[], T]) -> T:
        """Calls `attempt`, which must change nothing, until its reads are served from memory."""
        for _ in range(32):
            try:
                return attempt()
            except NotReady as cold:
                await cold.prepare()
        with self.blocking():  # Memory is so short that pages leave as fast as they come.
            return attempt()


def _warm_anew(disk: Disk, path: str, warm: Callable[[File], object]) -> None:
    with contextlib.suppress(FileNotFoundError, DamagedLog):  # Deleted or replaced meanwhile. The next read will tell.
        warm(disk.open(path))


def _warm(file: File, position: int, size: int) -> None:
    for start in range(position, position + size, _WARM_CHUNK_BYTES):
        file.read(start, min(_WARM_CHUNK_BYTES, position + size - start))


def read_file(disk: Disk, path: str) -> bytes | None:
    """The whole of a small file, or None if there is none."""
    try:
        file = disk.open(path)
    except FileNotFoundError:
        return None
    content = file.read(0, _SMALL_FILE_BYTES)
    return content if len(content) < _SMALL_FILE_BYTES else file.read(0, file.size())


def write_file(disk: Disk, path: str, content: bytes) -> File:
    file = disk.open(path, create=True)
    if file.size():  # After a truncation, even of nothing, ext4 writes the file to the device as it is closed.
        file.truncate(0)
    file.write(content, 0)
    return file


def seal(content: bytes) -> bytes:
    """Adds a line with the content's CRC-32C."""
    return content + _CRC_LINE % crc32.iscsi(content)


def unseal(sealed: bytes) -> bytes | None:
    content = sealed[:-10]
    return content if sealed[-10:] == _CRC_LINE % crc32.iscsi(content) else None


def replace_file(disk: Disk, path: str, content: bytes) -> None:
    """Durably, and so that a crash leaves either the old content or the new."""
    draft_file(disk, path, content)
    publish_draft(disk, path)


def draft_file(disk: Disk, path: str, content: bytes) -> None:
    """The half of `replace_file` that needs space, and changes nothing yet."""
    sync_file(write_file(disk, path + ".tmp", content), path)


def publish_draft(disk: Disk, path: str) -> None:
    disk.rename(path + ".tmp", path)
    sync_folder(disk, os.path.dirname(path))


def sync_file(file: File, path: str) -> None:
    try:
        file.sync()
    except OSError as error:
        raise disk_failure(f"flush {path}", error) from error


def sync_folder(disk: Disk, path: str) -> None:
    try:
        disk.sync_folder(path)
    except OSError as error:
        if error.filename is not None:  # It could not be opened (no descriptor left, say), so nothing was tried.
            raise
        raise disk_failure(f"flush {path}", error) from error
