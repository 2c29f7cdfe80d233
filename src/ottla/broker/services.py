"""What a handler is given: the broker's parts, and the facts of one call."""

import asyncio
from collections.abc import Callable, Iterator
from typing import TypeVar

import msgspec

from ottla.broker.cluster_view import ClusterView
from ottla.broker.settings import Settings
from ottla.groups.coordinator import GroupCoordinator
from ottla.metadata.brokers import Superseded, take_producer_ids
from ottla.metadata.changes import Draft
from ottla.metadata.image import ClusterImage, Endpoint
from ottla.metadata.log import CommitInDoubt
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.metadata.store import StoreUnavailable
from ottla.metadata.topics import TopicPlan, create_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.replication.replicas import Replicas
from ottla.replication.sessions import Sessions

T = TypeVar("T")


class Call(msgspec.Struct, gc=False):
    version: int
    client_id: str
    listener: str
    client_host: str
    dialled_host: str  # This machine's address, as the client reached it.


class HangUp(Exception):
    """Raised by a handler whose only way to report a failure is to close the connection."""


class Services:
    def __init__(self, settings: Settings, view: ClusterView, replicas: Replicas, groups: GroupCoordinator) -> None:
        self.host = replicas.context.host
        self.tasks = replicas.context.tasks
        self.settings = settings
        self.view = view
        self.replicas = replicas
        self.groups = groups
        self.fetch_sessions = Sessions(replicas.context)
        self.producer_ids: Iterator[int] = iter(())
        self._taking_producer_ids = asyncio.Lock()

    @property
    def image(self) -> ClusterImage:
        return self.view.image

    @property
    def controller_id(self) -> int:
        """For clients, which send admin requests there. Any broker serves those, so one is always named."""
        image = self.image
        return image.controller_id if image.is_active(image.controller_id) else self.settings.broker_id

    async def commit(self, decide: Callable[[Draft], T], *, dry_run: bool = False) -> T:
        """Changes the metadata for a client, and returns once every broker that answers acts on the change."""
        if dry_run:
            return decide(Draft(self.view.log.image))
        before = self.image
        result = await self._commit(decide)
        if self.image is not before:
            await self.view.spread_news()
        return result

    async def _commit(self, decide: Callable[[Draft], T]) -> T:
        try:
            return await self.view.commit(decide)
        except CommitInDoubt as error:
            raise Refusal(ErrorCode.REQUEST_TIMED_OUT, f"The change may or may not have been made: {error}") from error
        except (StoreUnavailable, Superseded) as error:
            raise Refusal(ErrorCode.BROKER_NOT_AVAILABLE, f"Nothing was changed: {error}") from error

    def default_plan(self, name: str) -> TopicPlan:
        """How a topic is created on first use."""
        settings = self.settings
        if name != OFFSETS_TOPIC:
            return TopicPlan(name, settings.num_partitions, settings.default_replication_factor)
        overrides = {
            "cleanup.policy": "compact",
            "compression.type": "producer",
            "segment.bytes": str(settings.offsets_topic_segment_bytes),
        }
        replication_factor = min(settings.offsets_topic_replication_factor, len(self.image.active_brokers) or 1)
        return TopicPlan(name, settings.offsets_topic_num_partitions, replication_factor, overrides)

    async def ensure_offsets_topic(self) -> None:
        def decide(draft: Draft) -> None:
            if OFFSETS_TOPIC not in draft.image.topics:
                create_topic(draft, self.default_plan(OFFSETS_TOPIC), self.host.random)

        if OFFSETS_TOPIC not in self.image.topics:
            await self.commit(decide)

    async def new_producer_id(self) -> int:
        async with self._taking_producer_ids:
            while (producer_id := next(self.producer_ids, None)) is None:
                self.producer_ids = iter(await self._commit(take_producer_ids))
            return producer_id

    def endpoint(self, call: Call, broker_id: int) -> Endpoint | None:
        """Where this client can reach a broker."""
        broker = self.image.brokers.get(broker_id)
        endpoint = broker.endpoints.get(call.listener) if broker else None
        return Endpoint(call.dialled_host, endpoint.port) if endpoint and not endpoint.host else endpoint

    def is_listed(self, broker_id: int) -> bool:
        """Whether clients are told of a broker. A broker that is answering is, since it must name a controller."""
        return self.image.is_active(broker_id) or broker_id == self.controller_id
