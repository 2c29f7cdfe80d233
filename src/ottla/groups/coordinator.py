"""The broker's way in to groups: keeps a shard for each partition that it leads, and takes each request to its own."""

import asyncio
import uuid
from collections.abc import Callable, Mapping
from typing import TypeVar

from ottla.groups import admin, expiry, offsets, routing
from ottla.groups.answers import Answer, settle
from ottla.groups.classic.joining import Joiner
from ottla.groups.config import GroupConfig
from ottla.groups.consumer import heartbeat
from ottla.groups.consumer.heartbeat import Sender
from ottla.groups.effects import Effects, Moment, Steps
from ottla.groups.shard import Shard
from ottla.groups.state import ShardState
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.metadata.image import ClusterImage, TopicImage
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.ids import format_id, new_id
from ottla.protocol.markers import NOBODY, Identity, Marker
from ottla.protocol.messages.consumer_group_describe import DescribedConsumerGroup
from ottla.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from ottla.protocol.messages.delete_groups import DeletedGroup
from ottla.protocol.messages.describe_groups import DescribedGroup
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ottla.protocol.messages.leave_group import LeaveGroupResponse, LeavingMember
from ottla.protocol.messages.list_groups import ListGroupsResponse
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitResponse
from ottla.protocol.messages.offset_delete import OffsetDeleteRequest, OffsetDeleteResponse
from ottla.protocol.messages.offset_fetch import GroupOffsets, WantedGroup
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ottla.protocol.offsets_topic import is_storable, partition_for
from ottla.replication.partition import Partition

__all__ = ["GroupConfig", "GroupCoordinator", "Joiner", "Sender"]

T = TypeVar("T")


class GroupCoordinator:
    """A method that serves a request does not raise Refusal: it answers with the error code in its result."""

    def __init__(self, host: Host, tasks: Tasks, config: GroupConfig) -> None:
        self._host, self._tasks, self._config = host, tasks, config
        self._shards: dict[int, Shard] = {}
        self._shard_count = 0
        self._turn = asyncio.Lock()
        self._image = ClusterImage()  # The last that was followed.
        self._expiring: asyncio.Task[None] | None = None

    @property
    def shards(self) -> list[Shard]:
        return list(self._shards.values())

    def follow(self, image: ClusterImage, led: Mapping[int, Partition]) -> None:
        """Takes a new image, and the partitions of __consumer_offsets that this broker leads in it."""
        before, self._image = self._image, image
        changed, deleted = image.topic_changes_since(before) if led else ([], [])
        has_changed_topics = bool(deleted) or any(_has_grown(topic, before) for topic in changed)
        if led and self._expiring is None:
            self._expiring = self._tasks.spawn(self._keep_expiring_offsets())
        self._shard_count = len(image.topics[OFFSETS_TOPIC].partitions) if led else 0
        for index, shard in list(self._shards.items()):
            if shard.partition is led.get(index) and shard.is_current:
                shard.follow(image, has_changed_topics, has_lost_topics=bool(deleted))
            else:
                self._shards.pop(index).close()
        for index, partition in led.items():
            if index not in self._shards:
                self._shards[index] = Shard(
                    self._host.clock.calendar, self._tasks, self._config, partition, image, self._turn
                )

    def close(self) -> None:
        if self._expiring is not None:
            self._expiring.cancel()
            self._expiring = None
        while self._shards:
            self._shards.popitem()[1].close()

    def join(self, request: JoinGroupRequest, joiner: Joiner) -> Answer[JoinGroupResponse]:
        unique = "" if request.member_id else str(uuid.UUID(int=self._host.random.getrandbits(128), version=4))
        return self._park(
            request.group_id,
            lambda state, now, waiter: routing.join(
                self._with_room(state, request.group_id), now, request, joiner, unique, waiter
            ),
            lambda error: JoinGroupResponse(error_code=error, member_id=request.member_id),
        )

    def sync(self, request: SyncGroupRequest) -> Answer[SyncGroupResponse]:
        def failed(error: ErrorCode) -> SyncGroupResponse:
            # Clients know to wait out a load in JoinGroup but not here, so they are sent there.
            is_loading = error is ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
            return SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS if is_loading else error)

        return self._park(
            request.group_id, lambda state, now, waiter: routing.sync(state, now, request, waiter), failed
        )

    def heartbeat(self, request: HeartbeatRequest) -> ErrorCode:
        """A session is soft state, so this waits for no replica."""
        try:
            shard = self._shard(request.group_id, needs_name=True)
            error = routing.heartbeat(shard.state, now := shard.now(), request)
        except Refusal as refusal:
            # The Java client takes this error in a heartbeat as fatal, and no session runs out during a load.
            return ErrorCode.NONE if refusal.code is ErrorCode.COORDINATOR_LOAD_IN_PROGRESS else refusal.code
        if error:
            shard.watch(request.group_id, now)  # The member may now have a deadline for joining.
        return error

    def consumer_heartbeat(
        self, request: ConsumerGroupHeartbeatRequest, sender: Sender
    ) -> Answer[ConsumerGroupHeartbeatResponse]:
        def failed(error: ErrorCode, message: str | None = None) -> ConsumerGroupHeartbeatResponse:
            return ConsumerGroupHeartbeatResponse(error_code=error, error_message=message)

        try:
            heartbeat.check_request(self._config, request, sender)
        except Refusal as refusal:
            return failed(refusal.code, str(refusal))
        unique = "" if request.member_id else format_id(new_id(self._host.random))
        return self._run(
            request.group_id,
            lambda state, now: heartbeat.heartbeat(
                self._with_room(state, request.group_id), now, request, sender, unique
            ),
            failed,
        )

    def leave(self, group_id: str, leaving: list[LeavingMember]) -> Answer[LeaveGroupResponse]:
        return self._run(
            group_id,
            lambda state, now: routing.leave(state, now, group_id, leaving),
            lambda error, _: LeaveGroupResponse(error_code=error),
        )

    def commit_offsets(
        self,
        image: ClusterImage,
        request: OffsetCommitRequest,
        by_id: bool,
        producer: Identity = NOBODY,
        has_member_epochs: bool = True,
    ) -> Answer[OffsetCommitResponse]:
        return self._write(
            request.group_id,
            lambda state, now: offsets.commit(
                self._with_room(state, request.group_id), now, image, request, by_id, producer, has_member_epochs
            ),
            lambda error: offsets.failed_commit(image, request, by_id, error),
        )

    def partition_of(self, group_id: str) -> Partition:
        """Where a commit of the group would be written. Raises Refusal unless that can be done here."""
        return self._shard(group_id).partition

    def append_marker(self, partition: Partition, marker: Marker) -> int:
        """Ends a transaction's offsets in one partition. Returns the offset after the marker, or raises Refusal."""
        shard = self._shards.get(partition.index)
        if shard is None or shard.partition is not partition or shard.status:
            raise Refusal(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, f"{partition} is not loaded")
        return shard.append_marker(marker)

    def fetch_offsets(
        self, image: ClusterImage, wanted: WantedGroup, by_id: bool, require_stable: bool = False
    ) -> Answer[GroupOffsets]:
        return self._read(
            wanted.group_id,
            lambda state: offsets.fetch(state, image, wanted, by_id, require_stable),
            lambda error: GroupOffsets(wanted.group_id, error_code=error),
        )

    def describe(self, group_id: str) -> Answer[DescribedGroup]:
        return self._read(
            group_id, lambda state: admin.describe(state, group_id), lambda error: DescribedGroup(error, None, group_id)
        )

    def describe_consumer_group(self, group_id: str) -> Answer[DescribedConsumerGroup]:
        return self._run(
            group_id,
            lambda state, _: _without_effects(admin.describe_consumer_group(state, group_id)),
            lambda error, message: DescribedConsumerGroup(error, message, group_id),
        )

    def delete_offsets(self, request: OffsetDeleteRequest) -> Answer[OffsetDeleteResponse]:
        return self._write(
            request.group_id,
            lambda state, _: expiry.delete_offsets(state, request),
            OffsetDeleteResponse,
            needs_name=True,
        )

    def delete(self, group_id: str) -> Answer[DeletedGroup]:
        return self._write(
            group_id,
            lambda state, _: (DeletedGroup(group_id), admin.delete(state, group_id)),
            lambda error: DeletedGroup(group_id, error),
        )

    async def list_groups(self) -> ListGroupsResponse:
        """Every shard's groups, or none and an error: a part would pass for the whole."""

        def failed(error: ErrorCode) -> ListGroupsResponse:
            return ListGroupsResponse(error_code=error)

        answers = [
            failed(shard.status)
            if shard.status
            else shard.once_committed(ListGroupsResponse(groups=admin.list_groups(shard.state)), failed)
            for shard in self._shards.values()
            if shard.is_current
        ]
        whole = ListGroupsResponse()
        for part in await settle(answers):
            # The groups of a shard that has moved meanwhile are its new coordinator's to list.
            if part.error_code not in (ErrorCode.NONE, ErrorCode.NOT_COORDINATOR):
                return part
            whole.groups += part.groups
        return whole

    async def _keep_expiring_offsets(self) -> None:
        while True:
            await self._host.clock.calendar.sleep(self._config.retention_check_interval_ms)
            for shard in list(self._shards.values()):
                await shard.expire_offsets()

    def _shard(self, group_id: str, needs_name: bool = False) -> Shard:
        """Offsets may be kept under the empty group id, but no member may join it."""
        if (needs_name and not group_id) or not is_storable(group_id):
            raise Refusal(ErrorCode.INVALID_GROUP_ID, "the group id is empty or too long")
        shard = self._shards.get(partition_for(group_id, self._shard_count)) if self._shards else None
        if shard is None:
            raise Refusal(ErrorCode.NOT_COORDINATOR, "this broker does not lead the group's partition")
        shard.check_ready()
        return shard

    def _with_room(self, state: ShardState, group_id: str) -> ShardState:
        """For a rule that would create the group if it is not there."""
        if group_id not in state.groups and group_id not in state.consumer_groups:
            count = sum(len(one.state.groups) + len(one.state.consumer_groups) for one in self._shards.values())
            if count >= self._config.max_groups:
                raise Refusal(ErrorCode.POLICY_VIOLATION, "max.groups is reached. Delete unused groups, or raise it.")
        return state

    def _read(self, group_id: str, rule: Callable[[ShardState], T], failed: Callable[[ErrorCode], T]) -> Answer[T]:
        return self._write(group_id, lambda state, _: (rule(state), Effects()), failed)

    def _write(
        self,
        group_id: str,
        rule: Callable[[ShardState, Moment], tuple[T, Effects]],
        failed: Callable[[ErrorCode], T],
        needs_name: bool = False,
    ) -> Answer[T]:
        try:
            shard = self._shard(group_id, needs_name)
        except Refusal as refusal:
            return failed(refusal.code)
        now = shard.now()
        try:
            result, effects = rule(shard.state, now)
        except Refusal as refusal:
            # "There is no such group" is a reading of the state like any other.
            return shard.once_committed(failed(refusal.code), failed)
        error = shard.carry_out(group_id, effects, now)
        return failed(error) if error else shard.once_committed(result, failed)

    def _run(
        self,
        group_id: str,
        rule: Callable[[ShardState, Moment], Steps[T]],
        failed: Callable[[ErrorCode, str | None], T],
    ) -> Answer[T]:
        """As `_write`, for a rule in steps and a result that can give the reason for an error."""
        try:
            shard = self._shard(group_id, needs_name=True)
        except Refusal as refusal:
            return failed(refusal.code, str(refusal))
        now = shard.now()
        try:
            result = shard.run(group_id, rule(shard.state, now), now)
        except Refusal as refusal:
            result = failed(refusal.code, str(refusal))
        return shard.once_committed(result, lambda error: failed(error, None))

    def _park(
        self,
        group_id: str,
        rule: Callable[[ShardState, Moment, asyncio.Future[T]], Steps[None]],
        failed: Callable[[ErrorCode], T],
    ) -> Answer[T]:
        """For a request whose reply is among the effects of this event or of a later one."""
        waiter: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        try:
            shard = self._shard(group_id, needs_name=True)
            now = shard.now()
            shard.run(group_id, rule(shard.state, now, waiter), now)
        except Refusal as refusal:
            return failed(refusal.code)
        return waiter.result() if waiter.done() else waiter


def _has_grown(topic: TopicImage, before: ClusterImage) -> bool:
    old = before.topics_by_id.get(topic.topic_id)
    return old is None or len(old.partitions) != len(topic.partitions)


def _without_effects(result: T) -> Steps[T]:
    yield None
    return result
