"""The producer, for asyncio. The blocking one runs this on a thread."""

import asyncio
import contextlib
import functools
import inspect
import logging
import os
import threading
from collections.abc import AsyncIterator, Iterable
from typing import Any, Generic, Literal, Self, Unpack, overload

from ottla.client.cluster import Cluster
from ottla.client.errors import ClientError, InvalidUse, TimedOut
from ottla.client.options import Servers, resolve, running_host
from ottla.client.producer import consumed, exits, sending
from ottla.client.producer.accumulator import Accumulator
from ottla.client.producer.admission import Admission
from ottla.client.producer.backlog import Backlog
from ottla.client.producer.config import ProducerConfig, ProducerOptions
from ottla.client.producer.delays import Delays
from ottla.client.producer.delivery import Home
from ottla.client.producer.sender import Sender
from ottla.client.producer.stages import ProducerInterceptor, Stages
from ottla.client.producer.transactions import Transactions
from ottla.client.records import GroupMetadata, K, V
from ottla.client.serialization import Serializer
from ottla.host import Host

logger = logging.getLogger("ottla.client")

GRACE_S = 1.0  # What records and an abort get after Ctrl-C or a cancellation.
_LOOP_END_S = 10.0  # What they get when the event loop ends under a producer that is still open.


class AsyncProducer(Generic[K, V]):
    """Sends records from one event loop. By default each is stored once, in order, on every replica in sync."""

    @overload
    def __init__(
        self: "AsyncProducer[K, Any]",
        bootstrap_servers: Servers = None,
        *,
        key_serializer: Serializer[K] | None = None,
        value_serializer: Literal["json"],
        interceptors: Iterable[ProducerInterceptor] = (),
        _host: Host | None = None,
        **options: Unpack[ProducerOptions],
    ) -> None: ...

    @overload
    def __init__(
        self,
        bootstrap_servers: Servers = None,
        *,
        key_serializer: Serializer[K] | None = None,
        value_serializer: Serializer[V] | None = None,
        interceptors: Iterable[ProducerInterceptor] = (),
        _host: Host | None = None,
        **options: Unpack[ProducerOptions],
    ) -> None: ...

    def __init__(
        self,
        bootstrap_servers: Servers = None,
        *,
        key_serializer: Any = None,
        value_serializer: Any = None,
        interceptors: Iterable[ProducerInterceptor] = (),
        _host: Host | None = None,
        **options: Any,
    ) -> None:
        partitioner = options.pop("partitioner") if callable(options.get("partitioner")) else None
        config = resolve(ProducerConfig, bootstrap_servers, options)
        stages = Stages(
            config.key_serializer if key_serializer is None else key_serializer,
            config.value_serializer if value_serializer is None else value_serializer,
            interceptors,
        )
        host = running_host(self, _host)
        self._clock = host.clock
        self._home = Home(threading.Lock(), threading.get_ident(), os.getpid())
        self._cluster = cluster = Cluster(host, config, creates_topics=config.allow_auto_create_topics)
        self._accumulator = Accumulator(config, stages, partitioner, host.clock, self._home)
        self._backlog = backlog = Backlog(self._accumulator, config, host.clock)
        self._admission = Admission(cluster, config, backlog)
        self._delays = Delays(cluster, config, stages, partitioner, self._accumulator, self._admission)
        name = config.transactional_id
        self._transactions = None if name is None else Transactions(cluster, config, name, backlog)
        self._sender = Sender(cluster, config, backlog, self._admission, self._transactions)
        self._accumulator.wake = self._sender.wake
        self._is_closed = False
        self._keeper = asyncio.get_running_loop().create_task(self._keep())
        exits.watch(self, exits.Duties(self._report_at_exit, self._disown))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            await self.close()
        elif os.getpid() == self._home.process_id:
            await self._close_and_log(None if issubclass(kind, Exception) else GRACE_S)

    send = sending.send_async

    async def cancel_delayed(self, topic: str, delay_id: str | bytes) -> None:
        """Withdraws the records that were sent for the topic with this `delay_id`, unless they are due by now.

        Returns once the cancellation is stored. In a transaction, it counts only if that commits.
        """
        self._check_process()
        deliveries = await self._delays.cancel(topic, delay_id)
        if self._transactions is None:
            self._backlog.hurry()
            for outcome in await asyncio.gather(*deliveries, return_exceptions=True):
                if isinstance(outcome, BaseException):
                    raise outcome

    @property
    def throttle_time_ms(self) -> int:
        """How long brokers have asked it to hold back in all, to keep it within a quota."""
        return self._sender.throttle_time_ms

    async def partitions_for(self, topic: str) -> list[int]:
        """The topic's partitions. Like `send`, it may create the topic, and waits for at most max_block_ms."""
        self._check_process()
        return await self._admission.partitions_for(topic)

    async def flush(self, timeout: float | None = None) -> None:
        """Waits until every record sent so far has its outcome, and raises the failures that nobody has looked at."""
        self._check_process()
        try:
            async with self._within(timeout):
                await self._backlog.drain()
        except TimeoutError:
            obstacle = self._backlog.obstacle
            raise TimedOut(
                f"after {timeout} s, {self._backlog.record_count} of the records are still on their way: "
                f"{obstacle or 'the brokers have not answered yet.'}"
            ) from None
        if failure := self._backlog.failures.take():
            raise failure

    async def close(self, timeout: float | None = None) -> None:
        """Flushes, or aborts an open transaction. Records that are on their way after `timeout` seconds fail."""
        if os.getpid() != self._home.process_id:
            return
        refusal = functools.partial(InvalidUse, "this producer has been closed. Make a new one.")
        self._backlog.refuse(refusal, for_good=True)
        is_interrupted = True
        try:
            with contextlib.suppress(TimeoutError):
                async with self._within(timeout):
                    await self._abort_left_open()
                    await self._backlog.drain()
                    await self._sender.unanswered.drain()
            is_interrupted = False
        finally:
            self._is_closed = True
            obstacle = self._backlog.obstacle
            self._sender.stop(refusal, f"the producer was closed first. {obstacle or 'Give close() more time.'}")
            self._cluster.close()
            exits.forget(self)
            failure = self._backlog.failures.take()
            if failure and is_interrupted:
                logger.error("%s", failure)
            if self._keeper is not asyncio.current_task():
                self._keeper.cancel()
                await asyncio.wait([self._keeper])
            await self._sender.close()
        if failure:
            raise failure

    @contextlib.asynccontextmanager
    async def transaction(self, consumer: consumed.Source | None = None) -> AsyncIterator[None]:
        """Commits what the block sends, with the consumer's positions. Or else it aborts, and rewinds the consumer."""
        reading = None if consumer is None else consumed.Reading(consumer)
        has_begun = False
        try:
            await self.begin_transaction()
            has_begun = True
            yield
            if reading is not None:
                await self.send_offsets(*reading.offsets())
            await self.commit_transaction()
        except BaseException as error:
            try:
                if has_begun:
                    await self._abort_after(error)
            finally:
                if reading is not None and inspect.isawaitable(rewinding := reading.rewind()):
                    await rewinding
            raise

    async def init_transactions(self) -> None:
        """Shuts out earlier producers with this transactional_id, and ends what they left open. `begin` does so too."""
        await self._transactional().start()

    async def begin_transaction(self) -> None:
        await self._transactional().begin()

    async def send_offsets(self, offsets: consumed.Offsets, group: GroupMetadata | str) -> None:
        """Has the open transaction commit these too: for each partition, the next offset that the group is to read."""
        await self._transactional().send_offsets(*consumed.checked(offsets, group))

    async def commit_transaction(self) -> None:
        """Flushes and commits. If it cannot, it aborts and raises TransactionAborted."""
        await self._transactional().commit()

    async def abort_transaction(self) -> None:
        """Does nothing if no transaction is open."""
        await self._transactional().abort()

    def _transactional(self) -> Transactions:
        self._check_process()
        self._cluster.check_open()
        if self._transactions is None:
            raise InvalidUse('transactions need a producer with an id of its own, like transactional_id="billing-1".')
        return self._transactions

    async def _abort_after(self, error: BaseException) -> None:
        """The caller's error stays the one that is raised, unless this producer turns out to be finished."""
        if self._transactions is not None and self._transactions.is_abortable and not self._is_closed:
            try:
                async with self._within(None if isinstance(error, Exception) else GRACE_S):
                    await self._transactions.abort()
            except (TimeoutError, TimedOut):
                logger.warning("a transaction could not be aborted yet. The next one, or its timeout, will do so.")

    async def _abort_left_open(self) -> None:
        if self._transactions is not None and self._transactions.is_abortable and not self._is_closed:
            logger.warning("the producer is closing with a transaction open, and aborts it.")
            with contextlib.suppress(ClientError):
                await self._transactions.abort()

    def _within(self, timeout_s: float | None) -> contextlib.AbstractAsyncContextManager[None]:
        return contextlib.nullcontext() if timeout_s is None else self._clock.timeout(max(timeout_s, 0) * 1000)

    async def _close_and_log(self, timeout: float | None) -> None:
        """For when there is nobody to raise to, or another exception is on its way."""
        try:
            await self.close(timeout)
        except ClientError as error:
            logger.error("%s", error)

    async def _keep(self) -> None:
        """`asyncio.run` ends by cancelling every task and waiting for it. That is the last chance to deliver."""
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if not self._is_closed:
                self._sender.revive()
                await self._close_and_log(_LOOP_END_S)
            raise

    def _report_at_exit(self) -> None:
        """The loop has stopped without ending its tasks, so nothing more can be sent."""
        count = self._backlog.record_count
        if failure := self._backlog.failures.take():
            logger.error("%s", failure)
        if count:
            logger.error("an AsyncProducer was never closed, and %d of its records may be lost.", count)

    def _disown(self) -> None:
        self._backlog.refuse(_forked, for_good=True)

    def _check_process(self) -> None:
        if os.getpid() != self._home.process_id:
            raise _forked()


def _forked() -> InvalidUse:
    return InvalidUse("this producer was made in another process, before a fork. Make a new one after forking.")
