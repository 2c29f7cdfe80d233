"""The metadata store as one SQLite file. Not for network file systems."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from typing import TypeVar

from ottla.host import Workers
from ottla.metadata.changes import UnreadableMetadata
from ottla.metadata.store import Entry, StoreUnavailable, Tail
from ottla.storage.errors import DiskFailure

T = TypeVar("T")

FILE_NAME = "metadata.db"
FORMAT = 1
_BUSY_TIMEOUT_S = 5


class SqliteStore:
    def __init__(self, path: str, workers: Workers) -> None:
        self._path = path
        self._workers = workers
        self._turn = asyncio.Lock()  # The connection passes from worker to worker, one at a time.
        self._connection: sqlite3.Connection | None = None

    async def open(self) -> None:
        await self._run(self._open)

    async def read_after(self, revision: int) -> Tail:
        return await self._run(lambda: self._read_after(revision))

    async def append(self, commit: Entry) -> bool:
        return await self._run(lambda: self._append(commit))

    async def save_snapshot(self, snapshot: Entry) -> None:
        await self._run(lambda: self._save_snapshot(snapshot))

    async def close(self) -> None:
        if self._connection is not None:
            await self._run(self._connection.close)

    async def _run(self, work: Callable[[], T]) -> T:
        async with self._turn:
            try:
                return await self._workers.run(work)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode in (sqlite3.SQLITE_IOERR_FSYNC, sqlite3.SQLITE_IOERR_DIR_FSYNC):
                    raise DiskFailure(f"cannot flush {self._path}. Check the disk, then start again.") from error
                raise StoreUnavailable(f"cannot use the metadata store {self._path}: {error}.") from error
            except sqlite3.DatabaseError as error:
                raise UnreadableMetadata(f"{self._path} is damaged ({error}). Restore it from a backup.") from error

    def _open(self) -> None:
        database = sqlite3.connect(self._path, _BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
        self._connection = database
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise UnreadableMetadata(
                f"{self._path} has format {found}, and this Ottla reads up to {FORMAT}. Upgrade Ottla."
            )
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "fullfsync=ON"):
            database.execute(f"PRAGMA {pragma}")
        if not found:
            with self._transaction("IMMEDIATE"):
                for table in ("commits", "snapshots"):
                    database.execute(f"CREATE TABLE IF NOT EXISTS {table} (revision INTEGER PRIMARY KEY, payload BLOB)")
                database.execute(f"PRAGMA user_version={FORMAT}")

    @contextlib.contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        assert self._connection is not None
        with self._connection as database:  # Commits, or rolls back.
            database.execute(f"BEGIN {mode}")
            yield database

    def _read_after(self, revision: int) -> Tail:
        with self._transaction("DEFERRED") as database:
            row = database.execute("SELECT revision, payload FROM snapshots WHERE revision > ?", (revision,)).fetchone()
            snapshot = Entry(*row) if row else None
            rows = database.execute(
                "SELECT revision, payload FROM commits WHERE revision > ? ORDER BY revision",
                (snapshot.revision if snapshot else revision,),
            )
            return Tail(snapshot, [Entry(*row) for row in rows])

    def _append(self, commit: Entry) -> bool:
        with self._transaction("IMMEDIATE") as database:
            (head,) = database.execute(
                "SELECT coalesce((SELECT max(revision) FROM commits), (SELECT max(revision) FROM snapshots), 0)"
            ).fetchone()
            if head != commit.revision - 1:
                return False
            database.execute("INSERT INTO commits VALUES (?, ?)", commit)
            return True

    def _save_snapshot(self, snapshot: Entry) -> None:
        with self._transaction("IMMEDIATE") as database:
            if not database.execute("SELECT 1 FROM snapshots WHERE revision >= ?", (snapshot.revision,)).fetchone():
                database.execute("DELETE FROM snapshots")
                database.execute("INSERT INTO snapshots VALUES (?, ?)", snapshot)
                database.execute("DELETE FROM commits WHERE revision <= ?", (snapshot.revision,))
