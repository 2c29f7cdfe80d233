"""Plays events to the rules of one group, and tells what came of each as lines of text."""

import itertools

import msgspec

from ottla.groups.classic import joining, membership, upkeep
from ottla.groups.classic.joining import Joiner
from ottla.groups.config import ConsumerTiming, GroupConfig
from ottla.groups.effects import Moment
from ottla.groups.state import ShardState
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, OfferedProtocol
from ottla.protocol.messages.leave_group import LeavingMember
from ottla.protocol.messages.offset_commit import OffsetCommitRequest
from ottla.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest, SyncGroupResponse
from ottla.protocol.offsets_topic import decode_record, encode_record

SESSION_MS = 10_000
REBALANCE_MS = 30_000
CHECK_INTERVAL_MS = 600_000
RETENTION_MS = 10 * CHECK_INTERVAL_MS
CONFIG = GroupConfig(
    initial_rebalance_delay_ms=0,
    min_session_timeout_ms=6000,
    max_session_timeout_ms=60_000,
    max_size=1000,
    offset_metadata_max_bytes=4096,
    commit_timeout_ms=5000,
    offsets_retention_ms=RETENTION_MS,
    retention_check_interval_ms=CHECK_INTERVAL_MS,
    consumer_timing=ConsumerTiming(SESSION_MS, 1000),
    consumer_max_size=2000,
    consumer_assignors=("uniform", "range"),
    migration_policy="bidirectional",
)


class Client(msgspec.Struct):
    """What a client remembers from the replies that it has had."""

    member_id: str = ""
    instance_id: str | None = None
    generation: int = -1


class Transcript:
    """Group "g". Client "a" gets the member id "a-1", or whichever number is next."""

    def __init__(self, **settings):
        self.state = ShardState(msgspec.structs.replace(CONFIG, **settings))
        self.clients = {}
        self.log = []
        self.replies = []
        self.parked = []
        self.log_error = ErrorCode.NONE
        self.now = Moment(0, 1_700_000_000_000)
        self._numbers = itertools.count(1)

    @classmethod
    def stable(cls, *names, static=False, **settings):
        """Generation 1, led by the first name, in which each member is assigned its name in capitals."""
        self = cls(**{**settings, "initial_rebalance_delay_ms": 1})
        for name in names:
            self.join(name, instance=name if static else None)
        self.wait(1)
        self.sync(names[0], **{name: name.upper() for name in names})
        for name in names[1:]:
            self.sync(name)
        self.state.config = msgspec.structs.replace(CONFIG, **settings)
        return self

    @property
    def group(self):
        return self.state.groups["g"]

    def client(self, name):
        return self.clients.setdefault(name, Client())

    def join(self, name, protocols=("range",), *, version=3, instance=None, metadata="", **fields):
        client = self.client(name)
        client.instance_id = instance or client.instance_id
        offered = [OfferedProtocol(protocol, f"{protocol}{metadata}".encode()) for protocol in protocols]
        request = JoinGroupRequest(
            "g", SESSION_MS, REBALANCE_MS, client.member_id, client.instance_id, "consumer", offered
        )
        request = msgspec.structs.replace(request, **fields)
        joiner = Joiner(name, "/127.0.0.1", version >= 4, version >= 9)
        unique = "" if request.member_id else str(next(self._numbers))
        return self._park(name, lambda: joining.join(self.state, self.now, request, joiner, unique, name))

    def sync(self, name, *, protocol_type=None, protocol_name=None, **assignments):
        client = self.client(name)
        given = [MemberAssignment(self.client(key).member_id, text.encode()) for key, text in assignments.items()]
        request = SyncGroupRequest(
            "g", client.generation, client.member_id, client.instance_id, protocol_type, protocol_name, given
        )
        return self._park(name, lambda: membership.sync(self.state, self.now, request, name))

    def heartbeat(self, name):
        client = self.client(name)
        request = HeartbeatRequest("g", client.generation, client.member_id, client.instance_id)
        try:
            return membership.heartbeat(self.state, self.now, request).name
        except Refusal as refusal:
            return refusal.code.name

    def commit(self, name):
        client = self.client(name)
        request = OffsetCommitRequest("g", client.generation, client.member_id, client.instance_id)
        try:
            membership.admit_commit(self.group, self.now, request, is_transactional=False)
        except Refusal as refusal:
            return refusal.code.name
        return "NONE"

    def leave(self, *leaving):
        """Takes names of clients, or LeavingMember."""
        members = [LeavingMember(self.client(one).member_id) if isinstance(one, str) else one for one in leaving]
        response, effects = membership.leave(self.state, self.now, "g", members)
        return [f"left: {ErrorCode(one.error_code).name}" for one in response.members] + self._carry_out(effects)

    def wait(self, duration_ms, beating=()):
        """Wakes the group only when it has asked to be. The clients in `beating` send a heartbeat every second."""
        lines, end_ms = [], self.now.monotonic_ms + duration_ms
        while True:
            wake_at_ms = self.group.wake_at_ms if "g" in self.state.groups else float("inf")
            stop_ms = min(end_ms, wake_at_ms, self.now.monotonic_ms + 1000 if beating else end_ms)
            self.now = Moment(max(stop_ms, self.now.monotonic_ms), self.now.timestamp_ms)
            for name in beating:
                self.heartbeat(name)
            if wake_at_ms <= stop_ms:
                lines += self._carry_out(upkeep.expire(self.state, self.now, "g"))
            elif stop_ms == end_ms:
                return lines

    def restart(self, **settings):
        """A new coordinator, which knows only the log."""
        lines = self._carry_out(upkeep.give_up(self.state))
        self.state = ShardState(msgspec.structs.replace(self.state.config, **settings))
        for key, value in self.log:
            self.state.replay(decode_record(key, value), self.now)
        return lines + (self._carry_out(upkeep.take_over(self.state, self.now, "g")) if self.log else [])

    def _park(self, name, rule):
        try:
            effects = rule()
        except Refusal as refusal:
            return [f"{name}: {refusal.code.name}"]
        self.parked.append(name)
        return self._carry_out(effects)

    def _carry_out(self, effects):
        if effects.records and self.log_error:
            lines = [self._deliver(name, type(reply)(error_code=self.log_error)) for name, reply in effects.replies]
            return lines + self._carry_out(upkeep.write_refused(self.state, self.now, "g"))
        lines = []
        for record in effects.records:
            self.log.append(encode_record(record))
            self.state.replay(record, self.now)
            members = " ".join(f"{one.member_id}={one.assignment.decode()}" for one in record[1].members)
            lines.append(f"log: generation {record[1].generation}, {members or 'empty'}")
        return lines + [self._deliver(name, reply) for name, reply in effects.replies]

    def _deliver(self, name, reply):
        self.parked.remove(name)
        self.replies.append(reply)
        client = self.client(name)
        if reply.error_code == ErrorCode.MEMBER_ID_REQUIRED:
            client.member_id = reply.member_id
            return f"{name}: MEMBER_ID_REQUIRED, {reply.member_id}"
        if reply.error_code:
            return f"{name}: {ErrorCode(reply.error_code).name}"
        if isinstance(reply, SyncGroupResponse):
            return f"{name}: assigned {reply.assignment.decode() or 'nothing'}"
        client.member_id, client.generation = reply.member_id, reply.generation_id
        role = (
            f"leads {' '.join(one.member_id for one in reply.members)}" if reply.members else f"follows {reply.leader}"
        )
        return f"{name}: generation {reply.generation_id}, {role}" + ", skips assignment" * reply.skip_assignment
