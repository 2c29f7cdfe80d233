"""Keeps a consumer polling on a thread of its own, as a running application does, and notes what happens to it."""

import queue
import threading
from collections.abc import Callable
from typing import Self

from tests.support.clients.interface import Client, Record, Settings, classic_only
from tests.support.waiting import wait_until


class Member:
    """As a context manager it joins the group, and leaves on the way out."""

    def __init__(
        self,
        client: Client,
        address: str,
        topic: str,
        group: str,
        settings: Settings | None = None,
        cooperative: bool = False,
    ) -> None:
        self.records: list[Record] = []
        self.rebalances: list[tuple[str, set[int]]] = []
        self.partitions: set[int] = set()
        self.error: Exception | None = None
        # Members learn of a rebalance from a heartbeat.
        timing = classic_only(settings or {}, {"heartbeat.interval.ms": 100, "session.timeout.ms": 30_000})
        settings = {"group.id": group, **timing, **(settings or {})}
        self._subscribe = lambda: client.subscribe(address, topic, settings, cooperative, self._note_rebalance)
        self._wanted_commits: queue.Queue[threading.Event] = queue.Queue()
        self._closing = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closing = True
        self._thread.join(60)
        assert not self._thread.is_alive(), "the consumer did not close"

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Ends early, with its error, if the consumer fails."""
        wait_until(lambda: self.error or condition(), what)
        if self.error:
            raise self.error

    def read(self, count: int) -> list[Record]:
        """Waits for `count` records in all, and returns them by partition, each in the order of arrival."""
        self.wait_until(lambda: len(self.records) >= count, f"{count} records")
        return sorted(self.records, key=lambda record: record.partition)

    def commit(self) -> None:
        done = threading.Event()
        self._wanted_commits.put(done)
        self.wait_until(done.is_set, "a commit")

    def _note_rebalance(self, event: str, partitions: set[int]) -> None:
        self.rebalances.append((event, partitions))
        self.partitions = self.partitions | partitions if event == "assigned" else self.partitions - partitions

    def _run(self) -> None:
        try:
            consumer = self._subscribe()
            try:
                while not self._closing:
                    self.records += consumer.poll()
                    if not self._wanted_commits.empty():
                        consumer.commit()
                        self._wanted_commits.get().set()
            finally:
                consumer.close()
        except Exception as error:
            self.error = error
