"""Members of a group in either protocol, as bare connections that keep one ledger of who owns which partition."""

import asyncio
import contextlib
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable

from bench.link import CLIENT_ID, check
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.apis import CONSUMER_GROUP_HEARTBEAT, HEARTBEAT, JOIN_GROUP, LEAVE_GROUP, SYNC_GROUP
from ottla.protocol.consumer_protocol import (
    PROTOCOL_TYPE,
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
    PartitionsOfTopic,
    decode_embedded,
    encode_embedded,
)
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.consumer_group_heartbeat import JOINING, LEAVING, ConsumerGroupHeartbeatRequest
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinedMember, JoinGroupRequest, OfferedProtocol
from ottla.protocol.messages.leave_group import LeaveGroupRequest, LeavingMember
from ottla.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from tests.support.processes import HOST

TOPIC = "work"
HEARTBEAT_INTERVAL_MS = 500
_SESSION_TIMEOUT_MS, _REBALANCE_TIMEOUT_MS = 45_000, 300_000
_ASSIGNOR = "roundrobin"


class Ledger:
    """What the members themselves believe."""

    def __init__(self, group_id: str, partition_count: int) -> None:
        self.group_id, self.partition_count = group_id, partition_count
        self.shares: dict[Member, frozenset[int]] = {}
        self.changed_at_s = 0.0
        self._owned: set[int] = set()

    def note(self, member: "Member", partitions: Iterable[int]) -> None:
        share = frozenset(partitions)
        self._owned -= self.shares.get(member, frozenset())
        assert self._owned.isdisjoint(share), "a partition has two owners"
        self._owned |= share
        self.shares[member], self.changed_at_s = share, time.perf_counter()

    def strike_off(self, member: "Member") -> None:
        self.note(member, ())
        del self.shares[member]

    def is_settled(self, member_count: int) -> bool:
        """Whether every partition has an owner, and that many members have even shares."""
        if len(self.shares) != member_count or self._owned != set(range(self.partition_count)):
            return False
        sizes = set(map(len, self.shares.values()))
        return max(sizes) - min(sizes) <= 1


class Member(ABC):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.is_leaving = asyncio.Event()

    async def run(self, port: int) -> None:
        self._ledger.note(self, ())
        self._reader, self._writer = await asyncio.open_connection(HOST, port)
        with contextlib.closing(self._writer):
            await self._take_part()

    @abstractmethod
    async def _take_part(self) -> None:
        """Joins, and leaves once `is_leaving` is set."""

    async def _call(self, api: Api[Request, Response], version: int, request: Request) -> Response:
        self._writer.write(api.frame_request(request, version, 0, CLIENT_ID))
        size = int.from_bytes(await self._reader.readexactly(4))
        return api.parse_response(await self._reader.readexactly(size), version)[1]

    async def _rest(self, interval_ms: int) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(interval_ms / 1000):
                await self.is_leaving.wait()


class ClassicMember(Member):
    """Like the clients' default assignors, it gives up all its partitions at every rebalance."""

    _id, _generation = "", -1

    async def _take_part(self) -> None:
        while not self.is_leaving.is_set():
            self._ledger.note(self, ())
            if await self._rebalance():
                await self._keep_beating()
        self._ledger.strike_off(self)
        request = LeaveGroupRequest(self._ledger.group_id, members=[LeavingMember(self._id)])
        check((await self._call(LEAVE_GROUP, 5, request)).members[0].error_code)

    async def _rebalance(self) -> bool:
        group_id, offer = self._ledger.group_id, encode_embedded(ConsumerProtocolSubscription([TOPIC]))
        protocols = [OfferedProtocol(_ASSIGNOR, offer)]
        join = JoinGroupRequest(
            group_id, _SESSION_TIMEOUT_MS, _REBALANCE_TIMEOUT_MS, self._id, None, PROTOCOL_TYPE, protocols
        )
        joined = await self._call(JOIN_GROUP, 9, join)
        self._id, self._generation = joined.member_id, joined.generation_id
        if joined.error_code == ErrorCode.MEMBER_ID_REQUIRED:
            return False
        check(joined.error_code)
        assignments = self._assign(joined.members)
        sync = SyncGroupRequest(group_id, self._generation, self._id, None, PROTOCOL_TYPE, _ASSIGNOR, assignments)
        synced = await self._call(SYNC_GROUP, 5, sync)
        if synced.error_code == ErrorCode.REBALANCE_IN_PROGRESS:
            return False
        check(synced.error_code)
        given = decode_embedded(ConsumerProtocolAssignment, synced.assignment).assigned_partitions
        self._ledger.note(self, given[0].partitions)
        return True

    def _assign(self, members: list[JoinedMember]) -> list[MemberAssignment]:
        assignments = []
        for place, member in enumerate(members):
            share = PartitionsOfTopic(TOPIC, list(range(place, self._ledger.partition_count, len(members))))
            assignments.append(MemberAssignment(member.member_id, encode_embedded(ConsumerProtocolAssignment([share]))))
        return assignments

    async def _keep_beating(self) -> None:
        request = HeartbeatRequest(self._ledger.group_id, self._generation, self._id)
        while True:
            await self._rest(HEARTBEAT_INTERVAL_MS)
            if self.is_leaving.is_set():
                return
            if (error_code := (await self._call(HEARTBEAT, 4, request)).error_code) == ErrorCode.REBALANCE_IN_PROGRESS:
                return
            check(error_code)


class ConsumerMember(Member):
    """It confirms a new assignment at once, and otherwise waits for as long as the broker says."""

    async def _take_part(self) -> None:
        group_id, member_id = self._ledger.group_id, str(uuid.uuid4())
        request = ConsumerGroupHeartbeatRequest(group_id, member_id, JOINING, topic_partitions=[])
        request.rebalance_timeout_ms, request.subscribed_topic_names = _REBALANCE_TIMEOUT_MS, [TOPIC]
        while not self.is_leaving.is_set():
            reply = await self._call(CONSUMER_GROUP_HEARTBEAT, 1, request)
            check(reply.error_code)
            request = ConsumerGroupHeartbeatRequest(group_id, member_id, reply.member_epoch)
            if reply.assignment is None:
                await self._rest(reply.heartbeat_interval_ms)
            else:
                request.topic_partitions = reply.assignment.topic_partitions
                self._ledger.note(self, (index for topic in request.topic_partitions for index in topic.partitions))
        self._ledger.strike_off(self)
        request = ConsumerGroupHeartbeatRequest(group_id, member_id, LEAVING)
        check((await self._call(CONSUMER_GROUP_HEARTBEAT, 1, request)).error_code)
