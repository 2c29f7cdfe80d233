"""One listener at work: it polls, deals records to their partitions' shifts, commits, and drains on leaving."""

import asyncio
import logging
from collections.abc import Iterable

from ottla.apps.listeners import duplicates
from ottla.apps.listeners.at_least_once import AtLeastOnce
from ottla.apps.listeners.clients import ClientKeywords
from ottla.apps.listeners.exactly_once import ExactlyOnce
from ottla.apps.listeners.outcome import ListenerFailed, Store
from ottla.apps.listeners.plan import Plan
from ottla.apps.listeners.routing import Routing, may_pass
from ottla.apps.listeners.shift import Shift
from ottla.apps.listeners.threads import Threads
from ottla.apps.listeners.turn import Crew
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.consumer.asynchronous import AsyncConsumer
from ottla.client.errors import ClientError, CommitFailed, Evicted, LogTruncated
from ottla.client.records import Position, TopicPartition
from ottla.host import Clock
from ottla.host.tasks import Tasks

logger = logging.getLogger("ottla.apps")

_LAST_COMMIT_MS = 10_000
_FAREWELL_S = 2.0  # For leaving the group. Whatever is still unsent by then is not committed, and will be repeated.
_PAUSE_MS = 100


class Session:
    def __init__(self, plan: Plan, keywords: ClientKeywords, drain_timeout_ms: int) -> None:
        self._plan, self._keywords = plan, keywords
        # Nothing polls during a drain, which must therefore end before the group would evict this member.
        self._drain_timeout_ms = min(drain_timeout_ms, keywords.consumer_config.max_poll_interval_ms * 0.8)
        self._clock = clock = Clock()
        self._admin = AsyncAdmin(**keywords.admin)
        self._consumer: AsyncConsumer[bytes, bytes] = AsyncConsumer(**keywords.consumer)
        self._routing = routing = Routing(plan, self._admin, clock)
        self._store: Store = (
            ExactlyOnce(plan, self._consumer, keywords.producer, routing, clock)
            if plan.exactly_once
            else AtLeastOnce(self._consumer, keywords.producer, routing)
        )
        self._crew = Crew(plan, clock, routing, self._store, Threads(plan.name), asyncio.Semaphore(plan.concurrency))
        self._shifts: dict[TopicPartition, Shift] = {}
        self._tasks = Tasks()
        self._storing: asyncio.Task[None] | None = None
        self._committing: asyncio.Task[None] | None = None  # The commit that is under way, of the regular ones.

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set, which a failure here does too. A cancellation skips the drain."""
        tasks = self._tasks
        self._storing = tasks.spawn(self._store.run())
        work = [tasks.spawn(self._listen()), tasks.spawn(self._commit_at_intervals())]
        farewell_s = 0.0
        try:
            endings = [tasks.spawn(stop.wait()), tasks.spawn(tasks.failed.wait())]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            stop.set()
            for task in work:
                task.cancel()
            await self._give_up(list(self._shifts))
            farewell_s = _FAREWELL_S
        finally:
            await self._drop(list(self._shifts))
            await tasks.close()
            self._crew.threads.close()
            await self._admin.close()
            await asyncio.gather(self._store.close(farewell_s), self._consumer.close(farewell_s))
        if isinstance(failure := tasks.failure, ClientError):
            raise ListenerFailed(f"listener {self._plan.name} cannot go on: {failure}") from failure
        if failure:
            raise failure

    async def _listen(self) -> None:
        plan, consumer = self._plan, self._consumer
        await self._routing.create_retry_topics()
        await self._store.open()
        topics = [*plan.topics, *self._routing.retry_topics]
        if plan.partitions is None:
            consumer.subscribe(topics, on_assigned=self._take_on, on_revoked=self._give_up, on_lost=self._drop)
        else:
            places = [TopicPartition(topic, number) for topic in topics for number in plan.partitions]
            await consumer.assign(places)
            await self._take_on(places)
        while True:
            try:
                records = await consumer.poll()
            except LogTruncated as error:
                self._routing.warn(f"reads on from where the log was cut: {error}")
                consumer.seek(error.partition, error.divergence)
            except ClientError as error:
                if not (may_pass(error) or isinstance(error, Evicted)):
                    raise
                self._routing.warn(f"is waiting: {error}")
                await self._clock.sleep(_PAUSE_MS)
            else:
                fed = set()
                for record in records:
                    shift = self._shifts[record.topic, record.partition]  # type: ignore[index]
                    shift.add(record)
                    fed.add(shift)
                for shift in fed:
                    self._regulate(shift)

    def _regulate(self, shift: Shift) -> None:
        """Each partition has an equal part of the memory, so that one which is stuck starves no other."""
        if self._shifts.get(shift.partition) is not shift:
            return
        plan, ledger, count = self._plan, shift.ledger, len(self._shifts)
        is_full = len(ledger) * count >= plan.max_pending or ledger.size_bytes * count >= plan.max_pending_bytes
        if is_full != shift.is_paused:
            shift.is_paused = is_full
            (self._consumer.pause if is_full else self._consumer.resume)([shift.partition])

    async def _take_on(self, places: list[TopicPartition]) -> None:
        plan, routing = self._plan, self._routing
        committed: dict[TopicPartition, Position] = {}
        if plan.group_id is not None:  # This waits for the last owner's transaction, whose notes are then complete.
            committed = await routing.patiently("read its offsets", lambda: self._consumer.committed(places))
        await routing.patiently("find its start", lambda: self._seek([at for at in places if at not in committed]))
        seen = {}
        if (rule := plan.dedupe) and (group_id := plan.group_id):
            seen = await routing.patiently(
                "read the business keys that it has seen",
                lambda: duplicates.restore(rule, group_id, places, routing, self._admin, self._keywords.consumer),
            )
        for place in places:
            shift = self._shifts[place] = Shift(place, self._crew, seen.get(place), self._regulate, self._tasks.fail)
            shift.committed = committed.get(place)
        logger.info("listener %s takes %s", plan.name, ", ".join(map(str, places)))

    async def _seek(self, places: list[TopicPartition]) -> None:
        """In partitions without a committed offset. A retry topic is read whole, whatever auto_offset_reset says."""
        for place in places:
            is_retry = place.topic in self._routing.retry_topics
            start = "earliest" if is_retry else (self._plan.partitions or {}).get(place.partition)
            if start == "earliest":
                await self._consumer.seek_to_beginning([place])
            elif start == "latest":
                await self._consumer.seek_to_end([place])
            elif isinstance(start, int):
                self._consumer.seek(place, start)

    async def _give_up(self, places: list[TopicPartition]) -> None:
        if not (shifts := [self._shifts[place] for place in places if place in self._shifts]):
            return
        for shift in shifts:
            shift.wind_down()
        can_store = self._storing is not None and not self._storing.done()
        try:
            async with self._clock.timeout(self._drain_timeout_ms if can_store else 0):
                for shift in shifts:
                    await shift.drained()
        except TimeoutError:
            busy = sum(shift.busy for shift in shifts)
            self._routing.warn(f"leaves {busy} of its calls unfinished after drain_timeout. They will be repeated.")
        for shift in shifts:
            shift.cancel()
        try:
            async with self._clock.timeout(_LAST_COMMIT_MS if can_store else 0):
                await self._commit(shifts)
        except TimeoutError:
            self._routing.warn("could not make its last commit in time, so some records may be repeated.")
        await self._drop(places)

    async def _drop(self, places: list[TopicPartition]) -> None:
        """Without a commit, which would be refused or would undo the next owner's."""
        if not (shifts := [self._shifts.pop(place) for place in places if place in self._shifts]):
            return
        if self._committing:
            self._committing.cancel()
        for shift in shifts:
            shift.cancel()
        for shift in self._shifts.values():
            self._regulate(shift)
        await asyncio.gather(*(shift.ended() for shift in shifts))
        logger.info("listener %s gives up %s", self._plan.name, ", ".join(str(shift.partition) for shift in shifts))

    async def _commit_at_intervals(self) -> None:
        while True:
            await self._clock.sleep(self._plan.commit_interval_ms)
            self._committing = self._tasks.spawn(self._commit(self._shifts.values()))
            await asyncio.wait([self._committing])

    async def _commit(self, shifts: Iterable[Shift]) -> None:
        """A partition with nothing in hand is finished as far as it has been read, which may be past markers."""
        if self._plan.group_id is None:
            return
        read, moved = self._consumer.positions(), {}
        for shift in shifts:
            position = shift.ledger.position if len(shift.ledger) else read.get(shift.partition)
            if self._plan.exactly_once and position == shift.ledger.position:
                continue  # That has committed with its outputs.
            if position is not None and (shift.committed is None or position.offset != shift.committed.offset):
                if not len(shift.ledger):  # Or a later commit could step back to the last record.
                    shift.ledger.position = None
                moved[shift] = position
        try:
            if moved:
                await self._store.commit({shift.partition: position for shift, position in moved.items()})
        except ClientError as error:
            if not (may_pass(error) or isinstance(error, CommitFailed)):
                self._tasks.fail(error)
            self._routing.warn(f"could not commit, so some records may be repeated: {error}")
        else:
            for shift, position in moved.items():
                shift.committed = position
