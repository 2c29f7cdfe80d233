"""A test cluster's brokers, on their loop. Each operation returns once every running broker acts on it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from ottla.broker.services import Services
from ottla.broker.settings import SettingsError, check_topic_overrides
from ottla.metadata.changes import Draft
from ottla.metadata.elections import change_partitions
from ottla.metadata.image import NO_BROKER, ClusterImage, PartitionState
from ottla.metadata.topics import TopicPlan, create_topic
from ottla.protocol.delayed import is_delayed_topic
from ottla.protocol.errors import Refusal
from ottla.protocol.offsets_topic import partition_for
from ottla.testing.errors import ClusterError
from ottla.testing.faults import Links
from ottla.testing.node import Node, World
from ottla.testing.records import StoredRecord, read_partition
from ottla.testing.scheduler import OwnScheduler
from ottla.testing.security import ADMIN
from ottla.testing.settings import HOST
from ottla.transactions.state import PREPARED

T = TypeVar("T")

_PATIENCE_S = 30.0  # It only ends a hang.
_BRIEF_PATIENCE_S = 2.0  # For what a broker that is down, or a link that is cut, may put off for ever.
_MAX_TIMERS_PER_JUMP = 1000


class Nodes:
    def __init__(self, world: World, count: int) -> None:
        self.world = world
        self.by_id = {broker_id: Node(world, broker_id) for broker_id in range(1, count + 1)}
        self._scheduler = OwnScheduler(world.calendar, self._newest_image, self._own_options)
        for node in self.by_id.values():
            node.on_new_image.append(self._scheduler.has_news)

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(f"{HOST}:{node.port}" for node in self.by_id.values())

    @property
    def running(self) -> list[Node]:
        return [node for node in self.by_id.values() if node.is_running]

    @property
    def _services(self) -> Services:
        if not (running := self.running):
            raise ClusterError("no broker is running. Restart one first.")
        return max((node.services for node in running), key=lambda services: services.image.revision)

    def _own_options(self) -> dict[str, Any]:
        return {"bootstrap_servers": self.bootstrap_servers, **self.world.credentials.options(ADMIN)}

    def _newest_image(self) -> ClusterImage:
        return self._services.view.log.image if self.running else ClusterImage()

    def check(self) -> None:
        for node in self.by_id.values():
            node.check()
        self._scheduler.check()

    # Brokers.

    async def start(self) -> None:
        for node in self.by_id.values():
            await node.start()
        await self._agree()
        if self.world.credentials.protocol != "PLAINTEXT":
            await self.world.credentials.enrol(self.bootstrap_servers)
            await self._agree()
        if self._services.settings.delay_scheduler_enable:
            self._scheduler.start()

    async def close(self) -> None:
        """Nobody will read the data again, so there is nothing to hand over."""
        await self._scheduler.close()
        await asyncio.gather(*(node.kill() for node in self.by_id.values()))
        for node in self.by_id.values():
            node.release_port()
        self.check()

    async def take_down(self, node: Node, *, is_crash: bool) -> None:
        if not node.is_running:
            raise ClusterError(f"broker {node.broker_id} is not running. Restart it first.")
        self.world.history.note(f"{'killing' if is_crash else 'stopping'} broker {node.broker_id}")
        await (node.kill() if is_crash else node.stop())
        await self._agree()

    async def restart(self, node: Node) -> None:
        if node.is_running:
            await self.take_down(node, is_crash=False)
        await node.start()
        await self._agree()
        await self._until_in_sync()

    async def _agree(self) -> None:
        """Until all have the newest metadata, and it has just the running brokers."""

        def agree() -> bool:
            ids = [node.broker_id for node in self.running]
            return all(
                (image := node.services.image).revision == self.world.memory.revision
                and [broker.broker_id for broker in image.active_brokers] == ids
                and image.controller_id != NO_BROKER
                and not node.services.replicas.context.reports
                for node in self.running
            )

        await self._until(agree, "the brokers to agree on who is running")

    async def _until_in_sync(self) -> None:
        def in_sync() -> bool:
            image = self._services.image
            return all(
                set(filter(image.is_active, state.replicas)) <= set(state.isr)
                for topic in image.topics.values()
                for state in topic.partitions
                if state.leader != NO_BROKER and state.reassignment is None
            )

        if self.running and self.world.links.join_all_brokers:
            await self._until(in_sync, "every running replica to be in sync")
            await self._agree()

    # Links.

    async def change_links(self, change: Callable[[Links], None]) -> None:
        change(self.world.links)
        for node in self.by_id.values():
            for tap in list(node.taps):
                tap.proceed()
        await self._until_in_sync()

    # Topics.

    async def create_topic(
        self, name: str, partitions: int | None, replicas: int | Sequence[int] | None, configs: Mapping[str, str]
    ) -> None:
        services = self._services
        default = services.default_plan(name)
        count = default.partition_count if partitions is None else partitions
        try:
            plan = TopicPlan(
                name, count, default.replication_factor, default.overrides | check_topic_overrides(configs)
            )
            if isinstance(replicas, int):
                plan = replace(plan, replication_factor=replicas)
            elif replicas is not None:
                plan = replace(plan, replication_factor=len(replicas), placements=[tuple(replicas)] * count)
            await self._commit(lambda draft: create_topic(draft, plan, services.host.random))
        except (Refusal, SettingsError) as error:
            raise ClusterError(f"cannot create the topic {name!r}: {error}") from None

    async def state(self, topic: str, index: int) -> PartitionState:
        await self._agree()
        return _state(self._services.image, topic, index)

    async def leader(self, topic: str, index: int) -> int:
        if (state := await self.state(topic, index)).leader == NO_BROKER:
            raise ClusterError(f"{topic}-{index} has no leader. Restart its replicas, {_listed(state.replicas)}.")
        return state.leader

    async def coordinator(self, internal_topic: str, key: str) -> int:
        services = self._services
        if internal_topic not in services.image.topics:
            await self.create_topic(internal_topic, None, None, {})
        return await self.leader(
            internal_topic, partition_for(key, len(services.image.topics[internal_topic].partitions))
        )

    async def move_leader(self, topic: str, index: int, to: int | None) -> int:
        leader, state = await self.leader(topic, index), await self.state(topic, index)
        others = [one for one in state.replicas if one != leader and self.by_id[one].is_running]
        if to == leader:
            return leader
        if not others or to not in (None, *others):
            who = "no other broker can" if to is None else f"broker {to} cannot"
            raise ClusterError(
                f"{who} lead {topic}-{index}: its replicas are on {_listed(state.replicas)}, and a leader must be "
                "one of those that is running. Choose another, or restart it."
            )

        def in_sync(image: ClusterImage) -> list[int]:
            return [one for one in others if to in (None, one) and one in _state(image, topic, index).isr]

        def move(draft: Draft) -> int:
            if not (candidates := in_sync(draft.image)):
                raise ClusterError(f"the leader of {topic}-{index} cannot move to a replica that is out of sync.")
            change_partitions(
                draft, draft.image.topics[topic], lambda _, state, __: replace(state, leader=candidates[0]), [index]
            )
            return candidates[0]

        await self._wait(lambda: bool(in_sync(self._services.image)), self._patience_s)
        moved = await self._commit(move)
        self.world.history.note(f"moved the leader of {topic}-{index} from broker {leader} to {moved}")
        return moved

    async def _commit(self, decide: Callable[[Draft], T]) -> T:
        result = await self._services.view.commit(decide)
        await self._agree()
        return result

    async def records(
        self, topic: str, index: int | None, committed_only: bool, at_least: int, timeout_s: float
    ) -> list[StoredRecord]:
        found: list[StoredRecord] = []
        async for _ in self._tries(timeout_s, pause_s=0.01):
            await self._agree()
            if at_least and topic not in self._services.image.topics:  # A producer may be about to create it.
                continue
            if len(found := await self._read(topic, index, committed_only)) >= at_least:
                return found
        has = f"has {len(found)}" if topic in self._services.image.topics else "does not exist"
        raise ClusterError(f"waited {timeout_s:g} s for {at_least} records in {topic!r}, and it {has}.")

    async def _read(self, topic: str, index: int | None, committed_only: bool) -> list[StoredRecord]:
        _state(image := self._services.image, topic, index or 0)
        if committed_only:
            await self._settle()
        found = []
        for number in range(len(image.topics[topic].partitions)) if index is None else [index]:
            try:
                partition = self.by_id[await self.leader(topic, number)].services.replicas.get(topic, number)
                found += await read_partition(partition, committed_only)
            except Refusal as error:
                raise ClusterError(f"cannot read {topic}-{number}: {error}") from None
        return found

    # Time.

    async def advance_clock(self, ms: float) -> None:
        calendar = self.world.calendar
        self.world.history.note(f"advancing the clock by {ms:,.0f} ms")
        await self._deliver_what_is_due()  # So that retention is off for a new delayed topic.
        await calendar.advance(ms, _MAX_TIMERS_PER_JUMP)
        await self._deliver_what_is_due()
        await self._settle()  # Retention and compaction pass over what is not yet committed.
        await self._wait(calendar.start_rounds(), self._patience_s)

    async def _deliver_what_is_due(self) -> None:
        if self.running and any(map(is_delayed_topic, self._newest_image().topics)):
            await self._settle()
            await self._scheduler.settle(_BRIEF_PATIENCE_S if self.world.links.has_cuts else self._patience_s)

    # Waiting.

    async def _settle(self) -> None:
        """Until ended transactions have their markers, and what is written is replicated, as far as that can be."""
        async for _ in self._tries(self._patience_s):
            with contextlib.suppress(Refusal):  # A coordinator is loading.
                known = [await node.services.transactions.describe_all() for node in self.running]
                if not any(one.status in PREPARED for some in known for one in some.values()):
                    break
        ends = {
            partition: partition.log.end_offset
            for node in self.running
            for partition in node.services.replicas.partitions.values()
            if partition.leadership and not partition.leadership.is_under_min_isr
        }
        await self._wait(
            lambda: all(one.high_watermark >= end or not one.is_leader for one, end in ends.items()), self._patience_s
        )

    @property
    def _patience_s(self) -> float:
        image = self._services.image if self.running else ClusterImage()
        can_commit = all(
            len(state.isr) >= image.policy(topic).min_isr(state)
            for topic in image.topics.values()
            for state in topic.partitions
        )
        return _PATIENCE_S if can_commit and self.world.links.join_all_brokers else _BRIEF_PATIENCE_S

    async def _until(self, holds: Callable[[], bool], what: str) -> None:
        if not await self._wait(holds, _PATIENCE_S):
            raise ClusterError(f"waited {_PATIENCE_S:g} s for {what}. The cluster's history may say why.")

    async def _wait(self, holds: Callable[[], bool], timeout_s: float) -> bool:
        async for _ in self._tries(timeout_s):
            if holds():
                return True
        return False

    async def _tries(self, timeout_s: float, pause_s: float = 0.001) -> AsyncIterator[None]:
        deadline_s = time.monotonic() + timeout_s
        yield
        while time.monotonic() < deadline_s:
            await asyncio.sleep(pause_s)
            self.check()
            yield


def _state(image: ClusterImage, topic: str, index: int) -> PartitionState:
    if topic not in image.topics:
        names = ", ".join(sorted(image.topics)[:20]) or "none"
        raise ClusterError(f"there is no topic {topic!r}. Create it first; the cluster has {names}.")
    if index not in range(count := len(image.topics[topic].partitions)):
        raise ClusterError(f"the topic {topic!r} has no partition {index!r}. Choose from 0 to {count - 1}.")
    return image.topics[topic].partitions[index]


def _listed(broker_ids: Sequence[int]) -> str:
    return f"broker{'s' * (len(broker_ids) > 1)} {', '.join(map(str, broker_ids))}"
