"""The consumer's methods, for callers on an event loop. The blocking consumer is made from them."""

import asyncio
import functools
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Generic, Literal, Self, Unpack, overload

from ottla.client.consumer.arguments import (
    Offsets,
    Partitions,
    as_partition,
    as_partitions,
    as_position,
    as_positions,
    as_timestamp,
)
from ottla.client.consumer.commits import Commits
from ottla.client.consumer.config import Callbacks, ConsumerConfig, ConsumerKeywords, SubscribeKeywords
from ottla.client.consumer.engine import Engine, deadline_after
from ottla.client.consumer.handout import Offer
from ottla.client.consumer.lookups import look_up
from ottla.client.consumer.parcel import NOWHERE, Decoders
from ottla.client.consumer.reading import Reading
from ottla.client.errors import ClientError, CorruptRecords, InvalidUse, UndecodableRecord
from ottla.client.options import Servers, resolve, running_host
from ottla.client.records import ConsumerRecord, GroupMetadata, K, Position, TopicPartition, V
from ottla.client.serialization import Deserializer, decoder
from ottla.host import Host
from ottla.protocol.messages.list_offsets import EARLIEST, LATEST

logger = logging.getLogger("ottla.client")

CommitCallback = Callable[[dict[TopicPartition, Position], ClientError | None], object]

CLOSE_TIMEOUT_S = 30.0
_INTERRUPTED_CLOSE_TIMEOUT_MS = 5000
_STRIDE_MS = 10  # How long an iterator lets a handler that never awaits keep the loop from the heartbeats.


class AsyncConsumer(Generic[K, V]):
    """Reads topics, alone or as a member of a group. docs/consumer.md is its manual."""

    @overload
    def __init__(
        self: "AsyncConsumer[K, Any]",
        bootstrap_servers: Servers = None,
        topics: str | Iterable[str] = (),
        *,
        key_deserializer: Deserializer[K] | None = None,
        value_deserializer: Literal["json"],
        _host: Host | None = None,
        **options: Unpack[ConsumerKeywords],
    ) -> None: ...

    @overload
    def __init__(
        self,
        bootstrap_servers: Servers = None,
        topics: str | Iterable[str] = (),
        *,
        key_deserializer: Deserializer[K] | None = None,
        value_deserializer: Deserializer[V] | None = None,
        _host: Host | None = None,
        **options: Unpack[ConsumerKeywords],
    ) -> None: ...

    def __init__(
        self,
        bootstrap_servers: Servers = None,
        topics: str | Iterable[str] = (),
        *,
        key_deserializer: Any = None,
        value_deserializer: Any = None,
        _host: Host | None = None,
        **options: Any,
    ) -> None:
        wishes = {name: options.pop(name) for name in SubscribeKeywords.__annotations__ if name in options}
        config = resolve(ConsumerConfig, bootstrap_servers, options)
        decoders = Decoders(
            decoder(key_deserializer or config.key_deserializer, "key_deserializer"),
            decoder(value_deserializer or config.value_deserializer, "value_deserializer"),
        )
        self._engine = Engine(running_host(self, _host), config, decoders)
        self._holdings, self._handout = self._engine.holdings, self._engine.handout
        self._process_id = os.getpid()
        if topics or any(wish is not None for wish in wishes.values()):
            self.subscribe(topics, **wishes)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._close(CLOSE_TIMEOUT_S, error)

    async def close(self, timeout: float = CLOSE_TIMEOUT_S) -> None:
        """Commits if that is automatic, and leaves the group. While an exception is being handled, the records that
        were handed out last count as unfinished, and are not committed.
        """
        await self._close(timeout, sys.exception())

    def subscribe(self, topics: str | Iterable[str] = (), **keywords: Unpack[SubscribeKeywords]) -> None:
        """Replaces the topics, the `pattern` that whole names must match, and the callbacks."""
        self._check()
        pattern = keywords.pop("pattern", None)
        for name, callback in keywords.items():
            if name not in Callbacks._fields or not (callback is None or callable(callback)):
                raise InvalidUse(f"{name}={callback!r} is no callback. Pass a function as one of {Callbacks._fields}.")
        topics = [topics] if isinstance(topics, str) or not isinstance(topics, Iterable) else list(topics)
        if not topics and pattern is None:
            raise InvalidUse("there is nothing to subscribe to. Name topics or a pattern.")
        self._engine.subscribe(topics, pattern, Callbacks(*map(keywords.get, Callbacks._fields)))  # type: ignore[arg-type]

    async def unsubscribe(self) -> None:
        """Gives up every partition, subscribed or assigned, and leaves the group."""
        self._check()
        if self._holdings.is_serving:
            raise InvalidUse("a rebalance callback cannot unsubscribe. Do it after the poll, or close the consumer.")
        await self._engine.unsubscribe("it has unsubscribed", self._engine.config.default_api_timeout_ms)

    async def assign(self, partitions: Partitions | Offsets) -> None:
        """Reads exactly these partitions, and joins no group. A dict also says where each starts."""
        self._check()
        if self._engine.membership:
            raise InvalidUse("this consumer has subscribed, so it cannot be assigned partitions. Unsubscribe first.")
        starts = as_positions(partitions) if isinstance(partitions, Mapping | ConsumerRecord) else {}
        places = list(starts) if isinstance(partitions, Mapping | ConsumerRecord) else as_partitions(partitions)
        self._holdings.drop(self._holdings.cursors.keys() - places, commits=True)
        if self._engine.commits:
            await self._engine.commits.flush()
        self._holdings.add(places)
        self._holdings.seek(starts)

    def assignment(self) -> list[TopicPartition]:
        return sorted(self._holdings.cursors)

    def subscription(self) -> list[str]:
        """The topics, with those that the pattern has matched so far."""
        return list(self._engine.subscription.topics)

    async def poll(self, timeout: float | None = None) -> list[ConsumerRecord[K, V]]:
        """Up to max_poll_records, as soon as there are any, or none after `timeout` seconds. Safe to cancel."""
        self._check()
        deadline_ms = deadline_after(self._engine, timeout)
        return self._handout.take(await self._offer(Reading(self._engine, deadline_ms)))

    def __aiter__(self) -> AsyncIterator[ConsumerRecord[K, V]]:
        """Record by record, until the consumer is closed. Each counts as handed out only once it is yielded."""
        self._check()
        return self._iterate(Reading(self._engine))

    def read_to_end(self, ends: Mapping[TopicPartition, int] | None = None) -> AsyncIterator[ConsumerRecord[K, V]]:
        """Iterates up to each partition's present end, or reads only those in `ends`, up to before those offsets."""
        self._check()
        return self._iterate(Reading.to_end(self._engine, ends))

    def skip(self, error: UndecodableRecord | CorruptRecords) -> None:
        """Steps over the record or batch that a poll has raised this error for."""
        self._check()
        if not isinstance(error, UndecodableRecord | CorruptRecords):
            raise InvalidUse(f"a {type(error).__name__} names no record to skip. Use seek() to move elsewhere.")
        if (cursor := self._holdings.cursors.get(error.partition)) is None:
            return
        head = cursor.head
        if isinstance(error, CorruptRecords):
            if cursor.position.offset < error.next_offset:
                self.seek(error.partition, error.next_offset)
        elif head.faults.get(head.taken) is error:
            del head.faults[head.taken]
            head.finished = head.taken = head.taken + 1

    async def commit(self, offsets: Offsets | None = None) -> None:
        """Commits all that was handed out, or up to and including a record, or the given next offsets."""
        try:
            await self._commits().commit(self._committable(offsets))
        except ClientError:
            await self._holdings.run_calls()
            raise
        await self._holdings.run_calls()

    def commit_async(self, offsets: Offsets | None = None, callback: CommitCallback | None = None) -> None:
        """Does not wait. A later poll, commit or close calls `callback(offsets, error)`, or a failure is logged."""
        commits = self._commits()
        if callback is not None and not callable(callback):
            raise InvalidUse(f"callback={callback!r} cannot be called. Pass a function of the offsets and an error.")
        positions = self._committable(offsets)
        commits.submit(positions, callback and functools.partial(self._holdings.call_soon, callback, positions))

    async def committed(self, partitions: Partitions | None = None) -> dict[TopicPartition, Position]:
        """Of the assigned partitions, by default. Those without a commit are left out."""
        await self._commits().flush()
        assert self._engine.group is not None
        return await self._engine.group.fetch(await self._chosen(partitions))

    def seek(self, partition: TopicPartition, position: int | Position) -> None:
        self._check()
        self._holdings.seek({as_partition(partition): as_position(position, partition)})

    async def seek_to_beginning(self, partitions: Partitions | None = None) -> None:
        """Here and below, the default is every assigned partition. A subscriber that has none yet waits for them."""
        self._move(await self.beginning_offsets(await self._assigned(partitions)))

    async def seek_to_end(self, partitions: Partitions | None = None) -> None:
        self._move(await self.end_offsets(await self._assigned(partitions)))

    async def seek_to_time(self, time: int | datetime, partitions: Partitions | None = None) -> None:
        """To the first record at or after a time (milliseconds since 1970), or to the end if there is none."""
        ends = await self.end_offsets(await self._assigned(partitions))
        self._move(ends | await self.offsets_for_time(time, ends))

    async def rewind(self) -> None:
        """Goes back to the committed offsets, and where there are none to where it began to read."""
        self._check()
        committed = await self.committed(self.assignment()) if self._engine.group else {}
        starts = {place: committed.get(place, cursor.origin) for place, cursor in self._holdings.cursors.items()}
        self._holdings.seek({place: start for place, start in starts.items() if start})

    async def position(self, partition: TopicPartition) -> Position:
        """What follows the last record handed out. Before the first, it finds out where reading will start."""
        (place,) = await self._assigned([partition])

        def is_known() -> bool:
            cursor = self._holdings.cursor(place)
            if cursor.position is NOWHERE and cursor.error:
                raise cursor.error.with_traceback(None)
            return cursor.position is not NOWHERE

        await self._engine.wait_until(f"find the position in {place}", is_known)
        return self._holdings.cursor(place).position

    def positions(self) -> dict[TopicPartition, Position]:
        """The positions that are known, at once. Any thread may ask."""
        return self._holdings.positions()

    def group_metadata(self) -> GroupMetadata:
        """For a transaction that commits this consumer's offsets, so it ends automatic commits. Any thread may ask."""
        member = self._commits().member
        if self._holdings.commits_by_itself:
            self._holdings.commits_by_itself = False
            logger.warning("Automatic commits stop, as transactions take over. Set enable_auto_commit=False.")
        return member

    async def beginning_offsets(self, partitions: Partitions | None = None) -> dict[TopicPartition, int]:
        return await self._look_up(partitions, EARLIEST)

    async def end_offsets(self, partitions: Partitions | None = None) -> dict[TopicPartition, int]:
        """Under read_committed, a partition ends where its first open transaction begins."""
        return await self._look_up(partitions, LATEST)

    async def offsets_for_time(
        self, time: int | datetime, partitions: Partitions | None = None
    ) -> dict[TopicPartition, int]:
        """The first offset at or after a time, for the partitions that have one."""
        found = await self._look_up(partitions, as_timestamp(time))
        return {place: offset for place, offset in found.items() if offset >= 0}

    async def lag(self, partitions: Partitions | None = None) -> dict[TopicPartition, int]:
        """How many offsets lie between the position and the end, by asking the leaders."""
        ends = await self.end_offsets(await self._assigned(partitions))
        return {place: max(end - (await self.position(place)).offset, 0) for place, end in ends.items()}

    async def partitions_for(self, topic: str) -> list[TopicPartition]:
        self._check()
        cluster, first = self._engine.cluster, as_partition((topic, 0))

        async def attempt() -> list[TopicPartition]:
            return [TopicPartition(topic, number) for number in range(cluster.metadata.partition_count(topic))]

        cluster.use_topic(first.topic)
        cluster.doubt_metadata()
        return await cluster.retry(f"find the partitions of {topic!r}", attempt)

    def pause(self, partitions: Partitions | None = None) -> None:
        """Nothing of these is fetched or handed out until they are resumed or revoked. Go on polling meanwhile."""
        self._set_paused(partitions, True)

    def resume(self, partitions: Partitions | None = None) -> None:
        self._set_paused(partitions, False)

    def paused(self) -> list[TopicPartition]:
        return sorted(place for place, cursor in self._holdings.cursors.items() if cursor.is_paused)

    @property
    def throttle_time_ms(self) -> int:
        """How long brokers have held back its fetches in all, to keep it within a quota."""
        return self._engine.fetcher.throttle_time_ms

    async def _offer(self, reading: Reading, wanted: int | None = None) -> Offer:
        await asyncio.sleep(0)  # With records at hand nothing below waits, and the heartbeats would starve.
        while (offer := reading.offer(wanted)) is None:
            try:
                self._handout.is_waiting = True
                await reading.wait()
            finally:
                self._handout.is_waiting = False
        return offer

    async def _iterate(self, reading: Reading) -> AsyncIterator[ConsumerRecord[K, V]]:
        handout, clock, stride = self._handout, self._engine.clock, 1
        while offer := await self._offer(reading, stride):
            turn, began_ms = reading.turn, clock.monotonic_ms()
            for parcel, end in offer:
                records = parcel.records or []
                while (index := parcel.taken) < end and handout.turn is turn:
                    parcel.taken = index + 1
                    yield records[index]
                    parcel.finished = parcel.taken
            is_quick = clock.monotonic_ms() - began_ms < _STRIDE_MS
            stride = min(2 * stride, self._engine.config.max_poll_records) if is_quick else max(stride // 8, 1)

    async def _close(self, timeout: float, error: BaseException | None) -> None:
        engine = self._engine
        if self._handout.is_closed or os.getpid() != self._process_id:
            return
        timeout_ms = min(deadline_after(engine, timeout) - engine.clock.monotonic_ms(), 2**31)
        if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
            timeout_ms = min(timeout_ms, _INTERRUPTED_CLOSE_TIMEOUT_MS)
        if error is not None:
            self._handout.put_back()
        engine.stop_handing_out()
        try:
            await engine.unsubscribe("it is closing", timeout_ms)
        finally:
            await engine.close()
        await self._holdings.run_calls()

    def _check(self) -> None:
        if os.getpid() != self._process_id:
            raise InvalidUse("this consumer was made in another process. Make a new one after forking.")
        self._engine.cluster.check_open()

    def _commits(self) -> Commits:
        self._check()
        if self._engine.commits is None:
            raise InvalidUse("this consumer has no group to keep its offsets in. Set group_id.")
        return self._engine.commits

    def _committable(self, offsets: Offsets | None) -> dict[TopicPartition, Position]:
        positions = self.positions() if offsets is None else as_positions(offsets)
        self._holdings.admit_commit(positions, is_subscribed=self._engine.membership is not None)
        return positions

    async def _chosen(self, partitions: Partitions | None) -> list[TopicPartition]:
        return await self._assigned(None) if partitions is None else as_partitions(partitions)

    async def _assigned(self, partitions: Partitions | None) -> list[TopicPartition]:
        self._check()
        engine, places = self._engine, None if partitions is None else as_partitions(partitions)
        if not self._holdings.cursors and not engine.is_settled and places != []:
            await engine.wait_until("get partitions", lambda: engine.is_settled, serves=True)
        return self.assignment() if places is None else [self._holdings.cursor(place).partition for place in places]

    async def _look_up(self, partitions: Partitions | None, timestamp: int) -> dict[TopicPartition, int]:
        self._check()
        engine = self._engine
        return await look_up(engine.cluster, await self._chosen(partitions), timestamp, engine.config.isolation_code)

    def _move(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._holdings.seek({place: Position(offset) for place, offset in offsets.items()})

    def _set_paused(self, partitions: Partitions | None, is_paused: bool) -> None:
        self._check()
        places = self.assignment() if partitions is None else as_partitions(partitions)
        for cursor in [self._holdings.cursor(place) for place in places]:
            cursor.is_paused = is_paused
        self._engine.note_change()
