"""The producer, for code that blocks. `send` runs in its caller's thread, and the rest on a thread of its own."""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Generic, Literal, Unpack, overload

from ottla.client.bridge import Bridge, Wrapper, blocking
from ottla.client.errors import InvalidUse
from ottla.client.options import Servers
from ottla.client.producer import consumed, exits, sending
from ottla.client.producer.asynchronous import GRACE_S, AsyncProducer
from ottla.client.producer.config import ProducerOptions
from ottla.client.producer.stages import ProducerInterceptor
from ottla.client.records import K, V
from ottla.client.serialization import Serializer


class Producer(Wrapper[AsyncProducer[K, V]], Generic[K, V]):
    """Sends records from any thread. By default each is stored once, in order, on every replica in sync."""

    @overload
    def __init__(
        self: "Producer[K, Any]",
        bootstrap_servers: Servers = None,
        *,
        key_serializer: Serializer[K] | None = None,
        value_serializer: Literal["json"],
        interceptors: Iterable[ProducerInterceptor] = (),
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
        **options: Unpack[ProducerOptions],
    ) -> None: ...

    def __init__(self, bootstrap_servers: Servers = None, **options: Any) -> None:
        super().__init__("Producer", lambda: AsyncProducer(bootstrap_servers, **options))
        bridge, core = self._bridge, self._core
        self._accumulator, self._delays = core._accumulator, core._delays
        exits.watch(core, exits.Duties(functools.partial(_at_exit, bridge, core), core._disown))
        weakref.finalize(self, bridge.close_later, functools.partial(core._close_and_log, None)).atexit = False

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            timeout = GRACE_S if issubclass(kind, KeyboardInterrupt) else None
            self._bridge.abandon(functools.partial(self._core._close_and_log, timeout))

    @property
    def throttle_time_ms(self) -> int:
        """How long brokers have asked it to hold back in all, to keep it within a quota."""
        return self._core.throttle_time_ms

    send = sending.send
    cancel_delayed = blocking(AsyncProducer.cancel_delayed)
    partitions_for = blocking(AsyncProducer.partitions_for)
    flush = blocking(AsyncProducer.flush)
    init_transactions = blocking(AsyncProducer.init_transactions)
    begin_transaction = blocking(AsyncProducer.begin_transaction)
    send_offsets = blocking(AsyncProducer.send_offsets)
    commit_transaction = blocking(AsyncProducer.commit_transaction)
    abort_transaction = blocking(AsyncProducer.abort_transaction)

    def close(self, timeout: float | None = None) -> None:
        """Flushes, or aborts an open transaction. Records that are on their way after `timeout` seconds fail."""
        self._bridge.close_after(lambda: self._core.close(timeout))

    @contextlib.contextmanager
    def transaction(self, consumer: consumed.Source | None = None) -> Iterator[None]:
        """Commits what the block sends, with the consumer's positions. Or else it aborts, and rewinds the consumer."""
        reading = None if consumer is None else consumed.Reading(consumer)
        if consumer is not None and inspect.iscoroutinefunction(consumer.rewind):
            raise InvalidUse("an AsyncConsumer needs an AsyncProducer for its transactions.")
        has_begun = False
        try:
            self.begin_transaction()
            has_begun = True
            yield
            if reading is not None:
                self.send_offsets(*reading.offsets())
            self.commit_transaction()
        except BaseException as error:
            try:
                if has_begun and self._bridge.is_open:
                    self._bridge.run(functools.partial(self._core._abort_after, error))
            finally:
                if reading is not None:
                    reading.rewind()
            raise


def _at_exit(bridge: Bridge, core: AsyncProducer[Any, Any]) -> None:
    """The loop is left running, as ending it may take a new thread, which Python refuses by now."""
    with contextlib.suppress(InvalidUse):
        bridge.call(exits.do_without_threads)
        bridge.run(lambda: core._close_and_log(None))
