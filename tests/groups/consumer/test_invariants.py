"""Through lost replies, failovers and changes of protocol, no partition has two owners, and in the end each has one."""

import contextlib
import itertools
import random
from collections import Counter
from unittest import mock

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from ottla.groups.consumer import planning
from ottla.groups.consumer.membership import DROP_RETRY_MS
from ottla.groups.consumer.partitions import from_named, to_wire
from ottla.groups.effects import NEVER
from ottla.protocol.consumer_protocol import ConsumerProtocolAssignment, ConsumerProtocolSubscription, decode_embedded
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.join_group import JoinGroupResponse
from ottla.protocol.messages.leave_group import LeavingMember
from tests.groups.consumer.transcript import Transcript, by_name, loaded, partitions, spelled
from tests.groups.transcript import REBALANCE_MS, SESSION_MS

EVENTS = {"step": 40, "start": 4, "stop": 3, "subscribe": 1, "topics": 1, "plan": 8, "wait": 2, "log": 1, "failover": 1}


class Process:
    """One run of an application. It uses a partition from the moment it is told, and takes its time to let go."""

    def __init__(self, world, name, instance_id, topics):
        self.world, self.name, self.topics = world, name, topics
        self.client = world.client(name)
        self.client.instance_id = instance_id
        self.owned = frozenset()


class NewConsumer(Process):
    reported, is_unsure, uses_pattern = None, True, False

    def step(self):
        world, client = self.world, self.client
        if world.chance.random() < 0.5:
            self.owned = client.told
        fields = {} if self.owned == self.reported and not self.is_unsure else {"topic_partitions": to_wire(self.owned)}
        if self.is_unsure:
            names, pattern = ([], f"[{self.topics}]") if self.uses_pattern else (list(self.topics), "")
            fields.update(
                rebalance_timeout_ms=REBALANCE_MS, subscribed_topic_names=names, subscribed_topic_regex=pattern
            )
        before = client.epoch, client.told
        line = world.beat(self.name, **fields)
        self.reported, self.is_unsure = self.owned, True
        if world.loses_reply():
            client.epoch, client.told = before
        elif line.startswith("epoch"):
            self.owned, self.is_unsure = self.owned | client.told, False
        elif line in ("FENCED_MEMBER_EPOCH", "UNKNOWN_MEMBER_ID", "GROUP_ID_NOT_FOUND"):
            self.owned, client.told, client.epoch = frozenset(), frozenset(), 0

    def subscribe(self, topics):
        self.topics, self.is_unsure, self.uses_pattern = topics, True, self.world.chance.random() < 0.5

    def say_goodbye(self):
        self.world.beat(self.name, member_epoch=-2 if self.client.instance_id else -1)


class EagerConsumer(Process):
    is_cooperative, next_request, is_parked, joined, must_rejoin = False, "join", False, None, False

    def step(self):
        world = self.world
        if self.is_parked:
            return
        if self.next_request == "join" or (self.next_request == "beat" and self.must_rejoin):
            self.owned = self.client.told = self.client.told if self.is_cooperative else frozenset()
            self.is_parked, self.must_rejoin = True, False
            line = world.classic_join(self.name, spelled(self.owned) if self.owned else "", self.topics, version=9)
        elif self.next_request == "sync":
            self.is_parked = True
            line = world.classic_sync_by_id(self.name, self._as_leader())
        else:
            line = world.classic_beat(self.name)
        if line.isupper() and line != "NONE" and (self.is_parked or self.next_request == "beat"):
            self._fail(line)

    def _as_leader(self):
        """Deals the partitions round, but gives nobody one that another member still has."""
        image = self.world.state.image
        wishes = {
            one.member_id: decode_embedded(ConsumerProtocolSubscription, one.metadata) for one in self.joined.members
        }
        owners = {held: key for key, wish in wishes.items() for held in from_named(image, wish.owned_partitions)}
        shares = {key: set() for key in wishes}
        for name, topic in image.topics.items():
            takers = sorted(key for key, wish in wishes.items() if name in wish.topics)
            for index, key in zip(range(len(topic.partitions)), itertools.cycle(takers), strict=False):
                if owners.get((topic.topic_id, index), key) == key:
                    shares[key].add((topic.topic_id, index))
        return {key: ConsumerProtocolAssignment(by_name(share)) for key, share in shares.items()}

    def hear(self, reply):
        self.is_parked = False
        if reply.error_code:
            self._fail(ErrorCode(reply.error_code).name)
        elif isinstance(reply, JoinGroupResponse):
            self.joined, self.next_request = reply, "sync"
        else:
            self.next_request = "beat" if self.owned <= self.client.told else "join"
            self.owned |= self.client.told

    def _fail(self, error):
        self.is_parked, self.next_request = False, "join"
        if error in ("ILLEGAL_GENERATION", "UNKNOWN_MEMBER_ID", "FENCED_INSTANCE_ID"):
            self.owned = self.client.told = frozenset()
            self.client.member_id = self.client.member_id if error == "ILLEGAL_GENERATION" else ""

    def subscribe(self, topics):
        self.topics, self.must_rejoin = topics, True

    def say_goodbye(self):
        if self.client.instance_id is None:
            with contextlib.suppress(Refusal):
                self.world.classic_leave(LeavingMember(self.client.member_id))


class CooperativeConsumer(EagerConsumer):
    is_cooperative = True


class World(Transcript):
    def __init__(self, seed, kinds):
        super().__init__()
        self.chance, self.kinds = random.Random(seed), kinds
        self.processes, self.loss_rate = {}, 0.1
        self.committed = 0  # How many batches a client has had a reply after.
        self._names = (f"p{number}" for number in itertools.count())
        self._planning = None, None

    def loses_reply(self):
        is_lost = self.chance.random() < self.loss_rate
        self.committed = self.committed if is_lost else len(self.batches)
        return is_lost

    def deliver(self, name, reply):
        if not reply.error_code and self.loses_reply():
            reply = type(reply)(error_code=ErrorCode.NETWORK_EXCEPTION)
        super().deliver(name, reply)
        for process in self.processes.values():
            if process.name == name:
                process.hear(reply)

    def play(self):
        chance, slot = self.chance, self.chance.choice(["a", "b", "c", "static s", "static t"])
        process, topics = self.processes.get(slot), chance.choice(["t", "t", "tu", "uv"])
        match chance.choices(list(EVENTS), list(EVENTS.values()))[0]:
            case "step" if process:
                process.step()
            case "start" if not process:
                instance_id = slot if slot.startswith("static") else None
                self.processes[slot] = chance.choice(self.kinds)(self, next(self._names), instance_id, topics)
            case "stop" if process:
                del self.processes[slot]
                if chance.random() < 0.8:
                    process.say_goodbye()
            case "subscribe" if process:
                process.subscribe(topics)
            case "topics":
                counts = {name: len(topic.partitions) for name, topic in self.state.image.topics.items()}
                name = chance.choice("tuv")
                self.set_topics(**{**counts, name: counts.get(name, 0) + 1})
            case "plan":
                self.plan_a_little(chance.randint(1, 20))
            case "wait":
                self.pass_time(chance.choice([1000, 3000, SESSION_MS // 2]))
            case "log":
                self.log_error = chance.choice([*[ErrorCode.NONE] * 4, ErrorCode.COORDINATOR_NOT_AVAILABLE])
            case "failover":
                del self.batches[chance.randint(self.committed, len(self.batches)) :]
                self.restart()

    def plan_a_little(self, step_count):
        group = self.state.consumer_groups.get("g")
        planned, steps = self._planning
        self._planning = None, None
        if group and group.members:
            steps = steps if planned is group else self.planning()
            with contextlib.suppress(StopIteration, Refusal):
                for _ in range(step_count):
                    if effects := next(steps):
                        self.carry_out(effects)
                self._planning = group, steps

    def pass_time(self, duration_ms):
        """A process that misses a deadline is taken to have hung, since no protocol can stop one that has not."""
        members, start = set(self.group.members if self.group else ()), len(self.replies)
        self.wait(duration_ms)
        dropped = members - set(self.group.members if self.group else ())
        rebalanced = any(line.startswith("generation") for _, line in self.replies[start:])
        answered = {name for name, _ in self.replies[start:]}
        for slot, process in list(self.processes.items()):
            if process.client.member_id in dropped or (rebalanced and process.name not in answered):
                del self.processes[slot]

    def owners(self):
        return Counter(partition for process in self.processes.values() for partition in process.owned)

    def come_to_rest(self):
        self.log_error, self.loss_rate = ErrorCode.NONE, 0
        for second in range(2 * REBALANCE_MS // 1000):
            for process in list(self.processes.values()) * 2:
                process.step()
                assert max(self.owners().values(), default=1) == 1
                if second == 2 * SESSION_MS // 1000 and isinstance(process, EagerConsumer) and "g" in self.state.groups:
                    process.subscribe(process.topics)  # As a classic leader does when it sees a topic grow.
            self.plan_a_little(1000)
            self.pass_time(1000)


def durable(state):
    """A consumer group without its soft state."""
    group = state.consumer_groups.get("g")
    if group is None:
        return None
    assert "g" not in state.groups
    facts = msgspec.structs.asdict(msgspec.structs.replace(group, assigned_for=0, matched_for=0, wake_at_ms=0))
    facts["members"] = {key: (member.metadata, member.standing) for key, member in group.members.items()}
    facts["instances"] = {key: member.member_id for key, member in group.instances.items()}
    return facts


def compacted(log, chance):
    """After a cleaner that read keys up to one point, rewrote up to an earlier one, and dropped old tombstones."""
    expired, rewritten, read = sorted(chance.randint(0, len(log)) for _ in range(3))
    last = {key: place for place, (key, _) in enumerate(log[:read])}
    return [
        (key, value)
        for place, (key, value) in enumerate(log)
        if place >= rewritten or (last[key] == place and (value is not None or place >= expired))
    ]


def check_log(world):
    live = [(key, value) for key, value in dict(world.log).items() if value is not None]
    world.chance.shuffle(live)
    for log in live, compacted(world.log, world.chance):
        assert durable(loaded(world.state, log, world.now)) == durable(world.state)


@given(
    seed=st.integers(0, 2**32),
    kinds=st.sampled_from([[NewConsumer], *[[NewConsumer, EagerConsumer, CooperativeConsumer]] * 2]),
    size_at_once=st.sampled_from([0, 12, 1000]),
)
def test_any_run_of_events_leaves_each_partition_with_one_owner_and_a_log_that_replays(seed, kinds, size_at_once):
    world = World(seed, kinds)
    with mock.patch.multiple(planning, MAX_SIZE_AT_ONCE=size_at_once, _MAX_SIZE_PER_WRITE=3):
        for number in range(600):
            world.play()
            assert max(world.owners().values(), default=1) == 1
            if group := world.state.consumer_groups.get("g"):
                assert max(group.holders.values(), default=1) == 1
                assert group.targets.keys() <= group.members.keys()
                deadlines = [member.deadline_ms for member in group.members.values()]
                assert NEVER not in deadlines
                assert group.wake_at_ms <= max(min(deadlines, default=NEVER), world.now.monotonic_ms + DROP_RETRY_MS)
            if number % 200 == 199:
                check_log(world)
        running = len(world.processes)
        world.come_to_rest()

    assert len(world.processes) == (len(world.group.members) if world.group else 0) <= running
    topics = world.state.image.topics
    wanted = {name for process in world.processes.values() for name in process.topics if name in topics}
    every = " ".join(f"{name}{index}" for name in wanted for index in range(len(topics[name].partitions)))
    assert world.owners().keys() == partitions(every)
