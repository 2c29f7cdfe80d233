"""The producer: idempotent, ordered within a partition, and acknowledged by every replica in sync."""

import asyncio
from collections.abc import Sequence
from typing import Self, Unpack

from ottla.client.cluster import Cluster
from ottla.client.errors import NotDelivered
from ottla.client.options import Servers, resolve, running_host
from ottla.client.producer.batches import Batch, BatchQueue
from ottla.client.producer.config import ProducerConfig, ProducerOptions
from ottla.client.producer.sender import Sender
from ottla.client.records import RecordMetadata, TopicPartition
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.protocol.batch import Record
from ottla.protocol.records import Header

_RECORD_OVERHEAD_BYTES = 21  # The most that a record's lengths and deltas take.
_HEADER_OVERHEAD_BYTES = 10


class AsyncProducer:
    def __init__(
        self, bootstrap_servers: Servers = None, *, _host: Host | None = None, **options: Unpack[ProducerOptions]
    ) -> None:
        config = resolve(ProducerConfig, bootstrap_servers, options)
        host = running_host(self, _host)
        self._clock = host.clock
        self._config = config
        self._cluster = Cluster(host, config)
        self._sender = Sender(self._cluster, config)
        self._free_bytes = config.buffer_memory
        self._freed = asyncio.Event()
        self._line = asyncio.Lock()  # Those who wait for room keep their order.
        self._waiting = 0
        self._tasks = Tasks()
        self._tasks.spawn(self._sender.run())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None or issubclass(kind, Exception):
                await self.flush()
        finally:
            await self.close()

    async def send(
        self,
        topic: str,
        value: bytes | None,
        *,
        partition: int,
        key: bytes | None = None,
        headers: Sequence[Header] = (),
        timestamp: int | None = None,
    ) -> asyncio.Future[RecordMetadata]:
        """Returns once the record is in the buffer. The future gives its place, NotDelivered or OutcomeUnknown."""
        place, config = TopicPartition(topic, partition), self._config
        size_bytes = _RECORD_OVERHEAD_BYTES + len(key or b"") + len(value or b"")
        size_bytes += sum(_HEADER_OVERHEAD_BYTES + len(name) + len(data or b"") for name, data in headers)
        if size_bytes > min(config.max_request_size, config.buffer_memory):
            limit = "max_request_size" if size_bytes > config.max_request_size else "buffer_memory"
            raise NotDelivered(f"a record for {place} takes {size_bytes} bytes. Send less, or raise {limit}.")
        if self._waiting or size_bytes > self._free_bytes:
            await self._wait_for_room(place, size_bytes)
        self._cluster.check_open()
        if self._sender.failure is not None:
            raise self._sender.failure
        if (queue := self._sender.queues.get(place)) is None:
            queue = self._sender.queues[place] = BatchQueue(place, config, self._release)
            self._cluster.use_topic(topic)
        self._free_bytes -= size_bytes
        record = Record(key, value, self._clock.now_ms() if timestamp is None else timestamp, tuple(headers))
        outcome: asyncio.Future[RecordMetadata] = asyncio.get_running_loop().create_future()
        if queue.add(record, size_bytes, outcome, self._clock.monotonic_ms()):
            self._sender.wake.set()
        return outcome

    async def flush(self) -> None:
        """Waits until every record sent so far has its outcome."""
        self._stop_lingering()
        batches = [batch for queue in self._sender.queues.values() for batch in queue.batches]
        if outcomes := [outcome for batch in batches for outcome in batch.outcomes if not outcome.done()]:
            await asyncio.wait(outcomes)

    async def close(self) -> None:
        """At once: records that are still on their way fail."""
        self._cluster.close()
        self._sender.abandon("the producer was closed first. Call flush() before close().")
        await self._tasks.close()

    async def _wait_for_room(self, place: TopicPartition, size_bytes: int) -> None:
        self._waiting += 1
        try:
            async with self._clock.timeout(self._config.max_block_ms), self._line:
                while size_bytes > self._free_bytes:
                    self._stop_lingering()
                    self._freed.clear()
                    await self._freed.wait()
        except TimeoutError:
            raise NotDelivered(
                f"a record for {place} found the buffer full for max_block_ms ({self._config.max_block_ms}). "
                "Check that the brokers are running, send more slowly, or raise buffer_memory."
            ) from None
        finally:
            self._waiting -= 1

    def _stop_lingering(self) -> None:
        for queue in self._sender.queues.values():
            queue.stop_lingering()
        self._sender.wake.set()

    def _release(self, batch: Batch) -> None:
        self._free_bytes += batch.size_bytes
        self._freed.set()
