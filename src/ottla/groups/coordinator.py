"""The broker's way in to groups: keeps a shard for each partition that it leads, and takes each request to its own."""

import asyncio
import uuid
from collections.abc import Callable, Mapping
from typing import TypeVar

from ottla.groups import admin, offsets
from ottla.groups.answers import Answer, settle
from ottla.groups.classic import joining, membership
from ottla.groups.classic.joining import Joiner
from ottla.groups.config import GroupConfig
from ottla.groups.effects import Effects, Moment
from ottla.groups.shard import Shard
from ottla.groups.state import ShardState
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.metadata.image import ClusterImage
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import NOBODY, Identity, Marker
from ottla.protocol.messages.delete_groups import DeletedGroup
from ottla.protocol.messages.describe_groups import DescribedGroup
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ottla.protocol.messages.leave_group import LeaveGroupResponse, LeavingMember
from ottla.protocol.messages.list_groups import ListGroupsResponse
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitResponse
from ottla.protocol.messages.offset_fetch import GroupOffsets, WantedGroup
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ottla.protocol.offsets_topic import is_storable, partition_for
from ottla.replication.partition import Partition

__all__ = ["GroupConfig", "GroupCoordinator", "Joiner"]

T = TypeVar("T")


class GroupCoordinator:
    """A method that serves a request does not raise Refusal: it answers with the error code in its result."""

    _image: ClusterImage  # There is no shard before the first image.

    def __init__(self, host: Host, tasks: Tasks, config: GroupConfig) -> None:
        self._host, self._tasks, self._config = host, tasks, config
        self._shards: dict[int, Shard] = {}
        self._shard_count = 0

    def follow(self, image: ClusterImage, led: Mapping[int, Partition]) -> None:
        """Takes a new image, and the partitions of __consumer_offsets that this broker leads in it."""
        has_lost_topics = bool(self._shards) and not self._image.topics_by_id.keys() <= image.topics_by_id.keys()
        self._image = image
        self._shard_count = len(image.topics[OFFSETS_TOPIC].partitions) if led else 0
        for index, shard in list(self._shards.items()):
            if shard.partition is led.get(index) and shard.is_current:
                shard.follow(image, has_lost_topics)
            else:
                self._shards.pop(index).close()
        for index, partition in led.items():
            if index not in self._shards:
                self._shards[index] = Shard(self._host.clock, self._tasks, self._config, partition, image)

    def close(self) -> None:
        while self._shards:
            self._shards.popitem()[1].close()

    def join(self, request: JoinGroupRequest, joiner: Joiner) -> Answer[JoinGroupResponse]:
        unique = "" if request.member_id else str(uuid.UUID(int=self._host.random.getrandbits(128), version=4))
        return self._park(
            request.group_id,
            lambda state, now, waiter: joining.join(state, now, request, joiner, unique, waiter),
            lambda error: JoinGroupResponse(error_code=error, member_id=request.member_id),
        )

    def sync(self, request: SyncGroupRequest) -> Answer[SyncGroupResponse]:
        def failed(error: ErrorCode) -> SyncGroupResponse:
            # Clients know to wait out a load in JoinGroup but not here, so they are sent there.
            is_loading = error is ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
            return SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS if is_loading else error)

        return self._park(
            request.group_id, lambda state, now, waiter: membership.sync(state, now, request, waiter), failed
        )

    def heartbeat(self, request: HeartbeatRequest) -> ErrorCode:
        """A session is soft state, so this waits for no replica."""
        try:
            shard = self._shard(request.group_id, needs_name=True)
            return membership.heartbeat(shard.state, shard.now(), request)
        except Refusal as refusal:
            # The Java client takes this error in a heartbeat as fatal, and no session runs out during a load.
            return ErrorCode.NONE if refusal.code is ErrorCode.COORDINATOR_LOAD_IN_PROGRESS else refusal.code

    def leave(self, group_id: str, leaving: list[LeavingMember]) -> Answer[LeaveGroupResponse]:
        return self._write(
            group_id,
            lambda state, now: membership.leave(state, now, group_id, leaving),
            lambda error: LeaveGroupResponse(error_code=error),
            needs_name=True,
        )

    def commit_offsets(
        self, image: ClusterImage, request: OffsetCommitRequest, by_id: bool, producer: Identity = NOBODY
    ) -> Answer[OffsetCommitResponse]:
        return self._write(
            request.group_id,
            lambda state, now: offsets.commit(state, now, image, request, by_id, producer),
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

    def _shard(self, group_id: str, needs_name: bool = False) -> Shard:
        """Offsets may be kept under the empty group id, but no member may join it."""
        if (needs_name and not group_id) or not is_storable(group_id):
            raise Refusal(ErrorCode.INVALID_GROUP_ID, "the group id is empty or too long")
        shard = self._shards.get(partition_for(group_id, self._shard_count)) if self._shards else None
        if shard is None:
            raise Refusal(ErrorCode.NOT_COORDINATOR, "this broker does not lead the group's partition")
        shard.check_ready()
        return shard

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

    def _park(
        self,
        group_id: str,
        rule: Callable[[ShardState, Moment, asyncio.Future[T]], Effects],
        failed: Callable[[ErrorCode], T],
    ) -> Answer[T]:
        """For a request whose reply is among the effects of this event or of a later one."""
        waiter: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        try:
            shard = self._shard(group_id, needs_name=True)
            now = shard.now()
            effects = rule(shard.state, now, waiter)
        except Refusal as refusal:
            return failed(refusal.code)
        shard.carry_out(group_id, effects, now)
        return waiter.result() if waiter.done() else waiter
