"""Wires a consumer's parts together, runs its work in the background, and waits for that on the caller's behalf."""

import asyncio
import contextlib
import math
import re
from collections.abc import Callable, Iterable

from ottla.client.cluster import Cluster
from ottla.client.consumer.classic import ClassicMember
from ottla.client.consumer.commits import Commits
from ottla.client.consumer.config import Callbacks, ConsumerConfig
from ottla.client.consumer.fetcher import Fetcher
from ottla.client.consumer.handout import Handout
from ottla.client.consumer.holdings import Holdings
from ottla.client.consumer.incremental import IncrementalMember
from ottla.client.consumer.membership import Membership, Parts, Solo
from ottla.client.consumer.parcel import Decoders
from ottla.client.consumer.progress import LOOK_INTERVAL_MS, Progress
from ottla.client.consumer.subscription import Subscription
from ottla.client.consumer.waiting import Signal
from ottla.client.errors import ClientError, CommitFailed, InvalidUse, OutcomeUnknown, TimedOut
from ottla.client.group_offsets import GroupOffsets
from ottla.client.records import GroupMetadata
from ottla.host import Host, Timer
from ottla.host.tasks import Tasks


class Engine:
    """Nothing runs until the caller first waits, so that a consumer can be set up in any order."""

    def __init__(self, host: Host, config: ConsumerConfig, decoders: Decoders) -> None:
        self.config = config
        self.clock = host.clock
        self.cluster = Cluster(host, config, creates_topics=config.allow_auto_create_topics)
        self._tasks = Tasks()
        self.group = None if config.group_id is None else GroupOffsets(self.cluster, config.group_id)
        self.commits = Commits(self.group, config.group_id, self._tasks) if self.group and config.group_id else None
        self.subscription = Subscription(self.cluster, config)
        self.holdings = Holdings(self.cluster, config, self.commits, self.note_change)
        self.handout = Handout(self.holdings, decoders, self.clock, self._note_room)
        self.fetcher = Fetcher(self.cluster, config, self.group, self._stir)
        self.membership: Membership | None = None
        self.post: Callable[[Callable[[], object]], object] = lambda call: call()  # From the caller to the loop.
        self._member_task: asyncio.Task[None] | None = None
        self._news = Signal(self.clock)
        self._progress = Progress(self.clock, config.default_api_timeout_ms)
        self._timer: Timer | None = None
        self._is_running = False

    @property
    def is_settled(self) -> bool:
        """Whether it knows which partitions to read."""
        return self.membership is None or (self.membership.is_settled and self.subscription.obstacle is None)

    def subscribe(self, topics: Iterable[str], pattern: str | re.Pattern[str] | None, callbacks: Callbacks) -> None:
        if self.membership is None and self.holdings.cursors:
            raise InvalidUse("this consumer was assigned its partitions, so it cannot subscribe. Unsubscribe first.")
        self.subscription.choose(topics, pattern)
        self.holdings.callbacks = callbacks
        if self.membership is None:
            parts = Parts(self.cluster, self.config, self.subscription, self.holdings, self.handout)
            member = ClassicMember if self.config.group_protocol == "classic" else IncrementalMember
            self.membership = member(parts, self.commits) if self.commits else Solo(parts)
        self._stir()

    async def unsubscribe(self, reason: str, timeout_ms: float) -> None:
        """Heartbeats go on through the callback and the last commit. The callback's time is not counted."""
        try:
            await self.holdings.release()
        except Exception:
            await self.leave(reason, timeout_ms)
            raise
        await self.leave(reason, timeout_ms)

    async def leave(self, reason: str, timeout_ms: float) -> None:
        deadline_ms = self.clock.monotonic_ms() + timeout_ms
        if self.commits:
            with contextlib.suppress(TimeoutError):
                async with self.clock.timeout(timeout_ms):
                    await self.commits.flush()
            self.commits.refuse(CommitFailed("the consumer gave up its partitions before its coordinator answered."))
        membership, task = self.membership, self._member_task
        try:
            if task:
                task.cancel()
                await asyncio.wait([task])  # Its parts run until then, and must not report an empty subscription.
        finally:
            self.membership = self._member_task = None
            self.holdings.forget()
            self.subscription.watch(())
            self.subscription.choose((), None)
        if membership and task:
            if self.commits:
                self.commits.member = GroupMetadata(self.commits.member.group_id)
            if (left_ms := deadline_ms - self.clock.monotonic_ms()) > 0:
                await membership.leave(reason, left_ms)

    def stop_handing_out(self) -> None:
        self.handout.is_closed = True
        self.note_change()

    async def close(self) -> None:
        self._is_running = False
        self.cluster.close()
        self._news.notify()
        if self._timer:
            self._timer.cancel()
        await self._tasks.close()
        await self.fetcher.errands.close()
        if self.commits:
            self.commits.give_up(OutcomeUnknown("the consumer was closed before its coordinator answered."))

    async def wait_for_records(self, deadline_ms: float, is_done: Callable[[], bool]) -> None:
        """Until some cursor has news. Callbacks run meanwhile."""
        holdings = self.holdings
        if self.handout.is_closed:
            return
        if self.membership is None and not holdings.cursors:
            await holdings.run_calls()
            raise InvalidUse("this consumer has nothing to read. Give it topics, or call subscribe() or assign().")
        self._start()
        has_waited = False
        while not self.handout.is_closed:
            self._check_tasks()
            if holdings.needs_caller:
                await holdings.serve()
            if not holdings.needs_caller and any(cursor.has_news for cursor in holdings.cursors.values()):
                self._progress.note_records()
                return
            self._check_progress()
            left_ms = deadline_ms - self.clock.monotonic_ms()
            if is_done() or (left_ms <= 0 and has_waited):
                return
            has_waited = True
            if left_ms <= 0 or holdings.needs_caller:
                await asyncio.sleep(0)  # A caller that polls in a loop without waiting must not starve the fetches.
            else:
                await self._news.wait(max(min(left_ms, LOOK_INTERVAL_MS), 1))

    async def wait_until(self, goal: str, condition: Callable[[], object], *, serves: bool = False) -> None:
        """Within default_api_timeout_ms. Only if it `serves` can partitions come and go meanwhile."""
        timeout_ms = self.config.default_api_timeout_ms
        deadline_ms = self.clock.monotonic_ms() + timeout_ms
        self._start()
        while not condition():
            self.cluster.check_open()
            self._check_tasks()
            if serves and self.holdings.needs_caller and not self.holdings.is_serving:
                await self.holdings.serve()
                continue
            if (left_ms := deadline_ms - self.clock.monotonic_ms()) <= 0:
                cause = self._obstacle() or "a broker is silent, or the group has more members than partitions."
                raise TimedOut(f"could not {goal} within {timeout_ms} ms: {cause}")
            self._check_progress()
            if serves:
                self.handout.note_call()
            await self._news.wait(max(min(left_ms, LOOK_INTERVAL_MS), 1))

    def note_change(self) -> None:
        self.handout.interrupt()
        self.subscription.hold(dict.fromkeys(place.topic for place in self.holdings.cursors))
        self._stir()

    def _start(self) -> None:
        self.cluster.check_open()
        if not self._is_running:
            self._is_running = True
            self._tasks.spawn(self._look_out())
            if self.commits:
                self._tasks.spawn(self._commit_at_intervals())
        if self.membership and self._member_task is None:
            self.handout.note_call()
            self._member_task = self._tasks.spawn(self.membership.run())
        self._stir()

    def _stir(self) -> None:
        """After anything that may let a request go out, or a wait end."""
        self._news.notify()
        if not self._is_running:
            return
        self.subscription.update()
        if self._timer:
            self._timer.cancel()
        wait_ms = self.fetcher.start_visits(self.holdings.cursors)
        self._timer = self.clock.call_later(max(wait_ms, 1), self._tasks.guarded(self._stir))

    def _note_room(self) -> None:
        """On the caller's thread."""
        if self.fetcher.is_held_back:
            self.post(self._stir)

    async def _look_out(self) -> None:
        """Warns while other partitions keep the caller busy, and asks again about topics that are missing."""
        while True:
            await self.clock.sleep(max(min(self.config.retry_backoff_max_ms, 1000), 10))
            self._progress.note(self._obstacle())
            if self.membership and self._member_task and self.membership.awaits_topics:
                self.cluster.doubt_metadata()
                self._stir()

    async def _commit_at_intervals(self) -> None:
        while self.holdings.commits_by_itself:
            await self.clock.sleep(self.config.auto_commit_interval_ms)
            if not self.holdings.is_serving:  # The callback may have yet to store what was handed out.
                self.holdings.commit_finished(repeats=self.membership is None)

    def _check_tasks(self) -> None:
        self.fetcher.errands.check()
        if self._tasks.failure is not None:
            raise self._tasks.failure

    def _check_progress(self) -> None:
        """A failure that will not pass by itself is raised once for each attempt that meets it."""
        obstacle = self._obstacle()
        if obstacle and not obstacle.is_retriable:
            self.fetcher.errands.errors.clear()
            if self.membership:
                self.membership.obstacle = None
            raise obstacle
        self._progress.check(obstacle)

    def _obstacle(self) -> ClientError | None:
        if self.membership and self.membership.obstacle:
            return self.membership.obstacle
        if missing := self.subscription.obstacle:
            has_answer = bool(self.cluster.metadata.brokers)
            return self.fetcher.errands.errors.get("metadata", missing if has_answer else None)
        return self.fetcher.obstacle(self.holdings.cursors)


def deadline_after(engine: Engine, timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise InvalidUse(f"timeout={timeout!r} cannot be waited for. Pass seconds, or None to wait without a limit.")
    return engine.clock.monotonic_ms() + timeout * 1000
