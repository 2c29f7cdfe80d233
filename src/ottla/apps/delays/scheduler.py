"""Finds the delayed topics, shares their partitions with other schedulers, and runs a worker for each of its own."""

import asyncio
import contextlib
import logging
from collections.abc import Collection, Mapping
from typing import Any

from ottla.apps.delays.reading import open_reader
from ottla.apps.delays.setback import Setback
from ottla.apps.delays.timetable import Scratch
from ottla.apps.delays.worker import Shared, Worker
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import ClientError
from ottla.client.records import TopicPartition
from ottla.host import Host, system_host
from ottla.host.tasks import Tasks
from ottla.protocol.delayed import is_delayed_topic

logger = logging.getLogger("ottla.apps")

CLIENT_ID = "ottla-scheduler"
GROUP_ID = "ottla.scheduler"
SESSION_TIMEOUT_MS = 6000  # The least that brokers allow by default.

_DEFAULTS = {
    "client_id": CLIENT_ID,
    "default_api_timeout_ms": 15_000,
    "request_timeout_ms": 10_000,
    "socket_connection_setup_timeout_ms": 3000,
    "retry_backoff_ms": 20,
    "retry_backoff_max_ms": 500,
}
_HEARTBEAT_INTERVAL_MS = 250  # Each step of a rebalance takes one.
_LEAVE_TIMEOUT_S = 2


class Scheduler:
    """`options` are those that every client has. Without a `session_timeout_ms` it joins no group, and does all."""

    def __init__(
        self,
        options: Mapping[str, Any],
        *,
        session_timeout_ms: int | None = SESSION_TIMEOUT_MS,
        look_interval_ms: int = 2000,
        creates_targets: bool = True,
        host: Host | None = None,
    ) -> None:
        self._options, self._host = {**_DEFAULTS, **options}, host or system_host()
        self._session_timeout_ms, self._look_interval_ms = session_timeout_ms, look_interval_ms
        self._creates_targets = creates_targets
        self._tasks = Tasks()
        self._workers: dict[TopicPartition, tuple[Worker, asyncio.Task[None]]] = {}
        self._partitions: set[TopicPartition] = set()  # Of all the delayed topics.
        self._should_look = asyncio.Event()
        self._has_news = asyncio.Event()

    async def run(self, stop: asyncio.Event) -> None:
        """Rides out whatever the brokers do. Raises only for a failure on this machine."""
        with contextlib.closing(Scratch()) as scratch:
            self._shared = Shared(self._options, self._host, scratch, self._creates_targets)
            endings = [asyncio.ensure_future(event.wait()) for event in (stop, self._tasks.failed)]
            try:
                self._tasks.spawn(self._keep_looking())
                self._tasks.spawn(self._take_all() if self._session_timeout_ms is None else self._keep_sharing())
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for ending in endings:
                    ending.cancel()
                await self._tasks.close()
        if self._tasks.failure is not None:
            raise self._tasks.failure

    def look_again(self) -> None:
        """For one who knows that the delayed topics have changed."""
        self._should_look.set()

    @property
    def assignment(self) -> set[TopicPartition]:
        return set(self._workers)

    async def settle(self) -> None:
        """Returns once its workers have delivered all that is due by now, or have found that they cannot."""
        await asyncio.gather(
            *(
                asyncio.wait([worker.settle(), task], return_when=asyncio.FIRST_COMPLETED)
                for worker, task in self._workers.values()
            )
        )

    async def _keep_looking(self) -> None:
        setback = Setback(self._host.clock, "look for delayed topics")
        async with AsyncAdmin(_host=self._host, **self._options) as admin:
            while True:
                try:
                    topics = (await admin.describe_topics(partial=True)).values()
                except ClientError as error:
                    setback.note(error)
                    await self._host.clock.sleep(setback.wait_ms)
                    continue
                setback.clear()
                found = {
                    one.topic_partition for topic in topics if is_delayed_topic(topic.name) for one in topic.partitions
                }
                if found != self._partitions:
                    self._partitions = found
                    self._has_news.set()
                await self._host.clock.wait(self._should_look, self._look_interval_ms)

    async def _take_all(self) -> None:
        while await self._has_news.wait():
            self._has_news.clear()
            await self._give_up(self._workers.keys() - self._partitions)
            self._take(self._partitions - self._workers.keys())

    async def _keep_sharing(self) -> None:
        setback = Setback(self._host.clock, f"take part in group {GROUP_ID!r}")
        while True:
            while not self._partitions:
                await self._host.clock.wait(self._has_news, self._look_interval_ms)
            try:
                await self._share(setback)
            except ClientError as error:
                setback.note(error)
                await self._host.clock.sleep(setback.wait_ms)

    async def _share(self, setback: Setback) -> None:
        """The group only deals the partitions. Workers read for themselves, and their transactional ids fence."""
        assert self._session_timeout_ms is not None
        member = open_reader(
            self._options,
            self._host,
            group_id=GROUP_ID,
            partition_assignment_strategy="cooperative-sticky",
            session_timeout_ms=self._session_timeout_ms,
            heartbeat_interval_ms=min(_HEARTBEAT_INTERVAL_MS, self._session_timeout_ms // 3),
            max_poll_interval_ms=max(self._session_timeout_ms, 30_000),
            metadata_max_age_ms=5000,
        )

        def on_assigned(places: list[TopicPartition]) -> None:
            member.pause(places)
            setback.clear()
            self._take(places)

        try:
            while topics := sorted({place.topic for place in self._partitions}):
                if topics != sorted(member.subscription()):
                    member.subscribe(topics, on_assigned=on_assigned, on_revoked=self._give_up, on_lost=self._give_up)
                await member.poll(_HEARTBEAT_INTERVAL_MS / 1000)
        finally:
            await self._give_up(self.assignment)
            await member.close(_LEAVE_TIMEOUT_S)

    def _take(self, places: Collection[TopicPartition]) -> None:
        for place in places:
            worker = Worker(self._shared, place)
            self._workers[place] = worker, self._tasks.spawn(worker.run())
        if places:
            logger.info("took over %s", _listed(places))

    async def _give_up(self, places: Collection[TopicPartition]) -> None:
        if tasks := [self._workers.pop(place)[1] for place in places if place in self._workers]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            logger.info("gave up %s", _listed(places))


def _listed(places: Collection[TopicPartition]) -> str:
    names = [str(place) for place in sorted(places)]
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
