"""The consumer of partitions that it is assigned. It joins no group, but can keep its offsets in one."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Self, Unpack

from ottla.client.cluster import Cluster
from ottla.client.consumer.config import ConsumerConfig, ConsumerOptions
from ottla.client.consumer.cursor import Cursor
from ottla.client.consumer.fetcher import Fetcher
from ottla.client.errors import ClientError, InvalidUse, TimedOut
from ottla.client.group_offsets import GroupOffsets
from ottla.client.options import Servers, resolve, running_host
from ottla.client.records import ConsumerRecord, Position, TopicPartition
from ottla.host import Host


class AsyncConsumer:
    def __init__(
        self, bootstrap_servers: Servers = None, *, _host: Host | None = None, **options: Unpack[ConsumerOptions]
    ) -> None:
        config = resolve(ConsumerConfig, bootstrap_servers, options)
        host = running_host(self, _host)
        self._clock = host.clock
        self._config = config
        self._cluster = Cluster(host, config)
        self._news = asyncio.Event()
        self._fetcher = Fetcher(self._cluster, config, self._news.set)
        self._group = None if config.group_id is None else GroupOffsets(self._cluster, config.group_id)
        self._stuck_since_ms: float | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._cluster.close()
        self._news.set()
        await self._fetcher.errands.close()

    async def assign(self, partitions: Sequence[TopicPartition]) -> None:
        """A partition that is new starts at the group's committed offset, or else by auto_offset_reset."""
        cursors = self._fetcher.cursors
        new = [partition for partition in partitions if partition not in cursors]
        committed = await self._group.fetch(new) if self._group and new else {}
        self._fetcher.cursors = {
            partition: cursors.get(partition) or Cursor(partition, committed.get(partition), self._config)
            for partition in partitions
        }
        for partition in new:
            self._cluster.use_topic(partition.topic)
        self._news.set()

    def seek(self, partition: TopicPartition, position: Position) -> None:
        self._cursor(partition)
        if position.offset < 0:
            raise InvalidUse(f"cannot seek to offset {position.offset} of {partition}. Offsets start at 0.")
        self._fetcher.cursors[partition] = Cursor(partition, position, self._config)
        self._news.set()

    def position(self, partition: TopicPartition) -> Position | None:
        """What follows the last record that `poll` returned. None until a poll has applied auto_offset_reset."""
        return self._cursor(partition).position

    async def poll(self, timeout_ms: float) -> list[ConsumerRecord]:
        """Returns as soon as there are records. An error about a partition comes after its records, until a seek."""
        fetcher, deadline_ms = self._fetcher, self._clock.monotonic_ms() + timeout_ms
        while True:
            self._cluster.check_open()
            fetcher.errands.check()
            for cursor in fetcher.cursors.values():
                if cursor.error and not cursor.records:
                    raise cursor.error.with_traceback(None)
            if not any(cursor.records for cursor in fetcher.cursors.values()):
                self._check_progress()
            records = [record for cursor in fetcher.cursors.values() for record in cursor.drain()]
            wait_ms = fetcher.start_visits()
            if records:
                self._stuck_since_ms = None
                return records
            if (left_ms := deadline_ms - self._clock.monotonic_ms()) <= 0:
                await asyncio.sleep(0)  # A caller that polls in a loop without waiting must not starve the fetches.
                return []
            await self._clock.wait(self._news, min(left_ms, wait_ms))

    async def commit(self, positions: Mapping[TopicPartition, Position] | None = None) -> None:
        """By default, the position in each assigned partition."""
        if positions is None:
            positions = {place: cursor.position for place, cursor in self._fetcher.cursors.items() if cursor.position}
        group = self._group_offsets()
        if positions:
            await group.commit(positions)

    async def committed(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, Position]:
        return await self._group_offsets().fetch(partitions)

    def _check_progress(self) -> None:
        """An empty poll must not hide for ever that the cluster cannot be read."""
        obstacle, now_ms = self._obstacle(), self._clock.monotonic_ms()
        if obstacle is None:
            self._stuck_since_ms = None
        elif not obstacle.is_retriable:
            self._fetcher.errands.errors.clear()
            raise obstacle
        elif self._stuck_since_ms is None:
            self._stuck_since_ms = now_ms
        elif now_ms - self._stuck_since_ms >= (timeout_ms := self._config.default_api_timeout_ms):
            self._stuck_since_ms = None
            raise TimedOut(f"could not fetch for {timeout_ms} ms, and the next poll will go on trying: {obstacle}")

    def _obstacle(self) -> ClientError | None:
        errors = self._fetcher.errands.errors
        for partition, cursor in self._fetcher.cursors.items():
            try:
                obstacle = errors.get(self._cluster.metadata.leader(partition).address, cursor.obstacle)
            except ClientError:
                obstacle = errors.get("metadata", cursor.obstacle)
            if obstacle:
                return obstacle
        return None

    def _cursor(self, partition: TopicPartition) -> Cursor:
        if partition not in self._fetcher.cursors:
            raise InvalidUse(f"{partition} is not assigned to this consumer. Pass it to assign() first.")
        return self._fetcher.cursors[partition]

    def _group_offsets(self) -> GroupOffsets:
        if self._group is None:
            raise InvalidUse("this consumer has no group to keep its offsets in. Set group_id.")
        return self._group
