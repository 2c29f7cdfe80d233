"""Moves a producer's batches to their leaders, and tells each queue what became of them."""

import asyncio
import contextlib
import functools
import logging
import math
import threading
from collections.abc import Callable

from ottla.client.cluster import Cluster, Lane
from ottla.client.connection import Address, Connection
from ottla.client.errands import Errands
from ottla.client.errors import BrokerError, ClientError, Disconnected, check
from ottla.client.producer.admission import SILENCE_MS, Admission
from ottla.client.producer.backlog import Backlog
from ottla.client.producer.batch import Batch
from ottla.client.producer.batches import BatchQueue
from ottla.client.producer.config import ProducerConfig
from ottla.client.producer.transactions import Transactions
from ottla.client.producer.unanswered import Unanswered
from ottla.host import Timer
from ottla.net.channel import ChannelClosed
from ottla.protocol import apis
from ottla.protocol.batch import NO_PRODUCER_ID
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceResponse, ProduceTopic

logger = logging.getLogger("ottla.client")

_Load = list[tuple[BatchQueue, Batch]]
_WARNING_INTERVAL_MS = 30_000
_GIVE_WAY_S = 0.005
STEPS_TO_SEND = 3  # Of the loop: one reads the answers, one settles their batches, and one sends the next.


class Sender:
    """It works in turns, each a plain callback of the loop."""

    def __init__(
        self,
        cluster: Cluster,
        config: ProducerConfig,
        backlog: Backlog,
        admission: Admission,
        transactions: Transactions | None,
    ) -> None:
        self._cluster = cluster
        self._config = config
        self._backlog = backlog
        self._admission = admission
        self._transactions = transactions
        self._clock = cluster.host.clock
        self._loop = asyncio.get_running_loop()
        self._thread_id = threading.get_ident()
        self._errands = Errands(cluster, self.wake)
        self.unanswered = Unanswered(self.wake)
        self._producer_id = NO_PRODUCER_ID
        self._throttled_until_ms: dict[Connection, float] = {}
        self.throttle_time_ms = 0
        self._is_awake = False
        self._is_stopped = False
        self._timer: Timer | None = None
        self._timer_ms = math.inf
        self._next_warning_ms = -math.inf
        self._next_sweep_ms = self._clock.monotonic_ms() + config.metadata_max_idle_ms

    def wake(self) -> None:
        """From any thread."""
        if self._is_awake:
            return
        if threading.get_ident() == self._thread_id:
            self._is_awake = True
            self._loop.call_soon(self._guarded, self._turn)
        else:
            with contextlib.suppress(RuntimeError):  # The loop has closed, after it settled the record.
                self._loop.call_soon_threadsafe(self.wake)

    def give_way(self) -> None:
        """Has a busy thread wait while the loop reads its answers and sends more.

        Otherwise the loop gets the GIL only after 5 ms, and the brokers sit idle until the buffer is full.
        """
        if threading.get_ident() != self._thread_id:
            (done := threading.Lock()).acquire()
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._release_after, done, STEPS_TO_SEND - 1)
                done.acquire(timeout=_GIVE_WAY_S)

    def _release_after(self, done: threading.Lock, steps: int) -> None:
        if steps:
            self._loop.call_soon(self._release_after, done, steps - 1)
        else:
            done.release()

    def revive(self) -> None:
        """For when the loop's owner has cancelled every task."""
        self._errands = Errands(self._cluster, self.wake)

    def stop(self, refusal: Callable[[], ClientError], cause: str, error: Exception | None = None) -> None:
        """For good. Records that are still on their way fail."""
        self._is_stopped = True
        self._backlog.refuse(refusal, for_good=True)
        self._set_timer(math.inf, 0)
        self._backlog.abandon(cause, error)

    async def close(self) -> None:
        await self._errands.close()

    def _guarded(self, step: Callable[..., None], *arguments: object) -> None:
        try:
            step(*arguments)
        except Exception as error:
            cause = f"the producer has failed with {error!r}. Make a new one."
            logger.exception("%s", cause)
            self.stop(lambda: ClientError(cause), cause, error)
            self._cluster.close()

    def _turn(self) -> None:
        self._is_awake = False
        if self._is_stopped:
            return
        self._errands.check()
        self._admission.follow_metadata()
        now_ms, busy = self._clock.monotonic_ms(), self._backlog.busy()
        busy.sort(key=lambda queue: queue.batches[0].created_ms)  # So that full requests starve no partition.
        for queue in busy:
            queue.expire(now_ms)
        if self._throttled_until_ms:
            self._throttled_until_ms = {key: at_ms for key, at_ms in self._throttled_until_ms.items() if at_ms > now_ms}
        corked: dict[Connection, None] = {}
        while loads := self._gather(busy, now_ms):
            for connection, load in loads.items():
                corked[connection] = None
                connection.channel.cork()
                self._send(connection, load)
        for connection in corked:
            connection.channel.uncork()
        if self._cluster.needs_refresh and (busy or self._lacks_a_topic()):
            self._errands.refresh_metadata()
        if busy and now_ms >= self._next_warning_ms:
            self._warn(busy[0], now_ms)
        if now_ms >= self._next_sweep_ms:
            self._sweep(now_ms)
        due_ms = min([math.inf, *(queue.next_event_ms(now_ms) for queue in busy), *self._throttled_until_ms.values()])
        if due_ms < self._timer_ms:
            self._set_timer(due_ms, now_ms)

    def _set_timer(self, due_ms: float, now_ms: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_ms = due_ms
        self._timer = None if due_ms == math.inf else self._clock.call_later(math.ceil(due_ms - now_ms), self._ring)

    def _ring(self) -> None:
        self._timer, self._timer_ms = None, math.inf
        self.wake()

    def _lacks_a_topic(self) -> bool:
        return any(not (route.partition_count or route.waiting) for route in self._backlog.accumulator.routes.values())

    def _warn(self, queue: BatchQueue, now_ms: float) -> None:
        if queue.obstacle and queue.batches and now_ms >= queue.batches[0].created_ms + SILENCE_MS:
            self._next_warning_ms = now_ms + _WARNING_INTERVAL_MS
            logger.warning("records for %s are held up, and will be retried: %s", queue.partition, queue.obstacle)

    def _sweep(self, now_ms: float) -> None:
        """A queue that starts again counts from zero, so it must not get a producer id that the forgotten one had."""
        self._next_sweep_ms = now_ms + self._config.metadata_max_idle_ms
        if (idle := set(self._admission.forget_idle())) and self._transactions is None:
            self._backlog.queues = {key: queue for key, queue in self._backlog.queues.items() if key.topic not in idle}
            self._producer_id = NO_PRODUCER_ID

    def _gather(self, queues: list[BatchQueue], now_ms: float) -> dict[Connection, _Load]:
        """At most one request for each leader, with one batch for each partition."""
        loads: dict[Connection, _Load] = {}
        sizes: dict[Connection, int] = {}
        for queue in queues:
            if (batch := queue.next_to_send(now_ms)) and (connection := self._route(queue)):
                batch.close()
                size_bytes = sizes.get(connection, 0) + batch.size_bytes
                if connection not in loads or size_bytes <= self._config.max_request_size:
                    sizes[connection] = size_bytes
                    loads.setdefault(connection, []).append((queue, batch))
        return loads

    def _route(self, queue: BatchQueue) -> Connection | None:
        """A connection that can take the queue's next batch now. Otherwise it sets about getting one."""
        try:
            address, _, topic_id = self._cluster.metadata.leader(queue.partition)
        except BrokerError as error:
            if not self._errands.is_running("metadata"):
                self._cluster.doubt_metadata()
            self._note_obstacle(queue, self._errands.errors.get("metadata", error))
            return None
        if queue.follow_topic(topic_id):
            self.wake()
            return None
        if self._transactions is not None:
            if not self._transactions.admits(queue, self._errands):
                return None
        elif queue.needs_producer_id:
            if self._producer_id in (NO_PRODUCER_ID, queue.producer_id):
                self._errands.start("producer id", self._get_producer_id)
                self._note_obstacle(queue, self._errands.errors.get("producer id"))
                return None
            queue.take_producer_id(self._producer_id)
        if (connection := self._cluster.connected(address, Lane.RECORDS)) is None:
            self._errands.start(address, functools.partial(self._connect, address))
            self._note_obstacle(queue, self._errands.errors.get(address))
            return None
        is_full = connection.channel.in_flight >= self._config.max_in_flight_requests_per_connection
        return None if is_full or connection in self._throttled_until_ms else connection

    def _note_obstacle(self, queue: BatchQueue, error: ClientError | None) -> None:
        if error is not None:
            queue.obstacle = error
            if not error.is_retriable:
                queue.abandon(str(error), error)

    async def _connect(self, address: Address) -> None:
        if not self._config.required_acks:  # A broker that refuses such a write can only hang up.
            self._cluster.doubt_metadata()
            await self._cluster.refresh()
        await self._cluster.connect(address, Lane.RECORDS)

    async def _get_producer_id(self) -> None:
        response = await self._cluster.call(self._cluster.any_broker(), apis.INIT_PRODUCER_ID, InitProducerIdRequest())
        check(response.error_code, "getting a producer id")
        self._producer_id = response.producer_id

    def _send(self, connection: Connection, load: _Load) -> None:
        # The failure of a transaction may have given one up since it was gathered.
        if not (load := [(queue, batch) for queue, batch in load if not batch.is_done]):
            return
        config = self._config
        topics: dict[str, ProduceTopic] = {}
        for queue, batch in load:
            name, index = queue.partition
            entry = ProducePartition(index, queue.begin_attempt(batch))
            topics.setdefault(name, ProduceTopic(name, batch.topic_id)).partition_data.append(entry)
        # The broker gives up first, so that a slow follower costs a retry and not the connection.
        timeout_ms = config.request_timeout_ms * 3 // 4
        request = ProduceRequest(config.transactional_id, config.required_acks, timeout_ms, list(topics.values()))
        try:
            if request.acks:
                answer = connection.start(apis.PRODUCE, request)
                answer.add_done_callback(functools.partial(self._guarded, self._settle, connection, load))
                return
            self.unanswered.send(connection, request, sum(batch.size_bytes for _, batch in load))
        except ClientError as error:
            self._fail(load, error)
        else:
            for queue, batch in load:
                queue.acknowledge(batch, -1, -1, self._clock.monotonic_ms())

    def _settle(self, connection: Connection, load: _Load, answer: asyncio.Future[ProduceResponse]) -> None:
        self.wake()
        try:
            response = answer.result()
        except ChannelClosed as error:
            self._fail(load, Disconnected(f"{error}. Check that the broker is running."))
            return
        now_ms = self._clock.monotonic_ms()
        if response.throttle_time_ms > 0:  # The broker answers at once, and leaves the waiting to us (KIP-219).
            self._throttled_until_ms[connection] = now_ms + response.throttle_time_ms
            self.throttle_time_ms += response.throttle_time_ms
        results = {
            (topic.name or topic.topic_id, result.index): result
            for topic in response.responses
            for result in topic.partition_responses
        }
        for queue, batch in load:
            name, index = place = queue.partition
            result = results.get((batch.topic_id, index)) or results.get((name, index))
            if result is None:
                self._fail([(queue, batch)], BrokerError(ErrorCode.UNKNOWN_SERVER_ERROR, place))
            elif result.error_code:
                details = [each.batch_index_error_message for each in result.record_errors[:1]]
                message = " ".join(dict.fromkeys(filter(None, (result.error_message, *details))))
                is_news = self._cluster.metadata.take_hint(place, result.current_leader, response.node_endpoints)
                self._fail([(queue, batch)], BrokerError(result.error_code, place, message), backs_off=not is_news)
            else:
                queue.acknowledge(batch, result.base_offset, result.log_append_time_ms, now_ms)

    def _fail(self, load: _Load, error: ClientError, *, backs_off: bool = True) -> None:
        self._cluster.doubt_metadata()
        for queue, batch in load:
            queue.fail_attempt(batch, error, self._clock.monotonic_ms(), backs_off=backs_off)
