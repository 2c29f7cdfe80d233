"""Copies from one leader every partition that this broker follows there, over one connection and one fetch session."""

import asyncio
import logging
from typing import NamedTuple

from ottla.host import Timer
from ottla.net.channel import Channel, ChannelClosed
from ottla.protocol.apis import FETCH
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.fetch import (
    DivergingEpoch,
    FetchedPartition,
    FetchPartition,
    FetchRequest,
    FetchResponse,
    FetchTopic,
    ForgottenTopic,
    ReplicaState,
)
from ottla.replication.context import Context
from ottla.replication.partition import Partition
from ottla.replication.peers import connect_to_peer
from ottla.replication.sessions import NO_SESSION, OPENING_EPOCH, next_epoch
from ottla.storage.folders import PartitionKey
from ottla.storage.log import Log
from ottla.storage.truncation import restart_at, truncate

logger = logging.getLogger(__name__)

_MIN_BACKOFF_MS, _MAX_BACKOFF_MS = 10, 1000
# How long a new partition waits for the fetch under way before that is abandoned, with its connection.
_PATIENCE_MS = 5
# The next fetch must then name every partition again. In a larger session, that pays only for a tenth as many changes.
_SMALL_SESSION, _NAMED_PER_CHANGE = 500, 10
# The longest wait of a fetch while partitions are joining or paused. Such a fetch need not be abandoned for the next.
_BRIEF_WAIT_MS = 20
_THROTTLE_PAUSE_MS = 100
# These mean that one of the two brokers has yet to hear some news.
_PASSING_ERRORS = (
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.UNKNOWN_LEADER_EPOCH,
    ErrorCode.FENCED_LEADER_EPOCH,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
)
_NOTHING = memoryview(b"")


class _Asked(NamedTuple):
    partition: Partition
    wanted: FetchPartition
    is_throttled: bool


class Fetcher:
    def __init__(self, context: Context, leader_id: int) -> None:
        self._context = context
        self._leader_id = leader_id
        self._following: dict[PartitionKey, Partition] = {}
        self._asked: dict[PartitionKey, _Asked] = {}  # The session, as the leader has it.
        self._changed: dict[PartitionKey, None] = {}  # Where it may differ from what is wanted now.
        self._paused: dict[PartitionKey, Timer] = {}
        self._backoff_ms: dict[PartitionKey, int] = {}
        self._session_id, self._session_epoch = NO_SESSION, OPENING_EPOCH
        self._channel: Channel | None = None
        self._has_work = asyncio.Event()
        self._impatience: Timer | None = None
        self._has_newcomers = self._is_brief = False
        self._is_running = False

    def follow(self, partition: Partition) -> None:
        """Also when the leader stays and its epoch changes."""
        self.drop(partition.key)
        self._following[partition.key] = partition
        self._resume(partition.key)
        if not self._is_running:
            self._is_running = True
            self._context.tasks.spawn(self._run())

    def drop(self, key: PartitionKey) -> None:
        self._following.pop(key, None)
        self._backoff_ms.pop(key, None)
        if (timer := self._paused.pop(key, None)) is not None:
            timer.cancel()
        if key in self._asked:
            self._changed[key] = None
        if not self._following:
            self._has_work.set()
            self._hurry()

    def _pause(self, key: PartitionKey, delay_ms: int) -> None:
        if key in self._following and key not in self._paused:
            self._paused[key] = self._context.clock.call_later(delay_ms, lambda: self._resume(key))
            self._changed[key] = None

    def _resume(self, key: PartitionKey) -> None:
        self._paused.pop(key, None)
        self._changed[key] = None
        self._has_newcomers = True
        self._has_work.set()
        self._hurry()

    def _hurry(self) -> None:
        if self._impatience is None and self._channel is not None and self._channel.in_flight:
            self._impatience = self._context.clock.call_later(_PATIENCE_MS, self._abandon_fetch)

    def _abandon_fetch(self) -> None:
        pays = len(self._asked) <= max(_SMALL_SESSION, _NAMED_PER_CHANGE * len(self._changed))
        if self._channel is not None and (not self._following or (pays and not self._is_brief)):
            self._channel.close()
        else:
            self._impatience = None

    async def _run(self) -> None:
        backoff_ms = _MIN_BACKOFF_MS
        try:
            while self._following:
                try:
                    await self._fetch_once()
                    backoff_ms = _MIN_BACKOFF_MS
                except ChannelClosed as error:
                    self._session_epoch = OPENING_EPOCH
                    if self._impatience is None:
                        if backoff_ms == _MIN_BACKOFF_MS:
                            logger.info("cannot fetch from broker %d: %s", self._leader_id, error)
                        self._has_work.clear()
                        await self._context.clock.wait(self._has_work, backoff_ms)
                        backoff_ms = min(2 * backoff_ms, _MAX_BACKOFF_MS)
                    self._calm_down()
        finally:
            self._is_running, self._session_epoch = False, OPENING_EPOCH
            self._calm_down()
            for timer in self._paused.values():
                timer.cancel()
            if self._channel is not None:
                self._channel.close()

    def _calm_down(self) -> None:
        if self._impatience is not None:
            self._impatience.cancel()
            self._impatience = None

    async def _fetch_once(self) -> None:
        context = self._context
        if self._channel is None or self._channel.is_closed:
            self._session_epoch = OPENING_EPOCH
            self._channel = await connect_to_peer(context, self._leader_id)
        request = self._next_request()
        if not self._asked and not request.forgotten_topics_data:
            self._has_work.clear()
            if self._following:
                await self._has_work.wait()
            return
        timeout_ms = context.config.fetch_wait_ms + context.config.socket_timeout_ms
        response = await self._channel.call(FETCH, request, FETCH.max_version, timeout_ms, borrow=True)
        self._calm_down()
        self._session_id = response.session_id
        is_in_session = self._session_id != NO_SESSION and not response.error_code
        self._session_epoch = next_epoch(self._session_epoch) if is_in_session else OPENING_EPOCH
        await self._take(response)

    def _next_request(self) -> FetchRequest:
        context, config = self._context, self._context.config
        if self._session_epoch == OPENING_EPOCH:
            # Those that had news last go last, so that every partition gets its turn within max_bytes.
            self._changed = dict.fromkeys(
                [*(key for key in self._following if key not in self._changed), *self._changed]
            )
            self._asked = {}
        topics: dict[bytes, list[FetchPartition]] = {}
        forgotten: dict[bytes, list[int]] = {}
        changed, self._changed = self._changed, {}
        for key in changed:
            if (asked := self._ask(key)) is not None:
                self._asked[key] = asked
                topics.setdefault(key[0], []).append(asked.wanted)
            elif self._asked.pop(key, None) is not None:
                forgotten.setdefault(key[0], []).append(key[1])
        self._is_brief, self._has_newcomers = self._has_newcomers or bool(self._paused), False
        return FetchRequest(
            replica_state=ReplicaState(context.broker_id, context.broker_epoch),
            max_wait_ms=min(config.fetch_wait_ms, _BRIEF_WAIT_MS) if self._is_brief else config.fetch_wait_ms,
            min_bytes=1,
            max_bytes=config.fetch_response_bytes,
            session_id=self._session_id,
            session_epoch=self._session_epoch,
            topics=[FetchTopic("", topic_id, partitions) for topic_id, partitions in topics.items()],
            forgotten_topics_data=[ForgottenTopic("", topic_id, indexes) for topic_id, indexes in forgotten.items()],
        )

    def _ask(self, key: PartitionKey) -> _Asked | None:
        """None for a partition that is not to be fetched now."""
        partition, context = self._following.get(key), self._context
        if partition is None or partition.is_offline or key in self._paused:
            return None
        log, max_bytes, throttle = partition.log, context.config.fetch_partition_bytes, context.follower_throttle
        # A fetch vouches for all before its offset, so that must be as durable as the topic asks.
        if partition.is_truncating or log.settled_offset < log.end_offset:
            self._pause(key, _MIN_BACKOFF_MS)
            return None
        is_throttled = context.broker_id not in partition.state.isr and throttle.applies(
            partition.config.throttled_as_follower, partition.index, context.broker_id
        )
        if is_throttled and (max_bytes := min(max_bytes, throttle.allowance())) <= 0:
            self._pause(key, _THROTTLE_PAUSE_MS)
            return None
        wanted = FetchPartition(
            partition.index, partition.leader_epoch, log.end_offset, log.epochs.latest, log.start_offset, max_bytes
        )
        if context.config.reads_from_followers:  # The leader then answers as soon as it has a higher one.
            wanted.high_watermark = log.high_watermark
        return _Asked(partition, wanted, is_throttled)

    async def _take(self, response: FetchResponse) -> None:
        """Records are copied before the first wait, as they are a view of the connection's buffer."""
        later: list[tuple[_Asked, FetchedPartition]] = []
        unflushed = []
        for topic in response.responses:
            for result in topic.partitions:
                asked = self._asked.get((topic.topic_id, result.partition_index))
                if asked is None or not self._is_current(asked):
                    continue
                if result.error_code or result.diverging_epoch is not None:
                    later.append((asked, result))
                    continue
                partition = asked.partition
                records = result.records if isinstance(result.records, memoryview) else _NOTHING
                if records:
                    self._changed[partition.key] = None
                    if asked.is_throttled:
                        self._context.follower_throttle.spend(len(records))
                try:
                    partition.copy(records, result.high_watermark, result.log_start_offset)
                    self._backoff_ms.pop(partition.key, None)
                except Refusal as refusal:
                    self._back_off(partition, refusal)
                if partition.log.start_offset != asked.wanted.log_start_offset:  # DeleteRecords waits to hear it.
                    self._changed[partition.key] = None
                if partition.log.high_watermark > asked.wanted.high_watermark:
                    self._changed[partition.key] = None
                if partition.log.settled_offset < partition.log.end_offset:
                    unflushed.append(partition.when_settled())
        for asked, result in later:
            if self._is_current(asked):
                try:
                    await self._realign(asked.partition, result)
                except Refusal as refusal:
                    self._back_off(asked.partition, refusal)
        for settled in unflushed:
            await settled

    def _is_current(self, asked: _Asked) -> bool:
        """Whether an answer to this question still means anything."""
        partition, wanted = asked.partition, asked.wanted
        return (
            self._following.get(partition.key) is partition
            and (partition.leader_epoch, partition.log.end_offset) == (wanted.current_leader_epoch, wanted.fetch_offset)
            and not (partition.is_offline or partition.is_truncating)
        )

    async def _realign(self, partition: Partition, result: FetchedPartition) -> None:
        log = partition.log
        self._changed[partition.key] = None
        if result.diverging_epoch is not None:
            offset = truncation_offset(log, result.diverging_epoch)
            logger.info("%s: dropping offsets %d to %d, which the leader lacks", partition, offset, log.end_offset - 1)
            await partition.rewind(truncate(log, offset))
        elif result.error_code == ErrorCode.OFFSET_OUT_OF_RANGE and result.log_start_offset >= 0:
            logger.info("%s: starting again at the leader's first offset, %d", partition, result.log_start_offset)
            await partition.rewind(restart_at(log, result.log_start_offset))
        else:
            code = ErrorCode(result.error_code)
            raise Refusal(code, f"the leader answers {code.name}")

    def _back_off(self, partition: Partition, refusal: Refusal) -> None:
        if self._following.get(partition.key) is not partition:
            return
        if refusal.code not in _PASSING_ERRORS and partition.key not in self._backoff_ms:
            logger.warning("cannot copy %s from broker %d: %s", partition, self._leader_id, refusal)
        delay_ms = self._backoff_ms.get(partition.key, _MIN_BACKOFF_MS)
        self._backoff_ms[partition.key] = min(2 * delay_ms, _MAX_BACKOFF_MS)
        self._pause(partition.key, delay_ms)


def truncation_offset(log: Log, diverging: DivergingEpoch) -> int:
    """Where the leader's epoch ends on whichever side ends it first (KIP-101, KIP-279). Never the high watermark."""
    return min(diverging.end_offset, log.epochs.end_of(diverging.epoch, log.end_offset)[1])
