"""Notices commits and changes of liveness, from a thread: even a read of SQLite can wait for a paused process."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable

from ottla.metadata.stores.sqlite.database import Database
from ottla.metadata.stores.sqlite.presence import latest_joins, running_brokers

_INTERVAL_S = 0.02
_ALONE_INTERVAL_S = 0.1  # The only news for a lone broker is that a second one is starting.


class Watcher:
    def __init__(self, path: str, loop: asyncio.AbstractEventLoop, on_change: Callable[[], None]) -> None:
        """Blocks. Whatever happens after it returns is noticed."""
        self._path = path
        self._loop = loop
        self._on_change = on_change
        self._database = Database(path)
        self._stopping = threading.Event()
        self._interval_s = _INTERVAL_S
        self.own_id: int | None = None
        self._thread = threading.Thread(target=self._watch, args=(self._look(),), name="ottla-store", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Blocks."""
        self._stopping.set()
        self._thread.join()
        self._database.close()

    def _watch(self, seen: object) -> None:
        while not self._stopping.wait(self._interval_s):
            if (found := self._look()) != seen:
                seen = found
                try:
                    self._loop.call_soon_threadsafe(self._tell)
                except RuntimeError:  # The loop has closed.
                    return

    def _look(self) -> object:
        try:
            # In this order, a broker that is new in the first two is either running in the third or gone already.
            version, joins = self._database.data_version(), latest_joins(self._path)
            brokers = running_brokers(self._path)
            self._interval_s = _ALONE_INTERVAL_S if list(brokers) == [self.own_id] else _INTERVAL_S
            return version, joins, brokers
        except (OSError, sqlite3.Error):
            return None  # That is a change too, and the read that it prompts reports the failure.

    def _tell(self) -> None:
        if not self._stopping.is_set():
            self._on_change()
