"""How other commands find a folder's supervisor, see what it is doing, and ask it for more: the files in `run/`."""

from pathlib import Path
from typing import BinaryIO, Literal, TypeVar

import msgspec

from ottla.cli.background.holders import hold, holder_of
from ottla.cli.cluster.folder import ClusterError, ClusterFolder
from ottla.cli.cluster.plan import Wishes

T = TypeVar("T")

Phase = Literal["starting", "running", "stopping", "restarting", "stopped"]

_LOCK_FILE, _STATE_FILE, _REQUEST_FILE = "supervisor.lock", "state.json", "request.json"


class ProcessState(msgspec.Struct, frozen=True):
    phase: Phase
    pid: int | None


class Request(msgspec.Struct, frozen=True):
    """A `cluster up` on a cluster that is running, or one step of `cluster restart`."""

    request_id: str
    wishes: Wishes
    restart: int | None = None  # A broker to stop first, which the wishes then start again.


class Answer(msgspec.Struct, frozen=True):
    request_id: str
    failure: str | None


class State(msgspec.Struct, frozen=True):
    pid: int
    brokers: dict[int, ProcessState]
    answer: Answer | None  # To the last request.
    ending: str | None  # Once all have stopped: what went wrong in stopping, or "".
    console: str = ""  # Where it is, or why there is none.


def claim(folder: ClusterFolder) -> BinaryIO:
    """Makes this process the supervisor until it exits, or closes any descriptor of the lock's file."""
    if (lock := hold(lock_file(folder))) is None:
        raise ClusterError(
            f"another `ottla cluster up` has just started in {folder.path}. See {folder.command('status')}."
        )
    return lock


def lock_file(folder: ClusterFolder) -> Path:
    return folder.run / _LOCK_FILE


def supervisor_pid(folder: ClusterFolder) -> int | None:
    """The supervisor itself must not ask."""
    return holder_of(lock_file(folder))


def read_state(folder: ClusterFolder) -> State | None:
    """It may be an earlier supervisor's."""
    return _read(folder.run / _STATE_FILE, State)


def write_state(folder: ClusterFolder, state: State) -> None:
    write_whole(folder.run / _STATE_FILE, state)


def write_request(folder: ClusterFolder, request: Request) -> None:
    write_whole(folder.run / _REQUEST_FILE, request)


def read_request(folder: ClusterFolder) -> Request | None:
    return _read(folder.run / _REQUEST_FILE, Request)


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def write_whole(path: Path, value: object) -> None:
    """Whole or not at all, but not flushed: it means nothing once the machine has restarted."""
    unfinished = path.with_suffix(".new")
    unfinished.write_bytes(msgspec.json.encode(value))
    unfinished.replace(path)
