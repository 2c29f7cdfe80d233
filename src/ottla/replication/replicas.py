"""Keeps this broker's set of partitions in step with the metadata, and finds the one that a request names."""

import logging
from collections.abc import Callable, Collection

from ottla.host.clock import Pacer
from ottla.metadata.elections import DAMAGED
from ottla.metadata.image import NO_BROKER, ClusterImage, PartitionState, TopicImage
from ottla.metadata.reports import IsrProposal, PositionReport, Report, Resignation
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.replication.config import PartitionConfig
from ottla.replication.context import Context
from ottla.replication.fetcher import Fetcher
from ottla.replication.partition import Partition, report_damage
from ottla.storage.errors import DamagedLog
from ottla.storage.folders import DataFolders, PartitionKey
from ottla.storage.log import Log

logger = logging.getLogger(__name__)

_RECOVERED_TOGETHER = 50  # Few enough that their files stay open from one step to the next.

Configure = Callable[[ClusterImage, TopicImage], PartitionConfig]


class Replicas:
    def __init__(self, context: Context, folders: DataFolders, configure: Configure) -> None:
        self.context = context
        self._folders = folders
        self._configure = configure
        self.partitions: dict[PartitionKey, Partition] = {}
        self._by_name: dict[tuple[str, int], Partition] = {}
        self._unopened: dict[PartitionKey, Exception] = {}  # Ours by the metadata, and why there is no log.
        self._resigned: dict[PartitionKey, None] = {}  # Without a usable log, and the cluster knows it.
        self._elected_while_truncating: list[Partition] = []
        self._fetchers: dict[int, Fetcher] = {}
        self._configs: dict[tuple[tuple[str, str], ...], PartitionConfig] = {}  # Under the present image.

    def get(self, topic: str | bytes, index: int) -> Partition:
        """By topic name or id. It may not be the leader."""
        partition = self._by_name.get((topic, index)) if isinstance(topic, str) else self.partitions.get((topic, index))
        if partition is not None:
            return partition
        image = self.context.image
        found = image.topics.get(topic) if isinstance(topic, str) else image.topics_by_id.get(topic)
        if found is None:
            code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION if isinstance(topic, str) else ErrorCode.UNKNOWN_TOPIC_ID
            raise Refusal(code, "There is no such topic.")
        if not 0 <= index < len(found.partitions):
            raise Refusal(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"Topic '{found.name}' has no partition {index}.")
        if (found.topic_id, index) in self._unopened:
            raise Refusal(ErrorCode.KAFKA_STORAGE_ERROR, f"{found.name}-{index} is offline: see the broker's log.")
        raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"This broker does not hold {found.name}-{index}.")

    def is_offline(self, key: PartitionKey) -> bool:
        partition = self.partitions.get(key)
        return key in self._unopened if partition is None else partition.is_offline

    @property
    def unopened(self) -> Collection[PartitionKey]:
        return self._unopened.keys()

    def led(self, topic_name: str) -> dict[int, Partition]:
        topic = self.context.image.topics.get(topic_name)
        held = (self.partitions.get((topic.topic_id, i)) for i in range(len(topic.partitions))) if topic else ()
        return {partition.index: partition for partition in held if partition is not None and partition.is_leader}

    @property
    def has_unfinished_work(self) -> bool:
        """Whether applying the same image again may do more: a full disk has room again, say."""
        return bool(self._resigned) or any(isinstance(error, OSError) for error in self._unopened.values())

    async def apply(self, image: ClusterImage) -> None:
        """Roles change at once; folders are then deleted, and logs opened. `image` must be complete."""
        before, self.context.image = self.context.image, image
        self._configs.clear()
        gone, missing = self._change_roles(before, image)
        if not before.revision:
            self._folders.keep_only({(topic.topic_id, index) for topic, index in missing})
        pacer = Pacer(self.context.clock)
        for key, partition in gone:
            await _quiesce(partition)
            try:
                self._folders.delete(key)
            except OSError as error:
                logger.warning("cannot delete %s: %s. The next start tries again.", error.filename, error.strerror)
            await pacer.breathe()
        while self._elected_while_truncating:  # The image is shown only once they do lead.
            await self._elected_while_truncating.pop().until_rewound()
        missing += await self._set_aside_damaged(image)
        await self._open(image, missing, pacer)

    def _config_of(self, topic: TopicImage) -> PartitionConfig:
        """Topics with the same overrides share one."""
        overrides = tuple(topic.overrides.items())
        if (config := self._configs.get(overrides)) is None:
            config = self._configs[overrides] = self._configure(self.context.image, topic)
        return config

    def _change_roles(
        self, before: ClusterImage, image: ClusterImage
    ) -> tuple[list[tuple[PartitionKey, Partition | None]], list[tuple[TopicImage, int]]]:
        """Returns the replicas that are no longer ours, closed, and those that have no log yet."""
        gone_keys: list[PartitionKey] = []
        changed, deleted = image.topic_changes_since(before)
        for topic in deleted:
            gone_keys += ((topic.topic_id, index) for index in range(len(topic.partitions)))
            self.context.tally.traffic.pop(topic.topic_id, None)
        missing = []
        affects_all = _shared_by_topics(before) != _shared_by_topics(image)
        for topic in image.topics_by_id.values() if affects_all else self._with_retries(changed, image):
            config, old = self._config_of(topic), before.topics_by_id.get(topic.topic_id)
            has_same_config = not affects_all and old is not None and old.overrides == topic.overrides
            for index, state in enumerate(topic.partitions):
                key = (topic.topic_id, index)
                if self.context.broker_id not in state.replicas:
                    gone_keys.append(key)
                elif (partition := self.partitions.get(key)) is not None:
                    if not (has_same_config and state is partition.state and _is_in_service(partition)):
                        self._take_role(partition, state, config)
                elif isinstance(self._unopened.get(key), DamagedLog):
                    self._resign(key, state)
                else:
                    missing.append((topic, index))
        gone = [(key, self._close(key)) for key in gone_keys]
        return [(key, partition) for key, partition in gone if self._folders.holds(key)], missing

    def _with_retries(self, changed: list[TopicImage], image: ClusterImage) -> Collection[TopicImage]:
        """Adds the topics with a log that may open if it is tried again."""
        topics = {topic.topic_id: topic for topic in changed}
        for (topic_id, _), error in self._unopened.items():
            if isinstance(error, OSError) and topic_id in image.topics_by_id:
                topics[topic_id] = image.topics_by_id[topic_id]
        return topics.values()

    def _take_role(self, partition: Partition, state: PartitionState, config: PartitionConfig) -> None:
        context, is_new_epoch = self.context, state.leader_epoch != partition.leader_epoch
        if is_new_epoch:
            self._stop_following(partition)
        if state.leader == context.broker_id and state is not partition.state:
            self._count_changes(partition.state, state)
        partition.update(state, config)
        if partition.is_offline:
            self._resign(partition.key, state)
        elif state.leader == context.broker_id:
            if not is_new_epoch:
                partition.review_joiners()  # One that has caught up may have been fenced until now.
            if partition.is_truncating:
                self._elected_while_truncating.append(partition)
        elif state.leader != NO_BROKER:
            if is_new_epoch:
                if state.leader not in self._fetchers:
                    self._fetchers[state.leader] = Fetcher(context, state.leader)
                self._fetchers[state.leader].follow(partition)
        elif state.needs_positions and self._reported_epoch(state) in (None, DAMAGED):
            log = partition.log
            context.report(partition.key, PositionReport(state.leader_epoch, log.epochs.latest, log.end_offset))

    def _count_changes(self, before: PartitionState, led: PartitionState) -> None:
        tally = self.context.tally
        tally.elections_won += before.leader != led.leader
        if before.isr != led.isr:
            tally.isr_shrinks += len(set(before.isr).difference(led.isr))
            tally.isr_expands += len(set(led.isr).difference(before.isr, (led.leader,)))

    def _stop_following(self, partition: Partition) -> None:
        if (fetcher := self._fetchers.get(partition.state.leader)) is not None:
            fetcher.drop(partition.key)

    def _reported_epoch(self, state: PartitionState) -> int | None:
        return next((p.last_epoch for p in state.positions if p.broker_id == self.context.broker_id), None)

    def _resign(self, key: PartitionKey, state: PartitionState) -> None:
        """Tells the cluster not to count on this replica, and not to wait for its position."""
        is_counted_on = self.context.broker_id in state.isr + state.eligible
        if (
            key not in self._resigned
            or is_counted_on
            or (state.needs_positions and self._reported_epoch(state) is None)
        ):
            self.context.report(key, Resignation())

    def note_committed(self, key: PartitionKey, report: Report) -> None:
        """The store has taken the report or found it out of date, and this broker has applied the outcome."""
        if isinstance(report, Resignation) and self.is_offline(key):
            self._resigned[key] = None
        elif isinstance(report, IsrProposal) and (partition := self.partitions.get(key)) is not None:
            partition.withdraw(report)

    def _close(self, key: PartitionKey) -> Partition | None:
        self._unopened.pop(key, None)
        self._resigned.pop(key, None)
        self.context.reports.pop(key, None)
        if (partition := self.partitions.pop(key, None)) is not None:
            del self._by_name[partition.topic, partition.index]
            self._stop_following(partition)
            partition.close()
        return partition

    async def _set_aside_damaged(self, image: ClusterImage) -> list[tuple[TopicImage, int]]:
        """Only once another replica leads: until then the damaged copy may be the best that there is."""
        emptied = []
        for key in list(self._resigned):
            topic = image.topics_by_id[key[0]]
            state = topic.partitions[key[1]]
            is_replaceable = state.leader != NO_BROKER and self.context.broker_id not in state.isr + state.eligible
            if is_replaceable and not isinstance(self._unopened.get(key), OSError):
                await _quiesce(self._close(key))
                try:
                    self._folders.set_aside(key)
                    emptied.append((topic, key[1]))
                except OSError as error:
                    self._failed_to_open(topic, key[1], error)
        return emptied

    async def _open(self, image: ClusterImage, missing: list[tuple[TopicImage, int]], pacer: Pacer) -> None:
        held, new = list[tuple[TopicImage, int]](), list[tuple[TopicImage, int]]()
        for topic, index in missing:
            (held if self._folders.holds((topic.topic_id, index)) else new).append((topic, index))
        for start in range(0, len(held), _RECOVERED_TOGETHER):
            some = held[start : start + _RECOVERED_TOGETHER]
            configs = {(topic.topic_id, index): self._config_of(topic).log for topic, index in some}
            for (topic, index), outcome in zip(some, await self._folders.recover(configs), strict=True):
                if isinstance(outcome, Exception):
                    self._failed_to_open(topic, index, outcome)
                else:
                    self._add(topic, index, outcome)
            await pacer.breathe()
        if new and await self._record_revision(image, new):
            for topic, index in new:
                try:
                    log = await self._folders.open(topic.name, (topic.topic_id, index), self._config_of(topic).log)
                except (DamagedLog, OSError) as error:
                    self._failed_to_open(topic, index, error)
                else:
                    self._add(topic, index, log)
                await pacer.breathe()

    async def _record_revision(self, image: ClusterImage, new: list[tuple[TopicImage, int]]) -> bool:
        """No folder is made before the data folders know the revision that made it."""
        try:
            await self.context.host.workers.run(self._folders.record_revision, image.revision)
        except OSError as error:
            for topic, index in new:
                self._failed_to_open(topic, index, error)
            return False
        return True

    def _add(self, topic: TopicImage, index: int, log: Log) -> None:
        key, config = (topic.topic_id, index), self._config_of(topic)
        self._close(key)
        partition = self.partitions[key] = Partition(self.context, topic, index, log, config)
        self._by_name[topic.name, index] = partition
        self._take_role(partition, topic.partitions[index], config)

    def _failed_to_open(self, topic: TopicImage, index: int, error: Exception) -> None:
        key, state = (topic.topic_id, index), topic.partitions[index]
        if isinstance(error, DamagedLog):
            report_damage(f"{topic.name}-{index}", state, error)
        elif key not in self._unopened:
            logger.error("%s-%d is offline until its log can be opened: %s", topic.name, index, error)
        self._unopened[key] = error
        if isinstance(error, DamagedLog) or len(state.replicas) > 1:
            self._resign(key, state)

    def close(self) -> None:
        for partition in self.partitions.values():
            partition.close()


def _shared_by_topics(image: ClusterImage) -> tuple[object, ...]:
    return image.cluster_policy, image.broker_overrides, image.brokers


def _is_in_service(partition: Partition) -> bool:
    """Otherwise it may have something to report or to wait for, even though its state has not changed."""
    return partition.state.leader != NO_BROKER and not (partition.is_offline or partition.is_truncating)


async def _quiesce(partition: Partition | None) -> None:
    """Lets a flush or a truncation of a closed log finish."""
    if partition is not None:
        async with partition.log.lock:
            pass
