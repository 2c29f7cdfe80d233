"""Commits and reads a group's offsets through its coordinator, as a member or from outside."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from ottla.client.cluster import Cluster
from ottla.client.coordinator import Coordinator
from ottla.client.errors import BrokerError, CommitFailed, OutcomeUnknown, TimedOut, check
from ottla.client.records import GroupMetadata, Position, TopicPartition, by_topic
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitResponse,
    PartitionCommit,
    TopicCommit,
)
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchResponse, WantedGroup, WantedOffsets

# The member is about to learn its next generation, or else that it is out.
_BEHIND = (ErrorCode.REBALANCE_IN_PROGRESS, ErrorCode.ILLEGAL_GENERATION, ErrorCode.STALE_MEMBER_EPOCH)
_OUT = (
    ErrorCode.UNKNOWN_MEMBER_ID,
    ErrorCode.FENCED_INSTANCE_ID,
    ErrorCode.FENCED_MEMBER_EPOCH,
    ErrorCode.GROUP_ID_NOT_FOUND,
)


class GroupOffsets:
    def __init__(self, cluster: Cluster, group_id: str) -> None:
        self._cluster = cluster
        self._group_id = group_id
        self._coordinator = Coordinator(cluster, "group", group_id)
        self._subject = self._coordinator.subject
        self._committing = asyncio.Lock()  # Or the retry of one commit could undo the next.

    async def commit(
        self, positions: Mapping[TopicPartition, Position], member: Callable[[], GroupMetadata] | None = None
    ) -> None:
        """`member` is asked before each attempt, and raises once the partitions are no longer its own."""
        entries = ((place, PartitionCommit(place.partition, *position)) for place, position in positions.items())
        topics = [TopicCommit(name, partitions=partitions) for name, partitions in by_topic(entries)]
        request = OffsetCommitRequest(self._group_id, topics=topics)
        was_sent = False

        def read(response: OffsetCommitResponse) -> None:
            for topic in response.topics:
                for result in topic.partitions:
                    if result.error_code:
                        raise self._refusal(result.error_code, f"{topic.name}-{result.partition_index}", request)

        async def attempt() -> None:
            nonlocal was_sent
            await self._coordinator.address()
            if member:
                _, request.generation_id_or_member_epoch, request.member_id, request.group_instance_id = member()
            was_sent = True
            await self._coordinator.call(apis.OFFSET_COMMIT, request, read)

        async with self._committing:
            try:
                await self._cluster.retry(f"commit the offsets of {self._subject}", attempt)
            except TimedOut as error:
                if was_sent:
                    raise OutcomeUnknown(f"{error} They may have been stored; it is safe to commit again.") from error
                raise

    def _refusal(self, code: int, place: str, request: OffsetCommitRequest) -> BrokerError | CommitFailed:
        if request.member_id and code in _OUT:
            return CommitFailed(
                f"{self._subject} no longer counts this consumer as a member ({ErrorCode(code).name}), so {place} "
                "will be read again from its last commit. Poll to join again."
            )
        error = BrokerError(code, f"{self._subject}, {place}")
        error.is_retriable |= bool(request.member_id) and code in _BEHIND
        return error

    async def fetch(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, Position]:
        """Leaves out the partitions for which nothing is committed."""
        return await self._cluster.retry(f"read the offsets of {self._subject}", lambda: self.fetch_once(partitions))

    async def fetch_once(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, Position]:
        entries = by_topic((place, place.partition) for place in partitions)
        topics = [WantedOffsets(name, partition_indexes=numbers) for name, numbers in entries]
        request = OffsetFetchRequest(groups=[WantedGroup(self._group_id, topics=topics)], require_stable=True)

        def read(response: OffsetFetchResponse) -> dict[TopicPartition, Position]:
            positions = {}
            for group in response.groups:
                check(group.error_code, self._subject)
                for topic in group.topics:
                    for entry in topic.partitions:
                        place = TopicPartition(topic.name, entry.partition_index)
                        check(entry.error_code, f"{self._subject}, {place}")
                        if entry.committed_offset >= 0:
                            positions[place] = Position(
                                entry.committed_offset, entry.committed_leader_epoch, entry.metadata or ""
                            )
            return positions

        return await self._coordinator.call(apis.OFFSET_FETCH, request, read)
