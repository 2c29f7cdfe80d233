"""The one lock under which the database is written, and its holder's name.

SQLite's own locks do not suffice: up to 3.51.2 it can lose a commit when one process resets the WAL while another
checkpoints. Checkpoints run at the end of a commit, and so under this lock too.
"""

import asyncio
import contextlib
import fcntl
import os
import struct
import time
from collections.abc import AsyncIterator

from ottla.metadata.store import StoreUnavailable

WAIT_S = 2.0
_RETRY_S = 0.001
_HOLDER = struct.Struct("qd")  # Process id, or 0; and since when, on the monotonic clock that all processes share.


def lock_folder(database_path: str) -> str:
    """Closing any descriptor of the database drops SQLite's locks on it, so ours are on other files."""
    return f"{database_path}.locks"


def try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def read_if_locked(path: str, size_bytes: int) -> bytes | None:
    """The start of a file that somebody holds exclusively."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        return None if try_lock(descriptor, fcntl.LOCK_SH) else os.pread(descriptor, size_bytes, 0)
    finally:
        os.close(descriptor)


def unlock_and_close(descriptor: int) -> None:
    """Closing alone would leave the lock with a child that is between fork and exec."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


@contextlib.asynccontextmanager
async def write_lock(database_path: str) -> AsyncIterator[None]:
    """It is taken on the loop: a wait occupies no worker, and the holder's name follows the lock at once."""
    descriptor = os.open(_lock_path(database_path), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        started = time.monotonic()
        while not try_lock(descriptor, fcntl.LOCK_EX):
            waited_s = time.monotonic() - started
            if waited_s > WAIT_S:
                holder = write_lock_holder(database_path)
                raise StoreUnavailable(
                    f"cannot write to the metadata store {database_path}: "
                    f"{f'process {holder[0]}' if holder else 'another process'} holds its lock. "
                    "If that process is paused, resume it or kill it."
                )
            await asyncio.sleep(max(_RETRY_S, waited_s / 100))
        os.pwrite(descriptor, _HOLDER.pack(os.getpid(), time.monotonic()), 0)
        try:
            yield
        finally:
            os.pwrite(descriptor, _HOLDER.pack(0, 0), 0)
    finally:
        unlock_and_close(descriptor)


def write_lock_holder(path: str) -> tuple[int, float] | None:
    """The process that is writing to the database at `path`, and for how many seconds it has held the lock."""
    content = read_if_locked(_lock_path(path), _HOLDER.size)
    if content is None or len(content) < _HOLDER.size:
        return None
    pid, since = _HOLDER.unpack(content)
    return (pid, time.monotonic() - since) if pid else None


def _lock_path(database_path: str) -> str:
    return f"{lock_folder(database_path)}/write"
