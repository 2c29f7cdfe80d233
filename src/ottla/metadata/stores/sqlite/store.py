"""The Store interface over the database, the write lock and the brokers' files."""

import asyncio
import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ottla.host import Workers
from ottla.metadata.changes import UnreadableMetadata
from ottla.metadata.image import ClusterImage
from ottla.metadata.store import Entry, Liveness, Member, StoreUnavailable, Tail
from ottla.metadata.stores.sqlite.database import Database
from ottla.metadata.stores.sqlite.locks import lock_folder, write_lock
from ottla.metadata.stores.sqlite.presence import Presence, liveness_of
from ottla.metadata.stores.sqlite.retirement import refuse_if_retired
from ottla.metadata.stores.sqlite.watcher import Watcher
from ottla.storage.errors import DiskFailure

T = TypeVar("T")


class SqliteStore:
    def __init__(self, path: str, workers: Workers, session_timeout_ms: int) -> None:
        self.session_timeout_ms = session_timeout_ms
        self._path = path
        self._workers = workers
        self._turn = asyncio.Lock()  # The connection passes from worker to worker, one at a time.
        self._database: Database | None = None
        self._watcher: Watcher | None = None
        self._presence: Presence | None = None

    async def open(self, on_change: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()

        def connect() -> None:
            refuse_if_retired(self._path)
            os.makedirs(lock_folder(self._path), exist_ok=True)
            self._database = Database(self._path)

        def watch(_: Database) -> None:
            self._watcher = Watcher(self._path, loop, on_change)

        with self._failures_explained():
            await self._workers.run(connect)
        if not await self._use(Database.prepare):
            await self._write(Database.create_tables)
        await self._use(watch)

    async def read_after(self, revision: int) -> Tail:
        return await self._use(lambda database: database.read_after(revision))

    async def append(self, commit: Entry) -> bool:
        return await self._write(lambda database: database.append(commit))

    async def save_snapshot(self, snapshot: Entry) -> None:
        await self._write(lambda database: database.save_snapshot(snapshot))

    async def join(self, member: Member) -> None:
        """No session lingers here, so the folder id plays no part."""
        assert self._watcher is not None, "open comes first"
        if self._presence is not None and self._presence.broker_id == member.broker_id:
            return
        with self._failures_explained():
            async with write_lock(self._path):
                refuse_if_retired(self._path)  # A migration may have held the lock.
                self._presence = Presence(self._path, member.broker_id, self.session_timeout_ms)
        self._watcher.own_id = member.broker_id

    async def heartbeat(self) -> None:
        """It is written from the loop, so that a broker whose loop is stuck falls silent."""
        if self._presence is None:
            raise StoreUnavailable(f"this broker has no session in the metadata store {self._path}.")
        with self._failures_explained():
            self._presence.beat()

    async def liveness(self, broker_ids: Sequence[int]) -> dict[int, Liveness]:
        with self._failures_explained():
            return {broker_id: liveness_of(self._path, broker_id) for broker_id in broker_ids}

    async def show(self, image: ClusterImage) -> None:
        """There is nothing to browse."""

    async def close(self) -> None:
        presence, self._presence = self._presence, None
        if presence is not None:
            presence.close()
        async with self._turn:
            if self._database is not None:
                await self._workers.run(self._disconnect)

    def _disconnect(self) -> None:
        if self._watcher is not None:
            self._watcher.close()
        if self._database is not None:
            self._database.close()
        self._watcher = self._database = None

    async def _write(self, work: Callable[[Database], T]) -> T:
        with self._failures_explained():
            async with write_lock(self._path):
                return await self._use(work)

    async def _use(self, work: Callable[[Database], T]) -> T:
        async with self._turn:
            if self._database is None:
                raise StoreUnavailable(f"the metadata store {self._path} is closed.")
            with self._failures_explained():
                return await self._workers.run(work, self._database)

    @contextlib.contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreUnavailable(f"cannot use the metadata store {self._path}: {error}.") from error
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode in (sqlite3.SQLITE_IOERR_FSYNC, sqlite3.SQLITE_IOERR_DIR_FSYNC):
                raise DiskFailure(f"cannot flush {self._path}. Check the disk, then start again.") from error
            raise StoreUnavailable(f"cannot use the metadata store {self._path}: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise UnreadableMetadata(f"{self._path} is damaged ({error}). Restore it from a backup.") from error
