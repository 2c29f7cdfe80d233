"""One run of a group's member, under the consumer protocol (KIP-848) or the classic one."""

import contextlib

from ottla.client.errors import BrokerError, TimedOut
from ottla.protocol import apis
from ottla.protocol.consumer_protocol import (
    PROTOCOL_TYPE,
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
    PartitionsOfTopic,
    decode_embedded,
    encode_embedded,
)
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.consumer_group_heartbeat import (
    JOINING,
    LEAVING,
    STEPPING_OUT,
    ConsumerGroupHeartbeatRequest,
    TopicPartitions,
)
from ottla.protocol.messages.find_coordinator import GROUP_KEY
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, OfferedProtocol
from ottla.protocol.messages.leave_group import LeaveGroupRequest, LeavingMember
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from tests.simulation.caller import Caller, own_code, partition_code

GROUP, TOPIC = "sharers", "shared"
SESSION_MS, HEARTBEAT_MS, REBALANCE_MS = 1500, 400, 1200

# What a member that keeps the rules may be told. It has then lost its partitions, or has yet to get in.
_SETBACKS = (
    ErrorCode.UNKNOWN_MEMBER_ID,
    ErrorCode.FENCED_MEMBER_EPOCH,
    ErrorCode.FENCED_INSTANCE_ID,
    ErrorCode.UNRELEASED_INSTANCE_ID,
    ErrorCode.GROUP_ID_NOT_FOUND,
    ErrorCode.ILLEGAL_GENERATION,
    ErrorCode.REBALANCE_IN_PROGRESS,
)


class Member:
    def __init__(self, workload, name, instance_id):
        self.world, self.random, self.workload = workload.world, workload.random, workload
        self.name, self.instance_id = name, instance_id
        self.caller = Caller(self.world, name, 3000)
        self.member_id, self.epoch, self.owned = "", JOINING, []
        self.lost = []  # Partitions that it once had, each with its epoch at the time.

    async def step(self):
        """One heartbeat, and all that follows from it."""
        try:
            await self._beat()
        except TimedOut:
            pass
        except BrokerError as error:
            if error.code not in _SETBACKS:
                raise
            self.world.note(str(error), by=self.name)
            self.own([])
            self._start_over(error.code)

    def own(self, partitions):
        self.lost += [(number, self.epoch) for number in self.owned if number not in partitions]
        if partitions != self.owned:
            self.world.note(f"{self.member_id} owns {partitions}", by=self.name)
        self.owned = partitions

    async def commit(self):
        """Sometimes as a thread that has fallen behind would. The metadata tells the log's reader who has asked."""
        stale = [(number, epoch) for number, epoch in self.lost if epoch < self.epoch]
        choices = stale if stale and self.random.random() < 0.5 else [(number, self.epoch) for number in self.owned]
        if choices:
            number, epoch = self.random.choice(choices)
            topics = [TopicCommit(TOPIC, partitions=[PartitionCommit(number, 0, -1, f"{self.member_id} {epoch}")])]
            request = OffsetCommitRequest(GROUP, epoch, self.member_id, self.instance_id, topics=topics)
            with contextlib.suppress(BrokerError, TimedOut):
                await self._ask(apis.OFFSET_COMMIT, 9, request, partition_code)
                return True
        return False

    async def leave(self):
        self.own([])
        with contextlib.suppress(BrokerError, TimedOut):
            await self._say_goodbye()

    def _ask(self, api, version, request, code_of=own_code, wait_ms=0):
        return self.caller.ask_coordinator((GROUP_KEY, GROUP), api, version, request, code_of, wait_ms)


class ConsumerMember(Member):
    def __init__(self, workload, name, instance_id):
        super().__init__(workload, name, instance_id)
        self.member_id = f"{name}-{self.random.getrandbits(24):x}"
        self._assignor = self.random.choice((None, "uniform", "range"))
        self._subscription = self.random.choice((([TOPIC], None), ([TOPIC], None), ([], "sha.*")))
        self._due = []  # Its last assignment.
        self._reported = None  # What the coordinator surely knows it to own.

    async def _beat(self):
        request = ConsumerGroupHeartbeatRequest(GROUP, self.member_id, self.epoch, self.instance_id)
        is_full, reported, self._reported = self._reported is None, self._reported, None
        if is_full:
            request.subscribed_topic_names, request.subscribed_topic_regex = self._subscription
            request.rebalance_timeout_ms, request.server_assignor = REBALANCE_MS, self._assignor
        if self.owned != reported:
            request.topic_partitions = [TopicPartitions(self.workload.topic_id, self.owned)] if self.owned else []
        sent, owned = self.caller.sent, self.owned
        response = await self._ask(apis.CONSUMER_GROUP_HEARTBEAT, 1, request)
        self._reported = owned if self.caller.sent == sent + 1 else None
        if response.assignment is not None:
            self._due = sorted(n for topic in response.assignment.topic_partitions for n in topic.partitions)
            self.workload.on_assignment(self, response.member_epoch, self._due)
        if self.random.random() < 0.6:  # Otherwise it is slow to give partitions up.
            self.own(self._due)
        else:
            self.own(sorted({*self.owned, *self._due}))
        self.epoch = response.member_epoch

    def _start_over(self, _):
        self.epoch, self.lost, self._due, self._reported = JOINING, [], [], None

    async def _say_goodbye(self):
        epoch = STEPPING_OUT if self.instance_id and self.random.random() < 0.8 else LEAVING
        request = ConsumerGroupHeartbeatRequest(GROUP, self.member_id, epoch, self.instance_id)
        await self._ask(apis.CONSUMER_GROUP_HEARTBEAT, 1, request)


class ClassicMember(Member):
    """It gives up everything before it joins again."""

    _has_joined = False

    async def _beat(self):
        if self._has_joined:
            try:
                await self._ask(apis.HEARTBEAT, 4, HeartbeatRequest(GROUP, self.epoch, *self._who))
                return
            except BrokerError as error:
                if error.code != ErrorCode.REBALANCE_IN_PROGRESS:
                    raise
        self.own([])
        self._has_joined = False
        while (joined := await self._join()).error_code:
            pass
        self.epoch, members = joined.generation_id, [member.member_id for member in joined.members]
        shares = [list(range(first, self.workload.partitions, len(members))) for first in range(len(members))]
        plan = [
            MemberAssignment(member_id, encode_embedded(ConsumerProtocolAssignment([PartitionsOfTopic(TOPIC, share)])))
            for member_id, share in zip(members, shares, strict=True)
        ]
        request = SyncGroupRequest(GROUP, self.epoch, *self._who, PROTOCOL_TYPE, joined.protocol_name, plan)
        given = (await self._ask(apis.SYNC_GROUP, 5, request, wait_ms=REBALANCE_MS)).assignment
        topics = decode_embedded(ConsumerProtocolAssignment, given).assigned_partitions if given else ()
        self.own(sorted(number for topic in topics for number in topic.partitions))
        self._has_joined = True

    async def _join(self):
        offer = [OfferedProtocol("roundrobin", encode_embedded(ConsumerProtocolSubscription([TOPIC])))]
        joined = await self._ask(
            apis.JOIN_GROUP,
            7,
            JoinGroupRequest(GROUP, SESSION_MS, REBALANCE_MS, *self._who, PROTOCOL_TYPE, offer),
            lambda answer: answer.error_code != ErrorCode.MEMBER_ID_REQUIRED and answer.error_code,
            REBALANCE_MS,
        )
        self.member_id = joined.member_id
        return joined

    @property
    def _who(self):
        return self.member_id, self.instance_id

    def _start_over(self, code):
        self._has_joined = False
        if code != ErrorCode.REBALANCE_IN_PROGRESS:
            self.member_id, self.lost = "", []

    async def _say_goodbye(self):
        await self._ask(apis.LEAVE_GROUP, 5, LeaveGroupRequest(GROUP, members=[LeavingMember(*self._who)]))
