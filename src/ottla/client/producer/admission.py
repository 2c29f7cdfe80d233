"""Lets in the records that had to wait: to hear of their topic, or for room in the buffer."""

import asyncio
import itertools
import logging

from ottla.client.cluster import Cluster
from ottla.client.errors import BrokerError, ClientError, InvalidUse, NotDelivered, TimedOut
from ottla.client.producer.accumulator import Route, Waiting
from ottla.client.producer.backlog import Backlog
from ottla.client.producer.config import ProducerConfig
from ottla.client.producer.delivery import Delivery
from ottla.client.records import TopicPartition
from ottla.protocol.ids import is_legal_topic_name

logger = logging.getLogger("ottla.client")

SILENCE_MS = 3000  # A wait that is longer, and has a known cause, is logged.
_ROOM_CHECK_MS = 20


def check_topic_name(topic: object) -> None:
    if not (isinstance(topic, str) and is_legal_topic_name(topic)):
        raise InvalidUse(f"{topic!r:.300} cannot name a topic. Use up to 249 of a-z, A-Z, 0-9, '.', '_' and '-'.")


class Admission:
    def __init__(self, cluster: Cluster, config: ProducerConfig, backlog: Backlog) -> None:
        self._cluster = cluster
        self._config = config
        self._clock = cluster.host.clock
        self._backlog = backlog
        self._accumulator = backlog.accumulator
        self._obstacles: dict[Route, ClientError] = {}  # Of the routes that records wait for.
        self._listed = cluster.metadata.listed
        self._line = asyncio.Lock()  # Those who wait for room keep their order.

    async def admit(self, record: Waiting) -> Delivery:
        route = self._route(record.topic)
        route.waiting += 1
        try:
            async with self._clock.timeout(self._config.max_block_ms), route.line:
                await self._learn(route, record.topic, record.partition or 0)
                return await self._find_room(route, record)
        except TimeoutError:
            waited = f"max_block_ms ({self._config.max_block_ms})"
            if route.partition_count <= (record.partition or 0):
                obstacle = self._obstacles.get(route)
                cause = obstacle or "no broker has answered. Check that they are running."
                raise NotDelivered(f"a record for topic {record.topic!r} has waited {waited}: {cause}") from obstacle
            obstacle = self._backlog.obstacle
            cause = obstacle or "Check that the brokers are running, send more slowly, or raise buffer_memory."
            raise NotDelivered(
                f"a record for topic {record.topic!r} found the buffer full for {waited}. {cause}"
            ) from obstacle
        except BrokerError as error:
            raise NotDelivered(f"a record was not written: {error}") from error
        finally:
            self._leave(route)

    async def partitions_for(self, topic: str) -> list[int]:
        route = self._route(topic)
        route.waiting += 1
        try:
            async with self._clock.timeout(self._config.max_block_ms), route.line:
                await self._learn(route, topic, 0)
                return list(range(route.partition_count))
        except TimeoutError:
            cause = self._obstacles.get(route) or "no broker has answered. Check that they are running."
            raise TimedOut(
                f"could not find topic {topic!r} within max_block_ms ({self._config.max_block_ms}): {cause}"
            ) from None
        finally:
            self._leave(route)

    def follow_metadata(self) -> None:
        """Brings the routes up to date, if there has been an answer since the last call."""
        metadata = self._cluster.metadata
        if self._listed is metadata.listed:
            return
        self._listed = metadata.listed
        for topic, route in self._accumulator.routes.items():
            if topic in metadata.listed and (count := metadata.partition_count(topic)):
                led = [number for number in range(count) if self._has_leader(TopicPartition(topic, number))]
                with self._accumulator.lock:
                    route.available, route.partition_count = led or list(range(count)), count

    def forget_idle(self) -> list[str]:
        """Forgets the topics that have had no record since the last call, and returns them."""
        in_use = {queue.partition.topic for queue in self._backlog.busy()}
        idle = []
        with self._accumulator.lock:
            for topic, route in list(self._accumulator.routes.items()):
                if not (route.is_used or route.waiting or topic in in_use):
                    route.is_forgotten = True
                    del self._accumulator.routes[topic]
                    self._cluster.drop_topic(topic)
                    idle.append(topic)
                route.is_used = False
        return idle

    def _has_leader(self, partition: TopicPartition) -> bool:
        try:
            self._cluster.metadata.leader(partition)
        except BrokerError:
            return False
        return True

    def _route(self, topic: str) -> Route:
        self._cluster.check_open()
        check_topic_name(topic)
        if (route := self._accumulator.routes.get(topic)) is None:
            route = self._accumulator.routes[topic] = Route(self._cluster.host.random.getrandbits(30))
            self._cluster.use_topic(topic)
        return route

    def _leave(self, route: Route) -> None:
        route.waiting -= 1
        if not route.waiting:
            self._obstacles.pop(route, None)
        if not route.partition_count:  # So that a caller who cannot wait finds it known next time.
            self._accumulator.wake()

    async def _learn(self, route: Route, topic: str, partition: int) -> None:
        if partition < route.partition_count:
            return
        warn_ms = self._clock.monotonic_ms() + SILENCE_MS
        for failures in itertools.count(1):
            self._cluster.check_open()
            self._cluster.doubt_metadata()
            try:
                await self._cluster.refresh()
                self.follow_metadata()
                if partition < route.partition_count:
                    return
                self._cluster.metadata.leader(TopicPartition(topic, partition))
            except ClientError as error:
                if not error.is_retriable:
                    raise
                self._obstacles[route] = error
                if self._clock.monotonic_ms() >= warn_ms:
                    warn_ms = float("inf")
                    logger.warning("the producer is waiting to hear of topic %r: %s", topic, error)
            # The first pauses are short, as a topic that the question has created is there in a moment.
            await self._clock.sleep(min(1 << min(failures, 20), self._config.backoff_ms(failures)))

    async def _find_room(self, route: Route, record: Waiting) -> Delivery:
        if not self._accumulator.starved and (delivery := self._accumulator.append(route, *record)) is not None:
            return delivery
        self._accumulator.starved += 1
        try:
            async with self._line:
                while (delivery := self._accumulator.append(route, *record)) is None:
                    self._backlog.hurry()
                    self._backlog.has_room.clear()
                    await self._clock.wait(self._backlog.has_room, _ROOM_CHECK_MS)
                    await self._learn(route, record.topic, record.partition or 0)
                return delivery
        finally:
            self._accumulator.starved -= 1
