"""Which brokers are alive: each holds the lock of a file, and writes there until when it vouches for itself.

None of it is in the database, so a broker that cannot commit is still seen to be alive.
"""

import fcntl
import os
import struct
import time

from ottla.metadata.store import BrokerIdInUse, Liveness
from ottla.metadata.stores.sqlite.locks import lock_folder, read_if_locked, unlock_and_close

_PREFIX = "broker."
_ALIVE_UNTIL = struct.Struct("d")  # On the monotonic clock that all processes share.


class Presence:
    """One broker's file. Create it under the write lock, so that two brokers cannot both find an id free."""

    def __init__(self, database_path: str, broker_id: int, session_timeout_ms: int) -> None:
        if liveness_of(database_path, broker_id) is not Liveness.DEAD:
            raise BrokerIdInUse(
                f"broker {broker_id} is already running on {database_path}. Stop it, or choose another broker.id."
            )
        self.broker_id = broker_id
        self._session_timeout_s = session_timeout_ms / 1000
        # A new file replaces the old, because a probe may hold the old one's lock, and may be paused while it does.
        unfinished = f"{lock_folder(database_path)}/joining"
        self._descriptor = os.open(unfinished, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.beat()
            os.rename(unfinished, _file(database_path, broker_id))
        except OSError:
            self.close()
            raise

    def beat(self) -> None:
        os.pwrite(self._descriptor, _ALIVE_UNTIL.pack(time.monotonic() + self._session_timeout_s), 0)

    def close(self) -> None:
        unlock_and_close(self._descriptor)


def liveness_of(database_path: str, broker_id: int) -> Liveness:
    now = time.monotonic()  # Before the read, so that a pause of our own makes nobody silent.
    content = read_if_locked(_file(database_path, broker_id), _ALIVE_UNTIL.size)
    if content is None:
        return Liveness.DEAD
    return Liveness.ALIVE if _ALIVE_UNTIL.unpack(content)[0] >= now else Liveness.SILENT


def running_brokers(database_path: str) -> dict[int, Liveness]:
    """Those that are alive or silent."""
    names = os.listdir(lock_folder(database_path))
    numbers = (name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX))
    found = {int(number): liveness_of(database_path, int(number)) for number in numbers if number.isdecimal()}
    return {broker_id: liveness for broker_id, liveness in found.items() if liveness is not Liveness.DEAD}


def latest_joins(database_path: str) -> set[tuple[str, int]]:
    """Each join makes a new file, so this changes even for a broker that is gone again."""
    with os.scandir(lock_folder(database_path)) as files:
        return {(file.name, file.inode()) for file in files if file.name.startswith(_PREFIX)}


def _file(database_path: str, broker_id: int) -> str:
    return f"{lock_folder(database_path)}/{_PREFIX}{broker_id}"
