"""Files and folders. Paths are strings, and failures are OSErrors."""

import contextlib
import errno
import os
import sys
from typing import Protocol

if sys.platform != "win32":
    import fcntl


class File(Protocol):
    """An open file. It closes when the last reference goes, so a reply or a worker that holds it keeps it open."""

    def size(self) -> int: ...

    def read(self, position: int, size: int) -> bytes:
        """Shorter than `size` only at the end of the file."""

    def read_cached(self, position: int, size: int) -> bytes | bytearray | None:
        """Like `read`, but None rather than wait for the device."""

    def write(self, data: bytes | bytearray | memoryview, position: int) -> None:
        """Writes all of `data`, or raises having written any part of it."""

    def truncate(self, size: int) -> None: ...

    def sync(self) -> None:
        """Returns once the content would survive a power cut. The file's name needs `Disk.sync_folder`."""


class FileRegion:
    """A stretch of a file that stands in for its bytes."""

    __slots__ = ("file", "position", "size")

    def __init__(self, file: File, position: int, size: int) -> None:
        self.file = file
        self.position = position
        self.size = size

    def __len__(self) -> int:
        return self.size


class Lock(Protocol):
    def release(self) -> None: ...


class Disk(Protocol):
    def open(self, path: str, *, create: bool = False) -> File: ...

    def file_size(self, path: str) -> int: ...

    def space(self, path: str) -> tuple[int, int]:
        """The total and the usable bytes of the volume that holds a folder."""

    def list_folder(self, path: str) -> list[str]:
        """The names in a folder, sorted."""

    def is_folder(self, path: str) -> bool: ...

    def make_folder(self, path: str) -> None:
        """Makes parents as needed. A folder that exists is no error."""

    def sync_folder(self, path: str) -> None: ...

    def rename(self, path: str, new_path: str) -> None: ...

    def remove(self, path: str) -> None:
        """A file that is not there is no error."""

    def remove_tree(self, path: str) -> None: ...

    def try_lock(self, path: str) -> Lock | None:
        """None if another holds it, in this process or any. It ends with its process."""


def _sync(descriptor: int, *, data_only: bool) -> None:
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # There, fsync stops at the drive's cache.
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
            os.fsync(descriptor)  # The file system has nothing better.
    elif data_only:
        os.fdatasync(descriptor)
    else:
        os.fsync(descriptor)


class SystemFile:
    __slots__ = ("_read_flags", "descriptor")

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._read_flags: int = getattr(os, "RWF_NOWAIT", 0)

    def __del__(self) -> None:
        os.close(self.descriptor)

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def read(self, position: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, position)

    def read_cached(self, position: int, size: int) -> bytes | bytearray | None:
        if self._read_flags:
            data = bytearray(size)
            try:
                count = os.preadv(self.descriptor, [data], position, self._read_flags)
            except BlockingIOError:
                return None
            except OSError as error:
                if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS):
                    raise
                self._read_flags = 0  # The file system cannot tell (tmpfs): take everything as cached.
            else:
                if count == size:
                    return data
                return data[:count] if position + count >= self.size() else None
        return os.pread(self.descriptor, size, position)

    def write(self, data: bytes | bytearray | memoryview, position: int) -> None:
        written = os.pwrite(self.descriptor, data, position)
        while written < len(data):
            written += os.pwrite(self.descriptor, memoryview(data)[written:], position + written)

    def truncate(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)

    def sync(self) -> None:
        _sync(self.descriptor, data_only=True)


class _FileLock:
    def __init__(self, file: SystemFile) -> None:
        self._file: SystemFile | None = file

    def release(self) -> None:
        self._file = None


class SystemDisk:
    def open(self, path: str, *, create: bool = False) -> SystemFile:
        return SystemFile(os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o666))

    def file_size(self, path: str) -> int:
        return os.stat(path).st_size

    def space(self, path: str) -> tuple[int, int]:
        volume = os.statvfs(path)
        return volume.f_blocks * volume.f_frsize, volume.f_bavail * volume.f_frsize

    def list_folder(self, path: str) -> list[str]:
        return sorted(os.listdir(path))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def sync_folder(self, path: str) -> None:
        folder = SystemFile(os.open(path, os.O_RDONLY))
        try:
            _sync(folder.descriptor, data_only=False)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some file systems, such as a VM's shared folders, cannot flush names.
                raise

    def rename(self, path: str, new_path: str) -> None:
        os.replace(path, new_path)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)

    def remove_tree(self, path: str) -> None:
        import shutil

        shutil.rmtree(path)

    def try_lock(self, path: str) -> Lock | None:
        file = self.open(path, create=True)
        try:
            fcntl.flock(file.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # lockf would not exclude within a process.
        except BlockingIOError:
            return None
        return _FileLock(file)
