"""How other commands find a folder's supervisor, see what it is doing, and ask it for more: the files in `run/`."""

import fcntl
import os
import struct
import sys
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar

import msgspec

from ottla.cli.cluster.folder import ClusterError, ClusterFolder
from ottla.cli.cluster.plan import Plan, Wishes

T = TypeVar("T")

Phase = Literal["starting", "running", "stopping", "restarting", "stopped"]

_LOCK_FILE, _STATE_FILE, _REQUEST_FILE = "supervisor.lock", "state.json", "request.json"


class ProcessState(msgspec.Struct, frozen=True):
    phase: Phase
    pid: int | None


class Request(msgspec.Struct, frozen=True):
    """A `cluster up` on a cluster that is running."""

    request_id: str
    wishes: Wishes


class Answer(msgspec.Struct, frozen=True):
    request_id: str
    failure: str | None


class State(msgspec.Struct, frozen=True):
    pid: int
    plan: Plan
    brokers: dict[int, ProcessState]
    answer: Answer | None  # To the last request.
    ending: str | None  # Once all have stopped: what went wrong in stopping, or "".


def claim(folder: ClusterFolder) -> BinaryIO:
    """Makes this process the supervisor until it exits, or closes any descriptor of the lock's file.

    It is a POSIX lock, not an `flock`, because the kernel then tells others who holds it.
    """
    folder.run.mkdir(parents=True, exist_ok=True)
    lock = (folder.run / _LOCK_FILE).open("ab")
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        lock.close()
        raise ClusterError(
            f"another `ottla cluster up` has just started in {folder.path}. See {folder.command('status')}."
        ) from None
    return lock


def supervisor_pid(folder: ClusterFolder) -> int | None:
    """The holder of the lock at this moment, so never a stale pid. The supervisor itself must not ask."""
    try:
        lock = (folder.run / _LOCK_FILE).open("rb")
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
        raise ClusterError(f"the cluster in {folder.path} runs in another container. Give the command there.")
    return int(pid)


def read_state(folder: ClusterFolder) -> State | None:
    """It may be an earlier supervisor's."""
    return _read(folder.run / _STATE_FILE, State)


def write_state(folder: ClusterFolder, state: State) -> None:
    _write(folder.run / _STATE_FILE, state)


def write_request(folder: ClusterFolder, request: Request) -> None:
    _write(folder.run / _REQUEST_FILE, request)


def read_request(folder: ClusterFolder) -> Request | None:
    return _read(folder.run / _REQUEST_FILE, Request)


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _write(path: Path, value: object) -> None:
    """Whole or not at all, but not flushed: it means nothing once the machine has restarted."""
    unfinished = path.with_suffix(".new")
    unfinished.write_bytes(msgspec.json.encode(value))
    unfinished.replace(path)
