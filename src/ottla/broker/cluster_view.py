"""This broker's view of the cluster: each new image is applied to its replicas and coordinators, and then shown."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

from ottla.metadata.brokers import check_author
from ottla.metadata.changes import Draft
from ottla.metadata.image import ClusterImage
from ottla.metadata.log import MetadataLog
from ottla.metadata.store import Store, StoreUnavailable
from ottla.net.channel import ChannelClosed
from ottla.protocol.apis import DESCRIBE_CLUSTER
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest
from ottla.replication.partition import Partition
from ottla.replication.peers import connect_to_peer
from ottla.replication.replicas import Replicas

T = TypeVar("T")

_RETRY_INTERVAL_MS = 1000
# Brokers that are slower than this to take in news hear it from the store in their own time.
_NEWS_TIMEOUT_MS = 2000


class Coordinator(Protocol):
    def follow(self, image: ClusterImage, led: Mapping[int, Partition]) -> None: ...

    def close(self) -> None: ...


class ClusterView:
    def __init__(self, store: Store, replicas: Replicas) -> None:
        self._context = replicas.context
        self._replicas = replicas
        self.coordinators: dict[str, Coordinator] = {}  # By the topic that each is replayed from.
        self.log = MetadataLog(self._context.host, store, self._on_new_image)
        # The image that the replicas reflect. Clients are told of nothing newer, so what they hear of is ready.
        self.image = ClusterImage()
        self.on_new_image: list[asyncio.Event] = []  # Set as soon as the log has one.
        self.on_applied: list[Callable[[ClusterImage], None]] = []  # Called before any client hears of it.
        self._to_apply = asyncio.Event()
        self._applied = asyncio.Condition()

    def _on_new_image(self) -> None:
        for event in (self._to_apply, *self.on_new_image):
            event.set()

    async def apply(self) -> None:
        self._to_apply.clear()
        image, context = self.log.image, self._context
        check_author(image, context.broker_id, context.broker_epoch)
        overrides = image.overrides_of(context.broker_id)
        for throttle, side in ((context.leader_throttle, "leader"), (context.follower_throttle, "follower")):
            rate = overrides.get(f"{side}.replication.throttled.rate")
            throttle.bytes_per_second = None if rate is None else int(rate)
        await self._replicas.apply(image)
        self.image = image
        for follow in self.on_applied:
            follow(image)
        for topic, coordinator in self.coordinators.items():
            coordinator.follow(image, self._replicas.led(topic))
        async with self._applied:
            self._applied.notify_all()

    async def keep_applying(self) -> None:
        while True:
            if self._replicas.has_unfinished_work:
                await self._context.clock.wait(self._to_apply, _RETRY_INTERVAL_MS)
            else:
                await self._to_apply.wait()
            await self.apply()

    async def until_applied(self) -> None:
        """Returns once this broker acts on the newest image that it has read."""
        revision = self.log.image.revision
        async with self._applied:
            await self._applied.wait_for(lambda: self.image.revision >= revision)

    async def commit(self, decide: Callable[[Draft], T]) -> T:
        """Changes the metadata as this run of the broker, and returns once it acts on the change."""

        def as_author(draft: Draft) -> T:
            check_author(draft.image, self._context.broker_id, self._context.broker_epoch)
            return decide(draft)

        result = await self.log.commit(as_author)
        await self.until_applied()
        return result

    async def refresh(self) -> None:
        """Acts on everything that has been committed, as far as the store answers in time."""
        with contextlib.suppress(StoreUnavailable, TimeoutError):
            async with self._context.clock.timeout(_NEWS_TIMEOUT_MS):
                await self.log.catch_up()
                await self.until_applied()

    async def spread_news(self) -> None:
        """Has the other brokers refresh, so that a client can use its change through any of them."""
        peers = [
            broker.broker_id for broker in self.image.active_brokers if broker.broker_id != self._context.broker_id
        ]
        await asyncio.gather(*map(self._nudge, peers))

    async def _nudge(self, broker_id: int) -> None:
        with (
            contextlib.suppress(ChannelClosed),
            contextlib.closing(await connect_to_peer(self._context, broker_id)) as peer,
        ):
            await peer.call(DESCRIBE_CLUSTER, DescribeClusterRequest(), 0, _NEWS_TIMEOUT_MS)  # Its handler refreshes.
