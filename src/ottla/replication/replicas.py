"""Keeps this broker's set of partitions in step with the metadata, and finds the one that a request names."""

import logging
from collections.abc import Callable

from ottla.host import Host
from ottla.host.clock import Pacer
from ottla.host.tasks import Tasks
from ottla.metadata.image import ClusterImage, TopicImage
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.replication.config import PartitionConfig
from ottla.replication.partition import Partition, report_offline
from ottla.storage.errors import DamagedLog
from ottla.storage.folders import DataFolders, PartitionKey

logger = logging.getLogger(__name__)


class Replicas:
    def __init__(
        self,
        host: Host,
        tasks: Tasks,
        broker_id: int,
        folders: DataFolders,
        configure: Callable[[TopicImage], PartitionConfig],
    ) -> None:
        self._host = host
        self._tasks = tasks
        self._broker_id = broker_id
        self._folders = folders
        self._configure = configure
        self._image = ClusterImage()
        self.partitions: dict[PartitionKey, Partition] = {}
        self._unopened: dict[PartitionKey, Exception] = {}  # Ours by the metadata, and why there is no log.

    def get(self, topic: str | bytes, index: int) -> Partition:
        """By topic name or id. It may not be the leader."""
        image = self._image
        found = image.topics.get(topic) if isinstance(topic, str) else image.topics_by_id.get(topic)
        if found is None:
            code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION if isinstance(topic, str) else ErrorCode.UNKNOWN_TOPIC_ID
            raise Refusal(code, "There is no such topic.")
        partition = self.partitions.get((found.topic_id, index))
        if partition is not None:
            return partition
        if not 0 <= index < len(found.partitions):
            raise Refusal(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"Topic '{found.name}' has no partition {index}.")
        if (found.topic_id, index) in self._unopened:
            raise Refusal(ErrorCode.KAFKA_STORAGE_ERROR, f"{found.name}-{index} is offline: see the broker's log.")
        raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"This broker does not hold {found.name}-{index}.")

    def is_offline(self, key: PartitionKey) -> bool:
        partition = self.partitions.get(key)
        return key in self._unopened if partition is None else partition.is_offline

    def led(self, topic_name: str) -> dict[int, Partition]:
        topic = self._image.topics.get(topic_name)
        held = (self.partitions.get((topic.topic_id, i)) for i in range(len(topic.partitions))) if topic else ()
        return {partition.index: partition for partition in held if partition is not None and partition.is_leader}

    @property
    def can_retry(self) -> bool:
        """Whether a log failed to open for a reason that may pass, such as a full disk."""
        return any(isinstance(error, OSError) for error in self._unopened.values())

    async def apply(self, image: ClusterImage) -> None:
        """Roles change at once; folders are then deleted, and logs opened. `image` must be complete."""
        before, self._image = self._image, image
        gone, missing = self._change_roles(before, image)
        if not before.revision:
            self._folders.keep_only({(topic.topic_id, index) for topic, index in missing})
        pacer = Pacer(self._host.clock)
        for key, partition in gone:
            await self._delete(key, partition)
            await pacer.breathe()
        if not all(self._folders.holds((topic.topic_id, index)) for topic, index in missing):
            try:
                await self._host.workers.run(self._folders.record_revision, image.revision)
            except OSError as error:
                for topic, index in missing:
                    if not self._folders.holds((topic.topic_id, index)):
                        self._failed_to_open(topic, index, error)
                missing = [(topic, index) for topic, index in missing if self._folders.holds((topic.topic_id, index))]
        configs = {topic.topic_id: topic for topic, _ in missing}
        config_by_id = {topic_id: self._configure(topic) for topic_id, topic in configs.items()}
        for topic, index in missing:
            await self._open(topic, index, config_by_id[topic.topic_id])
            await pacer.breathe()

    def _change_roles(
        self, before: ClusterImage, image: ClusterImage
    ) -> tuple[list[tuple[PartitionKey, Partition | None]], list[tuple[TopicImage, int]]]:
        """Returns the replicas that are no longer ours, closed, and those that have no log yet."""
        gone_keys = [
            (topic_id, index)
            for topic_id, topic in before.topics_by_id.items()
            if topic_id not in image.topics_by_id
            for index in range(len(topic.partitions))
        ]
        missing = []
        retried = {topic_id for (topic_id, _), error in self._unopened.items() if isinstance(error, OSError)}
        for topic_id, topic in image.topics_by_id.items():
            if before.topics_by_id.get(topic_id) is topic and topic_id not in retried:
                continue
            config = self._configure(topic)
            for index, state in enumerate(topic.partitions):
                partition = self.partitions.get((topic_id, index))
                if self._broker_id not in state.replicas:
                    gone_keys.append((topic_id, index))
                elif partition is not None:
                    partition.update(state, config)
                elif not isinstance(self._unopened.get((topic_id, index)), DamagedLog):
                    missing.append((topic, index))
        gone = []
        for key in gone_keys:
            self._unopened.pop(key, None)
            if (partition := self.partitions.pop(key, None)) is not None:
                partition.close()
            if self._folders.holds(key):
                gone.append((key, partition))
        return gone, missing

    async def _delete(self, key: PartitionKey, partition: Partition | None) -> None:
        if partition is not None:
            async with partition.log.lock:  # Lets a flush that is under way finish.
                pass
        try:
            self._folders.delete(key)
        except OSError as error:
            logger.warning("cannot delete %s: %s. The next start tries again.", error.filename, error.strerror)

    async def _open(self, topic: TopicImage, index: int, config: PartitionConfig) -> None:
        key = (topic.topic_id, index)
        try:
            log = await self._folders.open(topic.name, key, config.log)
        except (DamagedLog, OSError) as error:
            self._failed_to_open(topic, index, error)
            return
        self._unopened.pop(key, None)
        partition = self.partitions[key] = Partition(
            self._host, self._tasks, self._broker_id, topic, index, log, config
        )
        partition.update(topic.partitions[index], config)

    def _failed_to_open(self, topic: TopicImage, index: int, error: Exception) -> None:
        if isinstance(error, DamagedLog):
            report_offline(f"{topic.name}-{index}", error)
        elif (topic.topic_id, index) not in self._unopened:
            logger.error("%s-%d is offline until its log can be opened: %s", topic.name, index, error)
        self._unopened[topic.topic_id, index] = error

    def close(self) -> None:
        for partition in self.partitions.values():
            partition.close()
