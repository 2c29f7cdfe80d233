"""Moves a producer's batches to their leaders, and tells each queue what became of them."""

import asyncio
import functools
import math

from ottla.client.cluster import Cluster, Lane
from ottla.client.connection import Address, Connection
from ottla.client.errands import Errands
from ottla.client.errors import BrokerError, ClientError, Disconnected, check
from ottla.client.producer.batches import MAX_IN_FLIGHT, Batch, BatchQueue
from ottla.client.producer.config import ProducerConfig
from ottla.client.records import TopicPartition, by_topic
from ottla.net.channel import ChannelClosed
from ottla.protocol import apis
from ottla.protocol.batch import NO_PRODUCER_ID
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceResponse, ProduceTopic

_Load = list[tuple[BatchQueue, Batch]]


class Sender:
    def __init__(self, cluster: Cluster, config: ProducerConfig) -> None:
        self._cluster = cluster
        self._config = config
        self._clock = cluster.host.clock
        self.queues: dict[TopicPartition, BatchQueue] = {}
        self.wake = asyncio.Event()
        self._errands = Errands(cluster, self.wake.set)
        self._producer_id = NO_PRODUCER_ID
        self.failure: Exception | None = None

    async def run(self) -> None:
        try:
            while True:
                self._errands.check()
                await self._clock.wait(self.wake, min(self._send_ready(), self._config.metadata_max_age_ms))
        except Exception as error:
            self.failure = error  # At once: a record taken while the errands end would never get an outcome.
            self.abandon(f"the producer has failed with {error!r}. Make a new one.")
            raise
        finally:
            await self._errands.close()

    def abandon(self, cause: str) -> None:
        for queue in self.queues.values():
            queue.abandon(cause)

    def _send_ready(self) -> float:
        """Returns how long it is until there may be more to do."""
        now_ms = self._clock.monotonic_ms()
        busy = [queue for queue in self.queues.values() if queue.batches]
        busy.sort(key=lambda queue: queue.batches[0].created_ms)  # So that full requests starve no partition.
        for queue in busy:
            queue.expire(now_ms)
        while loads := self._gather(busy, now_ms):
            for connection, load in loads.items():
                self._send(connection, load)
        if busy:
            self._errands.refresh_metadata()
        return min((queue.next_event_ms(now_ms) for queue in busy), default=math.inf) - now_ms

    def _gather(self, queues: list[BatchQueue], now_ms: float) -> dict[Connection, _Load]:
        """At most one request for each leader, with one batch for each partition."""
        loads: dict[Connection, _Load] = {}
        sizes: dict[Connection, int] = {}
        for queue in queues:
            if (batch := queue.next_to_send(now_ms)) and (connection := self._route(queue)):
                size_bytes = sizes.get(connection, 0) + batch.size_bytes
                if connection not in loads or size_bytes <= self._config.max_request_size:
                    sizes[connection] = size_bytes
                    loads.setdefault(connection, []).append((queue, batch))
        return loads

    def _route(self, queue: BatchQueue) -> Connection | None:
        """A connection that can take the queue's next batch now. Otherwise it sets about getting one."""
        try:
            address = self._cluster.metadata.leader(queue.partition).address
        except BrokerError as error:
            if not self._errands.is_running("metadata"):
                self._cluster.doubt_metadata()
            self._note_obstacle(queue, self._errands.errors.get("metadata", error))
            return None
        if queue.needs_producer_id:
            if self._producer_id in (NO_PRODUCER_ID, queue.producer_id):
                self._errands.start("producer id", self._get_producer_id)
                self._note_obstacle(queue, self._errands.errors.get("producer id"))
                return None
            queue.take_producer_id(self._producer_id)
        if (connection := self._cluster.connected(address, Lane.RECORDS)) is None:
            self._errands.start(address, functools.partial(self._connect, address))
            self._note_obstacle(queue, self._errands.errors.get(address))
            return None
        return connection if connection.channel.in_flight < MAX_IN_FLIGHT else None

    def _note_obstacle(self, queue: BatchQueue, error: ClientError | None) -> None:
        if error is not None:
            queue.obstacle = error
            if not error.is_retriable:
                queue.abandon(str(error))

    async def _connect(self, address: Address) -> None:
        await self._cluster.connect(address, Lane.RECORDS)

    async def _get_producer_id(self) -> None:
        response = await self._cluster.call(self._cluster.any_broker(), apis.INIT_PRODUCER_ID, InitProducerIdRequest())
        check(response.error_code, "getting a producer id")
        self._producer_id = response.producer_id

    def _send(self, connection: Connection, load: _Load) -> None:
        ids = {queue.partition.topic: self._cluster.metadata.leader(queue.partition).topic_id for queue, _ in load}
        entries = (
            (queue.partition, ProducePartition(queue.partition.partition, queue.begin_attempt(batch)))
            for queue, batch in load
        )
        topics = [ProduceTopic(name, ids[name], partitions) for name, partitions in by_topic(entries)]
        # The broker gives up first, so that a slow follower costs a retry and not the connection.
        request = ProduceRequest(None, -1, self._config.request_timeout_ms * 3 // 4, topics)
        try:
            connection.start(apis.PRODUCE, request).add_done_callback(functools.partial(self._settle, load, ids))
        except ClientError as error:
            self._fail(load, error)

    def _settle(self, load: _Load, ids: dict[str, bytes], answer: asyncio.Future[ProduceResponse]) -> None:
        self.wake.set()
        try:
            response = answer.result()
        except ChannelClosed as error:
            self._fail(load, Disconnected(f"{error}. Check that the broker is running."))
            return
        results = {
            (topic.name or topic.topic_id, result.index): result
            for topic in response.responses
            for result in topic.partition_responses
        }
        for queue, batch in load:
            name, index = queue.partition
            result = results.get((ids[name], index)) or results.get((name, index))
            if result is None:
                self._fail([(queue, batch)], BrokerError(ErrorCode.UNKNOWN_SERVER_ERROR, queue.partition))
            elif result.error_code:
                self._fail([(queue, batch)], BrokerError(result.error_code, queue.partition, result.error_message))
            else:
                queue.acknowledge(batch, result.base_offset, result.log_append_time_ms, self._clock.monotonic_ms())

    def _fail(self, load: _Load, error: ClientError) -> None:
        self._cluster.doubt_metadata()
        for queue, batch in load:
            queue.fail_attempt(batch, error, self._clock.monotonic_ms())
