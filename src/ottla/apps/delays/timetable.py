"""The pending entries of one partition, by time and by id: a replay of its state, in a scratch SQLite file.

The file is deleted as it is opened, and never flushed. Memory holds only its cache, however many entries wait.
"""

import contextlib
import enum
import heapq
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ottla.apps.delays import state
from ottla.apps.delays.state import Entry, Progress
from ottla.errors import OttlaError

_CACHE_KIB = 40 << 10
_ASIDE = 10  # Added to the lane of an entry that is set aside.


class ScratchFailure(OttlaError):
    """The scratch file cannot be trusted any more."""


class Lane(enum.IntEnum):
    PLAIN = 0
    CANCELLABLE = 1
    DEAD = 2


class Filed(NamedTuple):
    due_ms: int
    number: int
    data: bytes

    @property
    def entry(self) -> Entry:
        return state.decode(state.ENTRY, self.data)


class Scratch:
    """One file and one cache for all the timetables of a process."""

    def __init__(self) -> None:
        self._names = (f"timetable_{number}" for number in itertools.count())
        self.database = sqlite3.connect("", isolation_level=None)
        for pragma in ("journal_mode = OFF", "synchronous = OFF", "temp_store = FILE", f"cache_size = -{_CACHE_KIB}"):
            self.database.execute(f"PRAGMA {pragma}")

    def close(self) -> None:
        self.database.close()

    @contextlib.contextmanager
    def timetable(self) -> Iterator["Timetable"]:
        database, name = self.database, next(self._names)
        try:
            database.executescript(f"""
                CREATE TABLE {name} (number INTEGER PRIMARY KEY, lane INTEGER, due_ms INTEGER, id BLOB, data BLOB);
                CREATE INDEX {name}_by_time ON {name} (lane, due_ms);
                CREATE INDEX {name}_by_id ON {name} (id) WHERE id IS NOT NULL;
            """)
            yield Timetable(database, name)
        except sqlite3.Error as error:
            raise ScratchFailure(
                f"cannot keep the pending records in a temporary file: {error}. "
                "Free some space, or name another folder in SQLITE_TMPDIR. No record is lost."
            ) from error
        finally:
            with contextlib.suppress(sqlite3.Error):
                database.execute(f"DROP TABLE {name}")


class Timetable:
    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database, self._name = database, name
        self.progress = Progress()

    def replay(self, writes: Iterable[tuple[bytes | None, bytes | None]]) -> None:
        """A number is never used again, so replaying a stretch of the state twice does no harm."""
        added, removed, progress = [], [], self.progress
        for key, value in writes:
            if key is not None and key.isdigit() and len(key) < 19:
                if value is None:
                    removed.append((int(key),))
                    continue
                heading = state.decode(state.HEADING, value)
                lane = 2 if heading.problem else 0 if heading.delay_id is None else 1  # SQLite binds an enum slowly.
                added.append((int(key), lane, heading.due_ms, heading.delay_id, value))
            elif key == state.PROGRESS_KEY and value is not None:
                progress = state.decode(state.PROGRESS, value)
            elif key == state.OWNER_KEY and value is not None:
                state.decode(state.OWNER, value)
            else:
                raise state.foreign(f"its key is {key!r:.60}")
        database = self._database
        database.execute("BEGIN")
        try:
            database.executemany(f"INSERT OR REPLACE INTO {self._name} VALUES (?, ?, ?, ?, ?)", added)
            database.executemany(f"DELETE FROM {self._name} WHERE number = ?", removed)
        finally:
            database.commit()
        self.progress = progress

    def clear(self) -> None:
        self._database.execute(f"DELETE FROM {self._name}")
        self.progress = Progress()

    def set_aside(self, numbers: Iterable[int]) -> None:
        """They stay pending, but are not due until `bring_back`."""
        query = f"UPDATE {self._name} SET lane = lane + {_ASIDE} WHERE number = ?"
        self._database.executemany(query, ((number,) for number in numbers))

    def bring_back(self) -> None:
        self._database.execute(f"UPDATE {self._name} SET lane = lane - {_ASIDE} WHERE lane >= {_ASIDE}")

    def numbers_of(self, delay_id: bytes) -> list[int]:
        return [row[0] for row in self._database.execute(f"SELECT number FROM {self._name} WHERE id = ?", (delay_id,))]

    def first_due_ms(self, lane: Lane) -> float:
        """Infinite if the lane is empty."""
        query = f"SELECT min(due_ms) FROM {self._name} WHERE lane = ?"
        due_ms: int | None = self._database.execute(query, (int(lane),)).fetchone()[0]
        return float("inf") if due_ms is None else due_ms

    def due(self, until_ms: dict[Lane, int], max_count: int, max_bytes: float = float("inf")) -> list[Filed]:
        """The first entries of these lanes, each up to its time: by due time, and then in the order of writing."""
        query = f"SELECT due_ms, number, data FROM {self._name} WHERE lane = ? AND due_ms <= ? ORDER BY due_ms, number"
        found: list[Filed] = []
        with contextlib.ExitStack() as stack:
            lanes = [
                stack.enter_context(contextlib.closing(self._database.execute(query, (int(lane), time_ms))))
                for lane, time_ms in until_ms.items()
            ]
            for row in itertools.islice(heapq.merge(*lanes), max_count):
                found.append(Filed(*row))
                if (max_bytes := max_bytes - len(row[2])) <= 0:
                    break
        return found

    def with_id(self, delay_id: bytes, max_count: int) -> list[Filed]:
        query = f"SELECT due_ms, number, data FROM {self._name} WHERE id = ? ORDER BY due_ms, number LIMIT ?"
        return [Filed(*row) for row in self._database.execute(query, (delay_id, max_count))]

    def __len__(self) -> int:
        return int(self._database.execute(f"SELECT count(*) FROM {self._name}").fetchone()[0])
