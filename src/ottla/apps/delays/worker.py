"""Schedules one partition of a delayed topic: takes records in, has the due ones sent, and trims what it has read."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ottla.apps.dead_letters import RawRecord
from ottla.apps.delays import rules
from ottla.apps.delays.dispatch import Dispatcher
from ottla.apps.delays.journal import Journal
from ottla.apps.delays.oversize import bury_oversize
from ottla.apps.delays.reading import Reader, open_reader
from ottla.apps.delays.rules import Source
from ottla.apps.delays.setback import Setback
from ottla.apps.delays.state import UnreadableState
from ottla.apps.delays.timetable import Lane, Scratch
from ottla.apps.delays.topics import set_up
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import ClientError, LogTruncated
from ottla.client.records import TopicPartition
from ottla.host import Host

logger = logging.getLogger("ottla.apps")

TRIM_INTERVAL_MS = 30_000

_TICK_MS = 20  # The least time between two deliveries, so that a steady stream shares transactions.
_MAX_SLEEP_MS = 1000  # The clock can jump.
_MARKER_LOOK_MS = 5  # A poll does not return for a transaction's marker.
_BEHIND_MS = 100
_STEADY_MS = 3000  # A shift that ends sooner may be one of a series, which must back off.


class Shared(NamedTuple):
    """What the workers of one scheduler have in common."""

    options: Mapping[str, Any]
    host: Host
    scratch: Scratch
    creates_targets: bool


class _Mark(NamedTuple):
    """Whatever was committed to the delayed partition before this time lies before this offset."""

    time_ms: int
    offset: int
    waiters: list[asyncio.Future[None]]


class _Outdated(ClientError):
    """A topic has been made again or has grown."""


class Worker:
    def __init__(self, shared: Shared, place: TopicPartition) -> None:
        self.shared, self.place = shared, place
        self.setback = Setback(shared.host.clock, f"schedule {place}")
        self.waiters: list[asyncio.Future[None]] = []  # Of `settle`, which no mark has been taken for.
        self.nudge = asyncio.Event()

    async def run(self) -> None:
        """Until it is cancelled. After any failure it starts again from the state, which is always safe."""
        options, host, scratch, _ = self.shared
        with scratch.timetable() as timetable:
            journal = Journal(options, host, self.place.partition, timetable)
            while True:
                try:
                    await self._hold(journal)
                except (ClientError, UnreadableState) as error:
                    self.setback.note(error)
                if self.setback.is_lasting:
                    _release(self.waiters)
                await host.clock.wait(self.nudge, self.setback.wait_ms)

    def settle(self) -> asyncio.Future[None]:
        """Done once all that is due by now has been delivered, or cannot be."""
        self.waiters.append(waiter := asyncio.get_running_loop().create_future())
        self.setback.retry_now()
        self.nudge.set()
        return waiter

    async def _hold(self, journal: Journal) -> None:
        options, host, _, creates_targets = self.shared
        async with AsyncAdmin(_host=host, **options) as admin, contextlib.AsyncExitStack() as stack:
            source, state_topic_id = await set_up(admin, self.place.topic)
            await stack.enter_async_context(journal.holding(source, state_topic_id))
            reader = await stack.enter_async_context(open_reader(options, host))
            await reader.partitions_for(source.name)  # Or it would warn of a missing topic while its first fetch waits.
            await reader.assign({self.place: rules.resume_position(source, journal.timetable.progress)})
            dispatcher = Dispatcher(options, host, admin, journal, source, self.place.partition, creates_targets)
            stack.callback(dispatcher.close)
            shift = _Shift(self, source, state_topic_id, admin, reader, journal, dispatcher)
            stack.callback(shift.hand_back_waiters)
            steady_ms = host.clock.monotonic_ms() + _STEADY_MS
            while True:
                await shift.turn()
                if host.clock.monotonic_ms() >= steady_ms:
                    self.setback.clear()


class _Shift:
    """A worker's rounds, from one takeover to the next failure."""

    def __init__(
        self,
        worker: Worker,
        source: Source,
        state_topic_id: str,
        admin: AsyncAdmin,
        reader: Reader,
        journal: Journal,
        dispatcher: Dispatcher,
    ) -> None:
        self._worker, self._place, self._clock = worker, worker.place, worker.shared.host.clock
        self._source, self._state_topic_id = source, state_topic_id
        self._admin, self._reader, self._journal, self._dispatcher = admin, reader, journal, dispatcher
        self._mark: _Mark | None = None
        self._read_ms = -1  # Every cancellation from before this time has been taken in.
        self._settling: list[asyncio.Future[None]] = []
        self._has_more_due = False
        self._next_mark_ms = 0.0
        self._trim_ms = self._clock.now_ms() + TRIM_INTERVAL_MS
        self._trimmed = 0
        self._trimmable = self._taken_in()

    def hand_back_waiters(self) -> None:
        self._worker.waiters += [*self._settling, *(self._mark.waiters if self._mark else ())]

    async def turn(self) -> None:
        if self._mark is None and (self._worker.waiters or self._until_due_ms() <= 0):
            await self._take_mark()
        await self._take_in(await self._poll())
        if self._mark is not None and self._has_read(self._mark):
            self._read_ms, self._settling, self._mark = self._mark.time_ms, self._settling + self._mark.waiters, None
        self._has_more_due = await self._dispatcher.deliver(self._due_limits())
        await self._dispatcher.bury()
        if abs(self._clock.now_ms() - self._trim_ms + TRIM_INTERVAL_MS) >= TRIM_INTERVAL_MS:
            await self._tidy()
        if self._settling and self._is_settled():
            _release(self._settling)

    def _until_due_ms(self) -> float:
        dispatcher, clock = self._dispatcher, self._clock
        waits_ms = (dispatcher.delivery.wait_ms, self._next_mark_ms - clock.monotonic_ms())
        return max(dispatcher.first_due_ms() - clock.now_ms(), *waits_ms)

    async def _take_mark(self) -> None:
        worker, now_ms = self._worker, self._clock.now_ms()
        self._next_mark_ms = self._clock.monotonic_ms() + _TICK_MS
        count = len(worker.waiters)
        if count:
            self._dispatcher.retry_now()
        end = (await self._reader.end_offsets([self._place]))[self._place]
        if end < self._offset():
            await self._check_topics()
        self._mark, worker.waiters = _Mark(now_ms, end, worker.waiters[:count]), worker.waiters[count:]

    def _taken_in(self) -> int:
        return rules.resume_position(self._source, self._journal.timetable.progress).offset

    def _offset(self) -> int:
        position = self._reader.positions().get(self._place)
        return -1 if position is None else position.offset

    def _has_read(self, mark: _Mark) -> bool:
        return self._offset() >= mark.offset

    def _due_limits(self) -> dict[Lane, int]:
        """A cancellation that was stored in time always counts. What has no id need not wait for a backlog."""
        now_ms = self._clock.now_ms()
        is_behind = self._mark is not None and now_ms - self._mark.time_ms > _BEHIND_MS
        read_ms = min(self._read_ms, now_ms)
        return {Lane.PLAIN: now_ms if is_behind else read_ms, Lane.CANCELLABLE: read_ms}

    def _is_settled(self) -> bool:
        dispatcher = self._dispatcher
        has_delivered = dispatcher.first_due_ms() > self._read_ms or dispatcher.delivery.is_lasting
        return has_delivered and (not dispatcher.has_dead_letters() or dispatcher.burial.is_lasting)

    def _wait_ms(self) -> float:
        if self._has_more_due or (self._mark is None and self._worker.waiters):
            return 0
        if self._mark is not None:
            return 0 if self._has_read(self._mark) else _MARKER_LOOK_MS
        burial_ms = self._dispatcher.burial.wait_ms if self._dispatcher.has_dead_letters() else math.inf
        return max(min(self._until_due_ms(), burial_ms, _MAX_SLEEP_MS), 0)

    async def _poll(self) -> list[RawRecord]:
        """A nudge cancels the poll, which loses no record."""
        nudge, wait_ms = self._worker.nudge, self._wait_ms()
        nudge.clear()
        polling = asyncio.ensure_future(self._reader.poll(wait_ms / 1000))
        nudged = asyncio.ensure_future(nudge.wait())
        try:
            await asyncio.wait([polling, nudged], return_when=asyncio.FIRST_COMPLETED)
        finally:
            polling.cancel()
            nudged.cancel()
            await asyncio.gather(polling, nudged, return_exceptions=True)
        try:
            return [] if polling.cancelled() else polling.result()
        except LogTruncated as error:
            self._reader.seek(self._place, error.divergence)
            return []

    async def _take_in(self, records: list[RawRecord]) -> None:
        if records:
            timetable = self._journal.timetable
            if records[0].offset < max(self._taken_in(), 1):  # The log is new, or was cut.
                await self._check_topics()
                self._trimmable = self._trimmed = 0
            source, shared = self._source, self._worker.shared
            buried = await bury_oversize(shared.options, shared.host, self._admin, source, records)
            await self._journal.commit(rules.take_in(source, timetable.progress, records, timetable.numbers_of, buried))

    async def _check_topics(self) -> None:
        source = self._source
        found = await self._admin.describe_topics([source.name, source.state_topic])
        is_same = (found[source.name].topic_id, found[source.state_topic].topic_id) == (
            source.topic_id,
            self._state_topic_id,
        )
        if not is_same or len(found[source.name].partitions) != source.partition_count:
            raise _Outdated(f"{source.name} or its state topic has changed.")

    async def _tidy(self) -> None:
        """Trims only what was taken in an interval ago, since a listing may be reading the rest."""
        self._trim_ms = self._clock.now_ms() + TRIM_INTERVAL_MS
        await self._check_topics()
        before, self._trimmable = self._trimmable, self._taken_in()
        if before > self._trimmed:
            results = await self._admin.delete_records({self._place: before}, partial=True)
            self._trimmed = before
            for error in results.errors.values():
                logger.warning("cannot trim %s, which grows meanwhile: %s", self._place, error)


def _release(waiters: list[asyncio.Future[None]]) -> None:
    while waiters:
        if not (waiter := waiters.pop()).done():
            waiter.set_result(None)
