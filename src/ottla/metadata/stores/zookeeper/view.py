"""Keeps Kafka's classic nodes in step with the image, for people who browse them. Only the controller writes.

A controller begins by rewriting /controller_epoch, and every batch checks that node's version. So whatever a deposed
controller still sends, and whatever of its own arrives late, changes nothing.
"""

import asyncio
import time
from collections.abc import Iterable

from ottla.metadata.image import ClusterImage
from ottla.metadata.stores.zookeeper import classic
from ottla.metadata.stores.zookeeper.layout import CLUSTER_ID, CONTROLLER, CONTROLLER_EPOCH, TOPIC_CONFIGS, TOPICS
from ottla.metadata.stores.zookeeper.operations import MAX_DATA_BYTES, Check, Create, Delete, Operation, Set
from ottla.metadata.stores.zookeeper.session import Session

# One small batch is under way at a time, so that a commit or a heartbeat never waits behind more.
_BATCH_OPERATIONS = 100
# Between full batches. Thousands of nodes change just when a failover needs the processor.
_REST_S = 0.05


class _Refused(Exception):
    """The nodes are not as they were last seen."""


class _Batches:
    def __init__(self, session: Session, fence: Check) -> None:
        self._session = session
        self._fence = fence
        self._operations: list[Operation] = []
        self._size_bytes = 0

    async def add(self, operations: Iterable[Operation]) -> None:
        for operation in operations:
            size_bytes = len(operation.data) if isinstance(operation, Create | Set) else 0
            if len(self._operations) >= _BATCH_OPERATIONS or self._size_bytes + size_bytes > MAX_DATA_BYTES:
                await self.flush()
                await asyncio.sleep(_REST_S)
            self._operations.append(operation)
            self._size_bytes += size_bytes

    async def flush(self) -> None:
        operations, self._operations, self._size_bytes = self._operations, [], 0
        if operations and not await self._session.apply([self._fence, *operations]):
            raise _Refused


class View:
    def __init__(self, session: Session, broker_id: int) -> None:
        self._session = session
        self._broker_id = broker_id
        self._shown: tuple[ClusterImage, Check, int] | None = None  # With the fence and the session that wrote it.
        self._may_hold_controller = False

    async def show(self, image: ClusterImage) -> None:
        shown, self._shown = self._shown, None  # After a failure, nothing is known of the nodes.
        if image.controller_id != self._broker_id:
            return await self._resign()
        if shown is not None:
            old, fence, session_id = shown
            if (old.controller_epoch, session_id) == (image.controller_epoch, self._session.session_id):
                try:
                    await self._update(old, image, _Batches(self._session, fence))
                    self._shown = image, fence, session_id
                    return None
                except _Refused:
                    pass
        for is_thorough in (False, True):
            try:
                return await self._repair(image, is_thorough)
            except _Refused:
                continue
        raise self._session.unavailable("something else keeps changing the nodes of the topics")

    async def _update(self, old: ClusterImage, new: ClusterImage, batches: _Batches) -> None:
        changed, deleted = new.topic_changes_since(old)
        for name in dict.fromkeys(topic.name for topic in (*changed, *deleted)):
            await batches.add(classic.difference(old.topics.get(name), new.topics.get(name), new.controller_epoch))
        await batches.flush()

    async def _repair(self, image: ClusterImage, is_thorough: bool) -> None:
        session, session_id = self._session, self._session.session_id
        if (fence := await self._take_over(image.controller_epoch)) is None:
            return
        batches = _Batches(session, fence)
        for path in ("/cluster", "/brokers", TOPICS, "/config", TOPIC_CONFIGS):
            if await session.get(path) is None:
                await batches.add([Create(path)])
        write = Create if await session.get(CLUSTER_ID) is None else Set
        await batches.add([write(CLUSTER_ID, classic.cluster_id(image.cluster_id))])
        topics, configs = set(await session.children(TOPICS) or ()), set(await session.children(TOPIC_CONFIGS) or ())
        for name in sorted(topics | configs | image.topics.keys()):
            paths = await self._topic_paths(f"{TOPICS}/{name}", is_thorough) if name in topics else []
            if name in configs:
                config = f"{TOPIC_CONFIGS}/{name}"
                paths += await self._walk(config) if is_thorough else [config]
            await batches.add(classic.repair(dict.fromkeys(paths), image.topics.get(name), image.controller_epoch))
        await batches.flush()
        self._shown = image, fence, session_id

    async def _take_over(self, controller_epoch: int) -> Check | None:
        """The fence for this controller's batches, or None if it has a successor."""
        await self._session.sync()
        epoch, data = await self._session.get(CONTROLLER_EPOCH), b"%d" % controller_epoch
        if epoch is not None and epoch.data.isdigit() and int(epoch.data) > controller_epoch:
            return None
        operations: list[Operation] = [
            Create(CONTROLLER_EPOCH, data) if epoch is None else Set(CONTROLLER_EPOCH, data, epoch.version),
            *([] if await self._session.get(CONTROLLER) is None else [Delete(CONTROLLER)]),
            Create(CONTROLLER, classic.controller(self._broker_id, time.time()), is_ephemeral=True),
        ]
        self._may_hold_controller = True
        if not await self._session.apply(operations):
            raise _Refused
        return Check(CONTROLLER_EPOCH, 0 if epoch is None else epoch.version + 1)

    async def _resign(self) -> None:
        if self._may_hold_controller:
            await self._session.sync()
            epoch, controller = await self._session.get(CONTROLLER_EPOCH), await self._session.get(CONTROLLER)
            if epoch is not None and controller is not None and controller.owner == self._session.session_id:
                await self._session.apply([Check(CONTROLLER_EPOCH, epoch.version), Delete(CONTROLLER)])
            self._may_hold_controller = False

    async def _topic_paths(self, topic: str, is_thorough: bool) -> list[str]:
        """Unless it is thorough, it takes each partition to have its state, and so reads one node for a topic."""
        numbers = None if is_thorough else await self._session.children(f"{topic}/partitions")
        if numbers is None:
            return await self._walk(topic)
        partitions = (f"{topic}/partitions/{number}{leaf}" for number in numbers for leaf in ("", "/state"))
        return [topic, f"{topic}/partitions", *partitions]

    async def _walk(self, path: str) -> list[str]:
        paths = [path]
        for parent in paths:
            paths += [f"{parent}/{name}" for name in await self._session.children(parent) or ()]
        return paths
