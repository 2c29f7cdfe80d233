"""A group whose members come, go, crash and stall: no partition has two owners, and in the end each has one."""

import asyncio

from ottla.client.group_offsets import GroupOffsets
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol.batch import CONTROL
from ottla.protocol.consumer_group_records import ConsumerGroupCurrentMemberAssignmentKey, ConsumerGroupMetadataKey
from ottla.protocol.offsets_topic import OffsetCommitKey, decode_record
from tests.simulation.caller import Caller, create_topic
from tests.simulation.members import GROUP, HEARTBEAT_MS, SESSION_MS, TOPIC, ClassicMember, ConsumerMember
from tests.simulation.parts import Workload
from tests.simulation.recovery import until


class Groups(Workload):
    chance = 0.07

    @staticmethod
    def settings(random):
        return {
            "group_consumer_session_timeout_ms": SESSION_MS,
            "group_consumer_heartbeat_interval_ms": HEARTBEAT_MS,
            "group_min_session_timeout_ms": SESSION_MS,
            "group_initial_rebalance_delay_ms": random.choice((0, 200)),
        }

    async def prepare(self):
        world, choose = self.world, self.random.choice
        self.partitions, self.classic_chance = choose((2, 3, 4)), choose((0, 0, 0.3, 0.7))
        self.members = dict.fromkeys(("m1", "m2", "m3")[: choose((2, 3, 3))])  # The one that runs under each name.
        self.history, self.is_over = History(world), False
        await create_topic(world, TOPIC, self.partitions)
        self.topic_id = world.image.topics[TOPIC].topic_id
        await GroupOffsets(Caller(world, "m1").cluster, GROUP).fetch([])

    async def run(self):
        self.lives = [self.world.spawn(self._keep_running(name)) for name in self.members]

    async def _keep_running(self, name):
        world, random = self.world, self.random
        instance_id = name if random.random() < 0.35 else None
        while not self.is_over:
            await world.sleep(random.uniform(0, 800))
            kind = ClassicMember if random.random() < self.classic_chance else ConsumerMember
            member = self.members[name] = kind(self, name, instance_id)
            world.note(f"starts as a {'static ' if instance_id else ''}{kind.__name__}", by=name)
            await self._live(member)
            self.members[name] = None
            member.caller.cluster.close()

    async def _live(self, member):
        world, random = self.world, self.random
        while not self.is_over:
            await member.step()
            if not world.is_stormy:
                await world.sleep(HEARTBEAT_MS)
                continue
            if (luck := random.random()) < 0.06:
                await member.leave()
                return
            if luck < 0.1:
                world.note("crashes", by=member.name)
                return
            if luck < 0.14:
                world.note("stalls", by=member.name)
                await world.sleep(SESSION_MS * random.uniform(0.8, 1.6))
            if luck < 0.4:
                await member.commit()
            await world.stirred(HEARTBEAT_MS)

    def on_assignment(self, member, epoch, partitions):
        """What a member is told is committed, and was not taken from another that is still at work on it."""
        self.history.catch_up()
        if (member.member_id, epoch, partitions) not in self.history.given:
            self.world.fail("false assignment", f"{member.member_id} got {partitions} at {epoch}, which no log holds")
        for other in filter(self._is_in_good_standing, self.members.values()):
            if other is not member and self._is_in_good_standing(member) and {*other.owned} & {*partitions}:
                message = f"{member.member_id} got {partitions} while {other.member_id} had {other.owned}"
                self.world.fail("owned twice", message)

    def _is_in_good_standing(self, member):
        """A heartbeat that was given up and arrives late may disown what its member has been given since."""
        is_known = isinstance(member, ConsumerMember) and member.member_id not in self.history.removed
        return is_known and not member.caller.unanswered

    async def verify(self):
        await until(self.world, "unowned", self._find_lack)
        self.history.catch_up()
        self.is_over = True
        await asyncio.gather(*self.lives)

    async def _find_lack(self):
        owners = {name: member.owned for name, member in self.members.items() if member and member.epoch > 0}
        owned = sorted(number for numbers in owners.values() for number in numbers)
        if len(owners) < len(self.members) or owned != list(range(self.partitions)):
            return f"the {self.partitions} partitions are owned as {owners}"
        for member in self.members.values():
            member.lost = []
            if member.owned and not await member.commit():
                return f"{member.member_id} cannot commit"
        return None


class History:
    """The group in its coordinators' eyes: their committed records, replayed without their code."""

    def __init__(self, world):
        self._world = world
        self._offset = 0
        self._is_classic = True
        self._held = {}  # By member: its epoch, and for each of its partitions the epoch in which it got that.
        self.given = []  # Each member, epoch and assignment that there has been.
        self.removed = set()

    def catch_up(self):
        committed = self._world.ledger.of(OFFSETS_TOPIC, 0)
        for offset in range(self._offset, committed.end_offset):
            if not (record := committed.records[offset]).attributes & CONTROL:
                for kind, message in self._replay(*decode_record(record.key, record.value)):
                    self._world.fail(kind, f"at offset {offset} of {OFFSETS_TOPIC}, {message}")
        self._offset = committed.end_offset

    def _replay(self, key, value):
        if getattr(key, "group_id", GROUP) != GROUP:
            return
        if isinstance(key, ConsumerGroupMetadataKey):
            self._is_classic = value is None
        elif isinstance(key, ConsumerGroupCurrentMemberAssignmentKey):
            self._held.pop(key.member_id, None)
            if value is None:
                self.removed.add(key.member_id)
            else:
                yield from self._assign(key.member_id, value)
        elif isinstance(key, OffsetCommitKey) and key.group == GROUP and not self._is_classic:
            member_id, epoch = value.metadata.split()
            yield from self._judge_commit(member_id, int(epoch), key.partition)

    def _assign(self, member_id, value):
        topics = value.assigned_partitions + value.partitions_pending_revocation
        held = {
            number: at for topic in topics for number, at in zip(topic.partitions, topic.assignment_epochs, strict=True)
        }
        for other, (_, theirs) in self._held.items():
            if both := sorted(held.keys() & theirs.keys()):
                yield "owned twice", f"{member_id} and {other} both hold {both}"
        self._held[member_id] = (value.member_epoch, held)
        assigned = sorted(number for topic in value.assigned_partitions for number in topic.partitions)
        self.given.append((member_id, value.member_epoch, assigned))

    def _judge_commit(self, member_id, epoch, number):
        current, held = self._held.get(member_id, (None, {}))
        is_taken = any(number in theirs for other, (_, theirs) in self._held.items() if other != member_id)
        if is_taken or (epoch != current and held.get(number, epoch + 1) > epoch):
            yield "stale commit", f"{member_id} has committed {number} in epoch {epoch}, and members hold {self._held}"
