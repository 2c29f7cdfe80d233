"""The work on one partition, from its assignment until it has been drained or lost."""

import asyncio
import functools
from collections.abc import Callable

from ottla.apps.dead_letters import RawRecord
from ottla.apps.listeners.duplicates import SeenKeys
from ottla.apps.listeners.ledger import Job, Ledger
from ottla.apps.listeners.turn import Abandoned, Crew, Turn
from ottla.client.records import Position, TopicPartition

_CANCEL_GRACE_S = 1.0  # For a cancelled handler's `finally`.


class Shift:
    def __init__(
        self,
        partition: TopicPartition,
        crew: Crew,
        seen: SeenKeys | None,
        on_room: Callable[["Shift"], None],
        on_failure: Callable[[BaseException], None],
    ) -> None:
        self.partition = partition
        self.ledger = Ledger(crew.plan.order)
        self.is_paused = False
        self.committed: Position | None = None
        self._crew, self._seen, self._on_room, self._on_failure = crew, seen, on_room, on_failure
        self._is_delayed = partition.topic in crew.routing.retry_topics
        self._turns: set[asyncio.Task[None]] = set()
        self._has_work = asyncio.Event()
        self._turn_ended = asyncio.Event()
        self._leaving = asyncio.Event()
        self._feeder = asyncio.create_task(self._feed())

    @property
    def busy(self) -> int:
        return len(self._turns)

    def add(self, record: RawRecord) -> None:
        self.ledger.add(record, self._crew.routing.due_ms(record) if self._is_delayed else 0)
        self._has_work.set()

    def wind_down(self) -> None:
        self.ledger.close()
        self._leaving.set()

    async def drained(self) -> None:
        """After `wind_down`."""
        while self._turns or self.ledger.next_due_ms is not None:
            await self._turn_ended.wait()
            self._turn_ended.clear()

    def cancel(self) -> None:
        for task in (self._feeder, *self._turns):
            task.cancel()

    async def ended(self) -> None:
        """After `cancel`."""
        await asyncio.wait([self._feeder, *self._turns], timeout=_CANCEL_GRACE_S)

    async def _feed(self) -> None:
        """The slots are handed out in the order of asking, so the partitions take turns."""
        crew, ledger, limit = self._crew, self.ledger, self._crew.plan.signature.batch or 1
        while True:
            if (due_ms := ledger.next_due_ms) is None:
                await self._has_work.wait()
                self._has_work.clear()
            elif due_ms and (wait_ms := due_ms - crew.clock.now_ms()) > 0:
                await crew.clock.wait(self._has_work, wait_ms)
            else:
                await crew.slots.acquire()
                if jobs := ledger.take(limit, crew.clock.now_ms() if self._is_delayed else 0):
                    turn = Turn(crew, self._seen, self._leaving)
                    task = asyncio.create_task(self._attend(turn, jobs))
                    self._turns.add(task)
                    task.add_done_callback(functools.partial(self._end_turn, turn, jobs))
                else:
                    crew.slots.release()

    async def _attend(self, turn: Turn, jobs: list[Job]) -> None:
        def make_way() -> None:
            turn.free_slot()
            self.ledger.release(jobs)
            self._has_work.set()

        if self._seen:  # Time is that of the records, so that a backlog has the same duplicates as a live stream.
            self._seen.expire(min(self.ledger.oldest.timestamp, self._crew.clock.now_ms()))
        outcome = await turn.run([job.record for job in jobs])
        notes = [success.notes for success in outcome.successes] if self._seen else ()
        await self._crew.store.keep(outcome, make_way)
        for success, own in zip(outcome.successes, notes, strict=False):
            if success.is_withdrawn and self._seen:
                self._seen.forget(own)
        self.ledger.finish(jobs)
        if self.is_paused:
            self._on_room(self)

    def _end_turn(self, turn: Turn, jobs: list[Job], task: asyncio.Task[None]) -> None:
        turn.free_slot()
        self._turns.remove(task)
        self._turn_ended.set()
        if task.cancelled() or (error := task.exception()) is not None:
            self.ledger.abandon(jobs)
            if not task.cancelled() and error is not None and not isinstance(error, Abandoned):
                self._on_failure(error)
