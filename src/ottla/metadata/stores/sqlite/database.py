"""The tables, and the SQL that reads and writes them. Every call blocks; those that write need the write lock."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator

from ottla.metadata.changes import UnreadableMetadata
from ottla.metadata.store import Entry, Tail

FORMAT = 1
_BUSY_TIMEOUT_S = 2


class Database:
    """One connection, for one thread at a time."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._connection = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)

    def prepare(self) -> bool:
        """Sets up the connection. False if the tables have yet to be created."""
        (found,) = self._connection.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise UnreadableMetadata(
                f"{self._path} has format {found}, and this Ottla reads up to {FORMAT}. Upgrade Ottla."
            )
        for pragma in ("synchronous=FULL", "fullfsync=ON"):
            self._connection.execute(f"PRAGMA {pragma}")
        return bool(found)

    def create_tables(self) -> None:
        with contextlib.suppress(OSError):  # It will hold the hashes of passwords. The WAL gets the same mode.
            os.chmod(self._path, os.stat(self._path).st_mode & 0o770)
        self._connection.execute("PRAGMA journal_mode=WAL")
        with self._transaction("IMMEDIATE") as database:
            for table in ("commits", "snapshots"):
                database.execute(f"CREATE TABLE IF NOT EXISTS {table} (revision INTEGER PRIMARY KEY, payload BLOB)")
            database.execute(f"PRAGMA user_version={FORMAT}")

    def data_version(self) -> int:
        """Differs from the last answer if another connection has committed since."""
        return int(self._connection.execute("PRAGMA data_version").fetchone()[0])

    def read_after(self, revision: int) -> Tail:
        with self._transaction("DEFERRED") as database:
            row = database.execute("SELECT revision, payload FROM snapshots WHERE revision > ?", (revision,)).fetchone()
            snapshot = Entry(*row) if row else None
            rows = database.execute(
                "SELECT revision, payload FROM commits WHERE revision > ? ORDER BY revision",
                (snapshot.revision if snapshot else revision,),
            )
            return Tail(snapshot, [Entry(*row) for row in rows])

    def append(self, commit: Entry) -> bool:
        with self._transaction("IMMEDIATE") as database:
            (head,) = database.execute(
                "SELECT coalesce((SELECT max(revision) FROM commits), (SELECT max(revision) FROM snapshots), 0)"
            ).fetchone()
            if head != commit.revision - 1:
                return False
            database.execute("INSERT INTO commits VALUES (?, ?)", commit)
            return True

    def save_snapshot(self, snapshot: Entry) -> None:
        with self._transaction("IMMEDIATE") as database:
            if not database.execute("SELECT 1 FROM snapshots WHERE revision >= ?", (snapshot.revision,)).fetchone():
                database.execute("DELETE FROM snapshots")
                database.execute("INSERT INTO snapshots VALUES (?, ?)", snapshot)
                database.execute("DELETE FROM commits WHERE revision <= ?", (snapshot.revision,))

    def empty_wal(self) -> bool:
        """Moves every commit into the main file. False if a reader is in the way."""
        return not self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def close(self) -> None:
        """The last connection to close checkpoints, but only once it has the file to itself."""
        self._connection.close()

    @contextlib.contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        with self._connection as database:  # Commits, or rolls back.
            database.execute(f"BEGIN {mode}")
            yield database
