"""Real files that are never flushed. A test's machine does not lose power, so nothing need wait for the device."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable

from ottla.host.disk import SystemDisk, SystemFile
from ottla.host.workers import Arguments, T

_IN_MEMORY = "/dev/shm"
_ROOMY_BYTES = 2 << 30  # A container's has 64 MB.


def new_folder() -> tempfile.TemporaryDirectory[str]:
    """In memory, unless the user has chosen a place: on a disk, deleting the files can take longer than the test."""
    is_chosen = "TMPDIR" in os.environ or tempfile.gettempdir() != "/tmp"
    is_roomy = os.access(_IN_MEMORY, os.W_OK) and shutil.disk_usage(_IN_MEMORY).free >= _ROOMY_BYTES
    return tempfile.TemporaryDirectory(prefix="ottla-test-", dir=_IN_MEMORY if is_roomy and not is_chosen else None)


class _UnflushedFile(SystemFile):
    __slots__ = ()

    def sync(self) -> None:
        pass


class UnflushedDisk(SystemDisk):
    def open(self, path: str, *, create: bool = False) -> SystemFile:
        return _UnflushedFile(os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o666))

    def sync_folder(self, path: str) -> None:
        pass


class InlineWorkers:
    """With no flushes, the work is shorter than a thread's wait for the GIL beside a busy test."""

    async def run(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        await asyncio.sleep(0)
        return work(*arguments)

    def close(self) -> None:
        pass
