"""The consumer for callers that block. An AsyncConsumer fetches on a thread of its own; records are built here."""

import functools
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, Unpack, overload

from ottla.client.bridge import Wrapper, blocking, on_loop
from ottla.client.consumer.arguments import Offsets
from ottla.client.consumer.asynchronous import CLOSE_TIMEOUT_S, AsyncConsumer, CommitCallback
from ottla.client.consumer.config import ConsumerKeywords, SubscribeKeywords
from ottla.client.consumer.engine import Engine, deadline_after
from ottla.client.consumer.handout import Offer
from ottla.client.consumer.reading import Reading
from ottla.client.errors import InvalidUse
from ottla.client.options import Servers
from ottla.client.records import ConsumerRecord, GroupMetadata, K, Position, TopicPartition, V
from ottla.client.serialization import Deserializer

_ABANDON_TIMEOUT_MS = 2000


class Consumer(Wrapper[AsyncConsumer[K, V]], Generic[K, V]):
    """Reads topics, alone or as a member of a group. One thread polls; any may call the other methods.

    docs/consumer.md is its manual.
    """

    @overload
    def __init__(
        self: "Consumer[K, Any]",
        bootstrap_servers: Servers = None,
        topics: str | Iterable[str] = (),
        *,
        key_deserializer: Deserializer[K] | None = None,
        value_deserializer: Literal["json"],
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
        **options: Unpack[ConsumerKeywords],
    ) -> None: ...

    def __init__(self, bootstrap_servers: Servers = None, topics: str | Iterable[str] = (), **options: Any) -> None:
        _refuse_coroutines(options)
        super().__init__("consumer", lambda: AsyncConsumer(bootstrap_servers, topics, **options))
        self._engine = self._core._engine
        self._engine.post = self._bridge.post_if_open
        self._closing = threading.RLock()
        self._finalizer = weakref.finalize(self, self._bridge.abandon, functools.partial(_leave, self._engine))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close(CLOSE_TIMEOUT_S, error)

    def close(self, timeout: float = CLOSE_TIMEOUT_S) -> None:
        """Commits if that is automatic, and leaves the group. While an exception is being handled, the records that
        were handed out last count as unfinished, and are not committed.
        """
        self._close(timeout, sys.exception())

    def subscribe(self, topics: str | Iterable[str] = (), **keywords: Unpack[SubscribeKeywords]) -> None:
        """Replaces the topics, the `pattern` that whole names must match, and the callbacks."""
        _refuse_coroutines(keywords)
        self._bridge.call(lambda: self._core.subscribe(topics, **keywords))

    def poll(self, timeout: float | None = None) -> list[ConsumerRecord[K, V]]:
        """Up to max_poll_records, as soon as there are any, or none after `timeout` seconds."""
        self._core._check()
        return self._engine.handout.take(self._offer(Reading(self._engine, deadline_after(self._engine, timeout))))

    def __iter__(self) -> Iterator[ConsumerRecord[K, V]]:
        """Record by record, until the consumer is closed. Each counts as handed out only once it is yielded."""
        self._core._check()
        return self._iterate(Reading(self._engine))

    def read_to_end(self, ends: Mapping[TopicPartition, int] | None = None) -> Iterator[ConsumerRecord[K, V]]:
        """Iterates up to each partition's present end, or reads only those in `ends`, up to before those offsets."""
        self._core._check()
        return self._iterate(Reading.to_end(self._engine, ends))

    def commit_async(self, offsets: Offsets | None = None, callback: CommitCallback | None = None) -> None:
        """Does not wait. A later poll, commit or close calls `callback(offsets, error)`, or a failure is logged."""
        _refuse_coroutines({"callback": callback})
        self._bridge.call(lambda: self._core.commit_async(offsets, callback))

    unsubscribe = blocking(AsyncConsumer.unsubscribe)
    assign = blocking(AsyncConsumer.assign)
    skip = on_loop(AsyncConsumer.skip)
    commit = blocking(AsyncConsumer.commit)
    committed = blocking(AsyncConsumer.committed)
    seek = on_loop(AsyncConsumer.seek)
    seek_to_beginning = blocking(AsyncConsumer.seek_to_beginning)
    seek_to_end = blocking(AsyncConsumer.seek_to_end)
    seek_to_time = blocking(AsyncConsumer.seek_to_time)
    rewind = blocking(AsyncConsumer.rewind)
    position = blocking(AsyncConsumer.position)
    beginning_offsets = blocking(AsyncConsumer.beginning_offsets)
    end_offsets = blocking(AsyncConsumer.end_offsets)
    offsets_for_time = blocking(AsyncConsumer.offsets_for_time)
    lag = blocking(AsyncConsumer.lag)
    partitions_for = blocking(AsyncConsumer.partitions_for)
    pause = on_loop(AsyncConsumer.pause)
    resume = on_loop(AsyncConsumer.resume)

    def assignment(self) -> list[TopicPartition]:
        return self._core.assignment()

    def subscription(self) -> list[str]:
        """The topics, with those that the pattern has matched so far."""
        return self._core.subscription()

    def paused(self) -> list[TopicPartition]:
        return self._core.paused()

    def positions(self) -> dict[TopicPartition, Position]:
        """The positions that are known, at once."""
        return self._core.positions()

    def group_metadata(self) -> GroupMetadata:
        """For a transaction that commits this consumer's offsets, so it ends automatic commits."""
        return self._core.group_metadata()

    @property
    def throttle_time_ms(self) -> int:
        """How long brokers have held back its fetches in all, to keep it within a quota."""
        return self._core.throttle_time_ms

    def _offer(self, reading: Reading) -> Offer:
        handout = self._engine.handout
        self._bridge.check_process()
        while (offer := reading.offer()) is None:
            try:
                handout.is_waiting = True
                self._bridge.run(reading.wait)
            except InvalidUse:
                if not handout.is_closed:
                    raise
            finally:
                handout.is_waiting = False
        return offer

    def _iterate(self, reading: Reading) -> Iterator[ConsumerRecord[K, V]]:
        handout = self._engine.handout
        while offer := self._offer(reading):
            turn = reading.turn
            for parcel, end in offer:
                records = parcel.records or []
                while (index := parcel.taken) < end and handout.turn is turn:
                    parcel.taken = index + 1  # Python delivers no signal between this line and the caller.
                    yield records[index]
                    parcel.finished = parcel.taken

    def _close(self, timeout: float, error: BaseException | None) -> None:
        deadline_after(self._engine, timeout)
        if os.getpid() != self._bridge.process_id:
            return
        self._bridge.check_may_block()
        with self._closing:  # A thread whose iteration was ended must not exit before the last commit.
            if self._finalizer.detach():
                self._bridge.close_after(lambda: self._core._close(timeout, error))


def _refuse_coroutines(keywords: Mapping[str, object]) -> None:
    for name, value in keywords.items():
        if inspect.iscoroutinefunction(value):
            raise InvalidUse(f"{name} is a coroutine function, which a Consumer cannot await. Use an AsyncConsumer.")


async def _leave(engine: Engine) -> None:
    """For a consumer that is dropped, or still open at exit. Nobody knows what it finished, so it commits no more."""
    engine.stop_handing_out()
    try:
        await engine.leave("it was never closed", _ABANDON_TIMEOUT_MS)
    finally:
        await engine.close()
