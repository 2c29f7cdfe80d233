"""The real disk, with switches that make its segments full, slow to flush, failing or cold."""

import errno
import os
import threading
import weakref

from ottla.host.disk import SystemDisk, SystemFile


class SwitchedDisk(SystemDisk):
    def __init__(self):
        self.is_full = False
        self.fails_to_sync = False
        self.may_sync = threading.Event()
        self.may_sync.set()
        self.syncs_begun = 0
        self.is_cold = False
        self.stays_cold = False
        self.reading_threads = []
        self.open_segments = weakref.WeakSet()
        self.most_open = 0

    def open(self, path, *, create=False):
        file = super().open(path, create=create)
        return _Segment(self, os.dup(file.descriptor)) if path.endswith(".log") else file


class _Segment(SystemFile):
    def __init__(self, disk, descriptor):
        super().__init__(descriptor)
        self._disk = disk
        disk.open_segments.add(self)
        disk.most_open = max(disk.most_open, len(disk.open_segments))

    def write(self, data, position):
        if self._disk.is_full:
            super().write(data[: len(data) // 2], position)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        super().write(data, position)

    def sync(self):
        self._disk.syncs_begun += 1
        assert self._disk.may_sync.wait(30)
        if self._disk.fails_to_sync:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        super().sync()

    def read_cached(self, position, size):
        return None if self._disk.is_cold else super().read(position, size)

    def read(self, position, size):
        self._disk.reading_threads.append(threading.current_thread().name)
        self._disk.is_cold &= self._disk.stays_cold
        return super().read(position, size)
