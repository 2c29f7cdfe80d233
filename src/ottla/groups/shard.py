"""The shell around the rules for one partition of __consumer_offsets: it appends, replays, replies and keeps time.

The state is that at the end of the log, and no reply that was worked out from it leaves before the high watermark
gets there. So a read shows only what is committed. A refused append is never replayed, so it leaves nothing to undo.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from ottla.groups import loading, routing
from ottla.groups.answers import Answer
from ottla.groups.classic import upkeep
from ottla.groups.config import GroupConfig
from ottla.groups.effects import NEVER, Effects, Moment, Reply, Steps
from ottla.groups.expiry import expire_offsets
from ottla.groups.offsets import drop_deleted_topics
from ottla.groups.planner import Planner
from ottla.groups.state import ShardState
from ottla.host.clock import Clock, Pacer, Timer
from ottla.host.tasks import Tasks
from ottla.metadata.image import ClusterImage
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Marker
from ottla.protocol.offsets_topic import GroupMetadataValue, GroupRecord, OffsetCommitKey, encode_record
from ottla.replication.journal import Journal, outcome
from ottla.replication.partition import Batches, Partition

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Shard:
    """Lasts for one leader epoch of its partition."""

    def __init__(
        self,
        clock: Clock,
        tasks: Tasks,
        config: GroupConfig,
        partition: Partition,
        image: ClusterImage,
        turn: asyncio.Lock,
    ) -> None:
        """Shards hold `turn` for long work, or a request would wait for a slice of each."""
        self._clock, self._tasks, self._turn = clock, tasks, turn
        self.partition = partition
        self._journal = Journal(partition, config.commit_timeout_ms)
        self._timers: dict[str, tuple[float, Timer]] = {}
        self._sweeping: asyncio.Task[None] | None = None  # For the offsets of deleted topics.
        self.state = ShardState(config, image)
        self._planner = Planner(clock, tasks, self.state, self.carry_out)
        self._loading = tasks.spawn(self._load()) if self.status else None

    @property
    def is_current(self) -> bool:
        return self._journal.is_current

    @property
    def status(self) -> ErrorCode:
        """What a request is refused with, if anything."""
        return self._journal.status

    def check_ready(self) -> None:
        self._journal.check_ready()

    def follow(self, image: ClusterImage, has_changed_topics: bool, has_lost_topics: bool) -> None:
        self.state.image = image
        if has_changed_topics:
            self.state.topics_version += 1
            for group_id in self.state.consumer_groups:
                self._planner.consider(group_id)
        if has_lost_topics and self.status is ErrorCode.NONE:
            self._start_sweep()

    def close(self) -> None:
        self._journal.status = ErrorCode.NOT_COORDINATOR
        for work in (self._loading, self._sweeping):
            if work is not None:
                work.cancel()
        self._planner.close()
        for _, timer in self._timers.values():
            timer.cancel()
        self._timers.clear()
        _send(upkeep.give_up(self.state).replies)

    def now(self) -> Moment:
        return Moment.of(self._clock)

    def run(self, group_id: str, steps: Steps[T], now: Moment) -> T:
        """Takes a rule to its end without a pause. Raises the rule's Refusal, or the log's."""
        try:
            while True:
                if (effects := next(steps)) and (error := self.carry_out(group_id, effects, now)):
                    raise Refusal(error, f"the group's partition refused its records with {error.name}")
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            self.watch(group_id, now)

    def watch(self, group_id: str, now: Moment) -> None:
        """Arranges for what a rule has left for later."""
        self._set_timer(group_id, now)
        self._planner.consider(group_id)

    def carry_out(self, group_id: str, effects: Effects, now: Moment) -> ErrorCode:
        """Returns the error with which the log refused the records, or NONE."""
        error = ErrorCode.NONE
        try:
            if effects.records:
                self._write(effects.records, now, effects)
        except Refusal as refusal:
            error = refusal.code
            _send(effects.replies, error)
            key, value = effects.records[0]
            is_classic_group = isinstance(value, GroupMetadataValue)
            if is_classic_group or (error is ErrorCode.MESSAGE_TOO_LARGE and not isinstance(key, OffsetCommitKey)):
                logger.warning("cannot store group %r in %s: %s", group_id, self.partition, refusal)
            if is_classic_group:
                self.carry_out(group_id, upkeep.write_refused(self.state, now, group_id), now)
        else:
            if effects.replies:
                self._send_once_committed(effects.replies)
        self._set_timer(group_id, now)
        return error

    async def expire_offsets(self) -> None:
        """Tombstones that the log refuses are left to the next time."""
        pacer = Pacer(self._clock)
        for group in self.state.every_group():
            if self.status:
                return
            now = self.now()
            self.carry_out(group.group_id, expire_offsets(self.state, now, group.group_id), now)
            await pacer.breathe()

    def append_marker(self, marker: Marker) -> int:
        end_offset = self._journal.append_marker(marker)
        self.state.replay_marker(marker)
        return end_offset

    def once_committed(self, result: T, failed: Callable[[ErrorCode], T]) -> Answer[T]:
        """Holds back a result until the state that it came from can no longer be lost."""
        if self._journal.is_committed:
            return result
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def finish(error: ErrorCode) -> None:
            if not answer.done():  # Its connection may have closed.
                answer.set_result(failed(error) if error else result)

        self._after_commit(finish)
        return answer

    def _send_once_committed(self, replies: list[Reply]) -> None:
        if self._journal.is_committed:
            _send(replies)
        else:
            self._after_commit(lambda error: _send(replies, error))

    def _after_commit(self, callback: Callable[[ErrorCode], object]) -> None:
        committed = self._journal.when_committed()
        guarded = self._tasks.guarded(lambda: callback(outcome(committed)))
        committed.add_done_callback(lambda _: guarded())

    def _write(self, records: list[GroupRecord], now: Moment, effects: Effects) -> None:
        try:
            self._journal.append(map(encode_record, records), now.timestamp_ms, effects.producer)
        except Refusal as refusal:
            if refusal.code is not ErrorCode.MESSAGE_TOO_LARGE or not effects.is_divisible or len(records) == 1:
                raise
            self._write(records[: len(records) // 2], now, effects)
            self._write(records[len(records) // 2 :], now, effects)
        else:
            for record in records:
                self.state.replay(record, now, effects.producer.producer_id)

    def _set_timer(self, group_id: str, now: Moment) -> None:
        group = self.state.any_group(group_id)
        wake_at_ms = NEVER if group is None else group.wake_at_ms
        set_for_ms, timer = self._timers.get(group_id, (NEVER, None))
        if wake_at_ms == set_for_ms:
            return
        if timer is not None:
            timer.cancel()
            del self._timers[group_id]
        if wake_at_ms != NEVER:
            # A loop may round a delay down. Waking early does nothing, and must not spin.
            delay_ms = max(math.ceil(wake_at_ms - now.monotonic_ms), 1)
            timer = self._clock.call_later(delay_ms, self._tasks.guarded(lambda: self._wake(group_id)))
            self._timers[group_id] = wake_at_ms, timer

    def _wake(self, group_id: str) -> None:
        del self._timers[group_id]
        self._run_unasked(group_id, routing.expire)

    def _run_unasked(self, group_id: str, rule: Callable[[ShardState, Moment, str], Steps[None]]) -> None:
        """There is nobody to tell if the log refuses. The group's timer or the planner tries again."""
        now = self.now()
        with contextlib.suppress(Refusal):
            self.run(group_id, rule(self.state, now, group_id), now)

    async def _load(self) -> None:
        if (state := await self._journal.load(self._clock, self._replay_log)) is None:
            return
        state.image, self.state = self.state.image, state
        self._planner = Planner(self._clock, self._tasks, state, self.carry_out)
        pacer = Pacer(self._clock)
        for group in state.every_group():
            if group.members and state.any_group(group.group_id) is group:
                self._run_unasked(group.group_id, routing.take_over)
                await pacer.breathe()
        self._start_sweep()

    async def _replay_log(self, log: AsyncIterator[Batches]) -> ShardState:
        async with self._turn:
            return await loading.load(self.state.config, self._clock, log)

    def _start_sweep(self) -> None:
        if self._sweeping is not None:
            self._sweeping.cancel()
        self._sweeping = self._tasks.spawn(self._sweep()) if self.state.offsets else None

    async def _sweep(self) -> None:
        """Tombstones that the log refuses are left to the next sweep."""
        async with self._turn:
            pacer = Pacer(self._clock)
            for group_id in list(self.state.offsets):
                if (effects := drop_deleted_topics(self.state, self.state.image, group_id)).records:
                    self.carry_out(group_id, effects, self.now())
                await pacer.breathe()


def _send(replies: list[Reply], error: ErrorCode = ErrorCode.NONE) -> None:
    for waiter, response in replies:
        if not waiter.done():
            waiter.set_result(type(response)(error_code=error) if error else response)
