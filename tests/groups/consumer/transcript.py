"""Plays events to the rules of a group that may use either protocol, and tells what came of each in a line."""

import itertools

import msgspec

from ottla.groups import offsets, routing
from ottla.groups.classic import upkeep
from ottla.groups.classic.joining import Joiner
from ottla.groups.consumer import heartbeat, planning
from ottla.groups.consumer.heartbeat import Sender
from ottla.groups.consumer.partitions import from_named, from_wire, to_wire
from ottla.groups.effects import NEVER, Moment
from ottla.groups.state import ShardState
from ottla.protocol.consumer_protocol import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
    PartitionsOfTopic,
    decode_embedded,
    encode_embedded,
)
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import NOBODY
from ottla.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse, OfferedProtocol
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from ottla.protocol.offsets_topic import GroupMetadataValue, decode_record, encode_record
from tests.groups.rig import image_of, topic_of
from tests.groups.transcript import CONFIG, REBALANCE_MS, SESSION_MS


def topic_id(name):
    return topic_of(name, 0).topic_id


def partitions(text):
    """From "t0 t1 u0". Topics have names of one letter."""
    return frozenset((topic_id(word[0]), int(word[1:])) for word in text.split())


def spelled(some):
    return " ".join(f"{topic[1:2].decode()}{index}" for topic, index in sorted(some)) or "nothing"


def by_name(some):
    return [PartitionsOfTopic(topic.topic_id[1:2].decode(), topic.partitions) for topic in to_wire(some)]


def loaded(state, log, now):
    """The state that a log gives, before its coordinator has done anything."""
    state = ShardState(state.config, state.image)
    for key, value in log:
        state.replay(decode_record(key, value), now)
    return state


class Client(msgspec.Struct):
    """What a client remembers from the replies that it has had."""

    member_id: str = ""
    instance_id: str | None = None
    epoch: int = 0
    told: frozenset = frozenset()


class Transcript:
    """Group "g", with topics t of four partitions and u of two. Under the consumer protocol, an id is the name."""

    def __init__(self, **settings):
        self.state = ShardState(msgspec.structs.replace(CONFIG, **settings))
        self.clients, self.batches, self.replies = {}, [], []
        self.log_error = ErrorCode.NONE
        self.now = Moment(0, 1_700_000_000_000)
        self._numbers = itertools.count(1)
        self.set_topics(t=4, u=2)

    @classmethod
    def stable(cls, *names, static=False, **settings):
        self = cls(**settings)
        for name in names:
            self.join(name, instance_id=name if static else None)
        for name in names * 3:
            self.confirm(name)
        assert self.group.state == "Stable"
        return self

    @classmethod
    def classic(cls, static=False, settings=None, **assignments):
        """A stable classic group in generation 1."""
        self = cls(initial_rebalance_delay_ms=1, **(settings or {}))
        for name in assignments:
            self.classic_join(name, instance_id=name if static else None)
        self.wait(1)
        for name in assignments:
            self.classic_sync(name, **assignments)
        return self

    @property
    def group(self):
        return self.state.any_group("g")

    @property
    def log(self):
        return [record for batch in self.batches for record in batch]

    def client(self, name):
        return self.clients.setdefault(name, Client())

    def set_topics(self, **counts):
        self.state.image = image_of(*(topic_of(name, count) for name, count in counts.items()))
        self.state.topics_version += 1

    def join(self, name, topics="t", **fields):
        self.client(name).instance_id = fields.get("instance_id")
        everything = {"rebalance_timeout_ms": REBALANCE_MS, "subscribed_topic_names": list(topics)}
        return self.beat(name, "", **{"member_epoch": 0, **everything, **fields})

    def confirm(self, name):
        """A heartbeat that says that the member has just what it was last told."""
        return self.beat(name, topic_partitions=to_wire(self.client(name).told))

    def beat(self, name, owned=None, **fields):
        client = self.client(name)
        request = ConsumerGroupHeartbeatRequest("g", client.member_id or name, client.epoch, client.instance_id)
        request.topic_partitions = None if owned is None else to_wire(partitions(owned))
        request, sender = msgspec.structs.replace(request, **fields), Sender("client", "/127.0.0.1", True)
        try:
            heartbeat.check_request(self.state.config, request, sender)
            reply = self.run(heartbeat.heartbeat(self.state, self.now, request, sender, ""))
        except Refusal as refusal:
            return refusal.code.name
        client.member_id, client.epoch = reply.member_id, reply.member_epoch
        if reply.assignment is None:
            return f"epoch {reply.member_epoch}"
        client.told = from_wire(reply.assignment.topic_partitions)
        return f"epoch {reply.member_epoch}: {spelled(client.told)}"

    def classic_join(self, name, owned="", topics="t", *, version=3, instance_id=None, protocol="range", **fields):
        client = self.client(name)
        client.instance_id = instance_id or client.instance_id
        subscription = ConsumerProtocolSubscription(list(topics), None, by_name(partitions(owned)))
        offered = [OfferedProtocol(protocol, encode_embedded(subscription, 1))]
        who = client.member_id, client.instance_id
        request = JoinGroupRequest("g", SESSION_MS, REBALANCE_MS, *who, "consumer", offered)
        request, joiner = msgspec.structs.replace(request, **fields), Joiner(name, "/127.0.0.1", version >= 4, True)
        return self._park(name, routing.join(self.state, self.now, request, joiner, str(next(self._numbers)), name))

    def classic_sync(self, name, user_data=None, **assignments):
        given = {
            self.client(key).member_id: ConsumerProtocolAssignment(by_name(partitions(text)), user_data)
            for key, text in assignments.items()
        }
        return self.classic_sync_by_id(name, given)

    def classic_sync_by_id(self, name, assignments):
        client = self.client(name)
        given = [MemberAssignment(key, encode_embedded(assignment, 1)) for key, assignment in assignments.items()]
        request = SyncGroupRequest("g", client.epoch, client.member_id, client.instance_id, assignments=given)
        return self._park(name, routing.sync(self.state, self.now, request, name))

    def classic_beat(self, name):
        client = self.client(name)
        request = HeartbeatRequest("g", client.epoch, client.member_id, client.instance_id)
        try:
            return routing.heartbeat(self.state, self.now, request).name
        except Refusal as refusal:
            return refusal.code.name

    def classic_leave(self, *leaving):
        response = self.run(routing.leave(self.state, self.now, "g", list(leaving)))
        return [ErrorCode(one.error_code).name for one in response.members]

    def commit(self, name, text, epoch=None, producer=NOBODY, **options):
        client = self.client(name)
        topics = [TopicCommit(word[0], partitions=[PartitionCommit(int(word[1:]), 5)]) for word in text.split()]
        request = OffsetCommitRequest("g", client.epoch if epoch is None else epoch, client.member_id, topics=topics)
        try:
            self.carry_out(
                offsets.commit(self.state, self.now, self.state.image, request, False, producer, **options)[1]
            )
        except Refusal as refusal:
            return refusal.code.name
        return "NONE"

    def planning(self):
        """What the shard's planner does in one round."""
        group = self.group
        yield from planning.match_patterns(self.state, self.now, group)
        yield from planning.assign(self.state, self.now, group)

    def plan(self):
        self.run(self.planning())

    def wait(self, duration_ms, beating=lambda: None):
        """Wakes the group only when it has asked to be. `beating` is called at least every second."""
        end_ms = self.now.monotonic_ms + duration_ms
        while True:
            wake_at_ms = self.group.wake_at_ms if self.group else NEVER
            step_ms = max(min(end_ms, wake_at_ms, self.now.monotonic_ms + 1000) - self.now.monotonic_ms, 0)
            self.now = Moment(self.now.monotonic_ms + step_ms, self.now.timestamp_ms + int(step_ms))
            if wake_at_ms <= self.now.monotonic_ms:
                self.run_unasked(routing.expire(self.state, self.now, "g"))
            elif self.now.monotonic_ms == end_ms:
                return
            if step_ms:
                beating()

    def restart(self, **settings):
        self.carry_out(upkeep.give_up(self.state))
        self.state.config = msgspec.structs.replace(self.state.config, **settings)
        self.state = loaded(self.state, self.log, self.now)
        if self.group and self.group.members:
            self.run_unasked(routing.take_over(self.state, self.now, "g"))

    def run_unasked(self, steps):
        try:
            self.run(steps)
        except Refusal:
            assert self.log_error

    def run(self, steps):
        try:
            while True:
                if effects := next(steps):
                    self.carry_out(effects)
        except StopIteration as end:
            return end.value

    def carry_out(self, effects):
        if effects.records and self.log_error:
            for name, reply in effects.replies:
                self.deliver(name, type(reply)(error_code=self.log_error))
            if isinstance(effects.records[0][1], GroupMetadataValue):
                self.carry_out(upkeep.write_refused(self.state, self.now, "g"))
            raise Refusal(self.log_error, "the test says so")
        if effects.records:
            self.batches.append([encode_record(record) for record in effects.records])
        for record in effects.records:
            self.state.replay(record, self.now, effects.producer.producer_id)
        for name, reply in effects.replies:
            self.deliver(name, reply)

    def deliver(self, name, reply):
        client, line = self.client(name), ErrorCode(reply.error_code).name
        if reply.error_code == ErrorCode.MEMBER_ID_REQUIRED:
            client.member_id = reply.member_id
        elif not reply.error_code and isinstance(reply, JoinGroupResponse):
            client.member_id, client.epoch = reply.member_id, reply.generation_id
            line = f"generation {reply.generation_id}" + ", leads" * (reply.leader == reply.member_id)
        elif not reply.error_code:
            given = reply.assignment and decode_embedded(ConsumerProtocolAssignment, reply.assignment)
            client.told = from_named(self.state.image, given.assigned_partitions if given else [])
            line = spelled(client.told)
        self.replies.append((name, line))

    def _park(self, name, steps):
        """The line for this request. Those for others are in `replies`."""
        start = len(self.replies)
        try:
            self.run(steps)
        except Refusal as refusal:
            return refusal.code.name
        return dict(self.replies[start:]).get(name, "parked")
