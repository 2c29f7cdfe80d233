"""Real files that are never flushed. A test's machine does not lose power, so nothing need wait for the device."""

import asyncio
import os
from collections.abc import Callable

from ottla.host.disk import SystemDisk, SystemFile
from ottla.host.workers import Arguments, T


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
