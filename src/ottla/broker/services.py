"""What a handler is given: the broker's parts, and the facts of one call."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import msgspec

from ottla.broker.settings import Settings
from ottla.groups.coordinator import GroupCoordinator
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.metadata.brokers import take_producer_ids
from ottla.metadata.changes import Draft
from ottla.metadata.image import ClusterImage, Endpoint
from ottla.metadata.log import MetadataLog
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.metadata.store import StoreUnavailable
from ottla.metadata.topics import TopicPlan, create_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.replication.replicas import Replicas

T = TypeVar("T")

_REOPEN_INTERVAL_MS = 1000


class Call(msgspec.Struct, gc=False):
    version: int
    client_id: str
    listener: str
    client_host: str
    dialled_host: str  # This machine's address, as the client reached it.


class HangUp(Exception):
    """Raised by a handler whose only way to report a failure is to close the connection."""


class Services:
    def __init__(
        self,
        host: Host,
        tasks: Tasks,
        settings: Settings,
        metadata: MetadataLog,
        replicas: Replicas,
        groups: GroupCoordinator,
    ) -> None:
        self.host = host
        self.tasks = tasks
        self.settings = settings
        self.replicas = replicas
        self.groups = groups
        # The image that the replicas reflect. Clients are told of nothing newer, so what they hear of is ready.
        self.image = ClusterImage()
        self._metadata = metadata
        self._applied = asyncio.Condition()
        self._producer_ids: Iterator[int] = iter(())
        self._taking_producer_ids = asyncio.Lock()

    async def apply_metadata(self) -> None:
        self._metadata.changed.clear()
        image = self._metadata.image
        await self.replicas.apply(image)
        self.image = image
        self.groups.follow(image, self.replicas.led(OFFSETS_TOPIC))
        async with self._applied:
            self._applied.notify_all()

    async def keep_applying_metadata(self) -> None:
        while True:
            with contextlib.ExitStack() as stack:
                if self.replicas.can_retry:
                    stack.callback(self.host.clock.call_later(_REOPEN_INTERVAL_MS, self._metadata.changed.set).cancel)
                await self._metadata.changed.wait()
            await self.apply_metadata()

    async def commit(self, decide: Callable[[Draft], T], *, dry_run: bool = False) -> T:
        """Changes the metadata, and returns once this broker acts on the change."""
        if dry_run:
            return decide(Draft(self._metadata.image))
        try:
            result = await self._metadata.commit(decide)
        except StoreUnavailable as error:
            raise Refusal(ErrorCode.REQUEST_TIMED_OUT, f"The change may or may not have been made: {error}") from error
        revision = self._metadata.image.revision
        async with self._applied:
            await self._applied.wait_for(lambda: self.image.revision >= revision)
        return result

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
        replication_factor = min(settings.offsets_topic_replication_factor, len(self.image.brokers))
        return TopicPlan(name, settings.offsets_topic_num_partitions, replication_factor, overrides)

    async def ensure_offsets_topic(self) -> None:
        def decide(draft: Draft) -> None:
            if OFFSETS_TOPIC not in draft.image.topics:
                create_topic(draft, self.default_plan(OFFSETS_TOPIC), self.host.random)

        if OFFSETS_TOPIC not in self.image.topics:
            await self.commit(decide)

    async def new_producer_id(self) -> int:
        async with self._taking_producer_ids:
            while (producer_id := next(self._producer_ids, None)) is None:
                self._producer_ids = iter(await self.commit(take_producer_ids))
            return producer_id

    def endpoint(self, call: Call, broker_id: int) -> Endpoint | None:
        """Where this client can reach a broker."""
        broker = self.image.brokers.get(broker_id)
        endpoint = broker.endpoints.get(call.listener) if broker else None
        return Endpoint(call.dialled_host, endpoint.port) if endpoint and not endpoint.host else endpoint
