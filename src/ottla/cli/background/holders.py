"""Finds a process by a file that it keeps locked. The kernel names the holder, so a pid is never a stale one."""

import fcntl
import os
import signal
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from ottla.errors import OttlaError

STOP_TIMEOUT_S = 120


def hold(path: Path) -> BinaryIO | None:
    """Until this process exits, or closes any descriptor of the file. None if another holds it.

    It is a POSIX lock, not an `flock`, because only then does the kernel tell others who holds it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.open("ab", buffering=0)
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        lock.close()
        return None
    return lock


def holder_of(path: Path) -> int | None:
    """The holder itself must not ask, or it loses the lock."""
    try:
        lock = path.open("rb")
    except FileNotFoundError:
        return None
    with lock:
        if sys.platform == "linux":
            query = struct.pack("hhqqi0q", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
            kind, _, _, _, pid = struct.unpack("hhqqi0q", fcntl.fcntl(lock, fcntl.F_GETLK, query))
        else:
            query = struct.pack("qqihh", 0, 0, 0, fcntl.F_WRLCK, os.SEEK_SET)
            _, _, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(lock, fcntl.F_GETLK, query))
    if kind == fcntl.F_UNLCK:
        return None
    if pid <= 0:
        raise OttlaError(f"the process that holds {path} runs in another container. Give the command there.")
    return int(pid)


def signal_holder(path: Path, pid: int, number: int) -> None:
    """Does nothing unless that process still holds the file."""
    try:
        if holder_of(path) == pid:
            os.kill(pid, number)
            os.kill(pid, signal.SIGCONT)  # After Ctrl-Z it would not hear.
    except ProcessLookupError:
        pass
    except PermissionError:
        raise OttlaError(f"process {pid}, which holds {path}, is another user's. Give the command as them.") from None


def wait_for(is_done: Callable[[], bool], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
