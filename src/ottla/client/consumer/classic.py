"""A member under the classic protocol: all join, one of them deals the partitions, and all fetch their share."""

from collections.abc import Iterable

from ottla.client.consumer.assignors import COOPERATIVE_STICKY, STICKY, Applicant, Assignor
from ottla.client.consumer.membership import GroupMember
from ottla.client.errors import ClientError
from ottla.client.records import TopicPartition, by_topic
from ottla.protocol import apis
from ottla.protocol.codec import READ_ERRORS
from ottla.protocol.consumer_protocol import (
    PROTOCOL_TYPE,
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
    Embedded,
    PartitionsOfTopic,
    StickyUserData,
    decode_embedded,
    decode_sticky,
    encode_embedded,
    encode_sticky,
)
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinedMember, JoinGroupRequest, JoinGroupResponse, OfferedProtocol
from ottla.protocol.messages.leave_group import LeaveGroupRequest, LeavingMember
from ottla.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest

_GENERATION_BYTES = 4


class ClassicMember(GroupMember):
    def _begin_term(self) -> None:
        self._share: list[TopicPartition] = []
        self._generation = -1  # The one that gave it that share.
        self._is_joining = True
        self._must_rejoin = False
        self._joined_topics: list[str] = []
        self._dealt_topics: list[str] = []  # As the leader, with their numbers of partitions at the time.
        self._dealt_counts: dict[str, int] = {}

    async def _follow_assignments(self) -> None:
        holdings = self._holdings
        is_cooperative = all(assignor.is_cooperative for assignor in self._config.assignors)
        # A static member returns without a rebalance, and may have ended while it owed the group a second round.
        may_owe_round = is_cooperative and self._instance_id is not None
        while True:
            if not is_cooperative:
                await holdings.revoke(holdings.cursors)
            self._is_joining = True
            while not await self._join():
                pass
            self._is_joining = self._must_rejoin = False
            moving = holdings.cursors.keys() - self._share
            await holdings.revoke(moving)
            await holdings.grant(self._share - holdings.cursors.keys())
            if not (moving or may_owe_round):  # Or else their next owner is waiting for the next generation.
                await self._changed.until(self._is_outdated)
            may_owe_round = False

    def _is_outdated(self) -> bool:
        return (
            self._must_rejoin
            or self._subscription.topics != self._joined_topics
            or self._subscription.counts(self._dealt_topics) != self._dealt_counts
        )

    async def _send_heartbeats(self) -> None:
        while True:
            if not self._failures or self._is_joining:
                await self._clock.sleep(self._config.heartbeat_interval_ms)
            if self._is_joining:  # The coordinator counts a waiting request as a sign of life.
                continue
            generation = self._generation
            request = HeartbeatRequest(self._group_id, generation, self._member_id, self._instance_id)
            response = await self._ask(apis.HEARTBEAT, request)
            if response is None or self._is_joining or generation != self._generation:
                continue
            if response.error_code == ErrorCode.REBALANCE_IN_PROGRESS:
                self._must_rejoin = True
                self._changed.notify()
            else:
                self._check(response.error_code)

    async def _join(self) -> bool:
        """Both rounds. Returns whether they led to a share."""
        config = self._config
        await self._learn_topics()
        self._joined_topics = self._subscription.topics
        offers = [OfferedProtocol(assignor.name, self._application(assignor)) for assignor in config.assignors]
        timeouts_ms = (config.session_timeout_ms, config.max_poll_interval_ms)
        join = JoinGroupRequest(self._group_id, *timeouts_ms, self._member_id, self._instance_id, PROTOCOL_TYPE, offers)
        joined = await self._ask(apis.JOIN_GROUP, join, config.max_poll_interval_ms)
        if joined is None or not self._is_admitted(joined):
            return False
        self._member_id = joined.member_id
        self._enter_generation(joined.generation_id)
        sync = SyncGroupRequest(
            self._group_id,
            joined.generation_id,
            self._member_id,
            self._instance_id,
            PROTOCOL_TYPE,
            joined.protocol_name,
            await self._deal(joined),
        )
        synced = await self._ask(apis.SYNC_GROUP, sync, config.session_timeout_ms)
        if synced is None or synced.error_code == ErrorCode.REBALANCE_IN_PROGRESS:
            return False
        self._check(synced.error_code)
        self._share = _places(self._decode(ConsumerProtocolAssignment, synced.assignment).assigned_partitions)
        self._generation = joined.generation_id
        return True

    def _is_admitted(self, joined: JoinGroupResponse) -> bool:
        code = joined.error_code
        if code == ErrorCode.MEMBER_ID_REQUIRED:
            self._member_id = joined.member_id
        elif code == ErrorCode.UNKNOWN_MEMBER_ID and self._member_id and not self._holdings.cursors:
            self._member_id = ""
        elif code != ErrorCode.REBALANCE_IN_PROGRESS:
            self._check(code)
        return not code

    def _application(self, assignor: Assignor) -> bytes:
        user_data = None
        if assignor is STICKY and self._generation >= 0:
            user_data = encode_sticky(StickyUserData(_grouped(self._share), self._generation))
        elif assignor is COOPERATIVE_STICKY:
            user_data = self._generation.to_bytes(_GENERATION_BYTES, signed=True)
        owned, rack = _grouped(self._holdings.cursors), self._config.client_rack or None
        return encode_embedded(
            ConsumerProtocolSubscription(self._joined_topics, user_data, owned, self._generation, rack)
        )

    async def _deal(self, joined: JoinGroupResponse) -> list[MemberAssignment]:
        """Only the leader is sent the members. From then on it watches their topics, to deal again if they change."""
        members = [self._applicant(member, joined.protocol_name) for member in joined.members]
        self._dealt_topics = sorted({topic for member in members for topic in member.topics})
        self._subscription.watch(self._dealt_topics)
        if members:
            self._cluster.doubt_metadata()
            await self._learn_topics()
        self._dealt_counts = self._subscription.counts(self._dealt_topics)
        if not members or joined.skip_assignment:
            return []
        assignor = next(assignor for assignor in self._config.assignors if assignor.name == joined.protocol_name)
        return [
            MemberAssignment(member_id, encode_embedded(ConsumerProtocolAssignment(_grouped(share))))
            for member_id, share in assignor.assign(members, self._dealt_counts).items()
        ]

    def _applicant(self, member: JoinedMember, protocol: str | None) -> Applicant:
        """Before a subscription had a field for the generation, clients put it into the user data, in two ways."""
        subscription = self._decode(ConsumerProtocolSubscription, member.metadata)
        previous, generation = subscription.owned_partitions, subscription.generation_id
        data = subscription.user_data or b""
        if protocol == STICKY.name:
            sticky = decode_sticky(data)
            previous, generation = sticky.previous_assignment, sticky.generation
        elif protocol == COOPERATIVE_STICKY.name and generation < 0:
            is_bare = len(data) == _GENERATION_BYTES
            generation = int.from_bytes(data, signed=True) if is_bare else decode_sticky(data).generation
        topics = frozenset(subscription.topics)
        return Applicant(member.member_id, topics, _places(previous), generation, member.group_instance_id)

    def _decode(self, kind: type[Embedded], data: bytes) -> Embedded:
        try:
            return decode_embedded(kind, data) if data else kind()
        except READ_ERRORS as error:
            raise ClientError(
                f"another member of {self._coordinator.subject} does not speak the consumers' protocol: {error}. "
                "Give it a group of its own."
            ) from error

    @property
    def _must_say_goodbye(self) -> bool:
        """A static member keeps its place until its session ends."""
        return bool(self._member_id) and self._instance_id is None

    async def _say_goodbye(self, reason: str) -> None:
        """Not by the membership's connection, where a JoinGroup may be waiting."""
        request = LeaveGroupRequest(self._group_id, self._member_id, [LeavingMember(self._member_id, None, reason)])
        await self._coordinator.call(apis.LEAVE_GROUP, request, self._screen)
        self._member_id = ""


def _grouped(places: Iterable[TopicPartition]) -> list[PartitionsOfTopic]:
    return [PartitionsOfTopic(*entry) for entry in by_topic((place, place.partition) for place in sorted(places))]


def _places(topics: Iterable[PartitionsOfTopic]) -> list[TopicPartition]:
    return [TopicPartition(entry.topic, number) for entry in topics for number in entry.partitions]
