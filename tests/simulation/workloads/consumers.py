"""Real consumers share a group, and come, go, fail and stall: each committed record is handled, and no other."""

import asyncio
import functools

from ottla.client.consumer.assignors import ASSIGNORS
from ottla.client.consumer.asynchronous import AsyncConsumer
from ottla.client.errors import BrokerError, ClientError, CommitFailed, Evicted, OutcomeUnknown, TimedOut
from ottla.client.group_offsets import GroupOffsets
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.records import TopicPartition
from ottla.protocol.errors import ErrorCode
from tests.simulation.caller import Caller, create_topic
from tests.simulation.ledger import verdicts
from tests.simulation.members import HEARTBEAT_MS, REBALANCE_MS, SESSION_MS
from tests.simulation.parts import Workload
from tests.simulation.recovery import until
from tests.simulation.workloads import groups

GROUP = TOPIC = "consumed"


class HandlerFailed(Exception):
    pass


class Consumers(Workload):
    chance = 0.08
    settings = staticmethod(groups.Groups.settings)

    async def prepare(self):
        world, choose = self.world, self.random.choice
        self.places = [TopicPartition(TOPIC, number) for number in range(choose((2, 3)))]
        self.options = {
            "group_protocol": choose(("classic", "consumer")),
            "partition_assignment_strategy": choose(ASSIGNORS).name,
            "isolation_level": choose(("read_committed", "read_committed", "read_uncommitted")),
        }
        self.members = dict.fromkeys(("c1", "c2", "c3")[: choose((2, 2, 3))])  # The one that runs under each name.
        self.seen = {}  # The value that was handed out, by partition and offset.
        self.handled = set()
        self.steps = []  # A partition, and two offsets that one member got in a row.
        self.is_over = False
        world.note(f"the consumers have {self.options}", by="c1")
        await create_topic(world, TOPIC, len(self.places))
        self.auditor = GroupOffsets(Caller(world, "c1", 8000).cluster, GROUP)
        await self.auditor.fetch([])
        self.writer = self._new_writer()
        await self.writer.init_transactions()

    def _new_writer(self):
        options = self.world.client_options("feeder") | {"transactional_id": "feeder", "delivery_timeout_ms": 3000}
        return AsyncProducer(_host=self.world.client_host("feeder"), linger_ms=0, **options)

    async def run(self):
        self.lives = [self.world.spawn(self._keep_running(name)) for name in self.members]
        while self.world.is_stormy:
            await self._write(commits=self.random.random() < 0.7)
            await self.world.sleep(self.random.uniform(100, 700))

    async def _write(self, commits):
        try:
            await self.writer.begin_transaction()
            for _ in range(self.random.randint(1, 5)):
                value = self.random.randbytes(4)
                await self.writer.send(TOPIC, value, partition=self.random.choice(self.places).partition)
            await self.writer.flush()
            await (self.writer.commit_transaction() if commits else self.writer.abort_transaction())
        except ClientError as error:
            self.world.note(str(error), by="feeder")
            await asyncio.gather(self.writer.close(0), return_exceptions=True)
            self.writer = self._new_writer()
            return False
        return True

    async def _keep_running(self, name):
        instance_id = name if self.random.random() < 0.25 else None
        while not self.is_over:
            await self.world.sleep(self.random.uniform(0, 500))
            member = self.members[name] = Member(self, name, instance_id)
            try:
                async with member.consumer:
                    await member.live()
            except HandlerFailed:
                self.world.note("its handler has failed", by=name)
            except BrokerError as error:  # See "Static members" in docs/classic-protocol.md.
                if error.code != ErrorCode.FENCED_INSTANCE_ID or self.options["group_protocol"] != "classic":
                    raise
                self.world.note(str(error), by=name)
            self.members[name] = None

    async def verify(self):
        await until(self.world, "no recovery", self._write_last)
        await until(self.world, "stuck", self._find_lack)
        self.is_over = True
        await asyncio.gather(*self.lives)
        for place in self.places:
            for kind, message in self._judge(place, self.world.ledger.of(*place)):
                self.world.fail(kind, f"in {place}, {message}")

    async def _write_last(self):
        return None if await self._write(commits=True) else "no transaction commits"

    async def _find_lack(self):
        owners = {name: sorted(member.last) for name, member in self.members.items() if member}
        if sorted(place for places in owners.values() for place in places) != self.places:
            return f"the partitions are owned as {owners}"
        positions = await self.auditor.fetch(self.places)
        for place in self.places:
            end_offset = self.world.ledger.of(*place).end_offset
            if place not in positions or positions[place].offset < end_offset:
                return f"the group is at {positions.get(place)} of {place}, which ends at {end_offset}"
        return None

    def _judge(self, place, committed):
        reads_all = self.options["isolation_level"] == "read_uncommitted"
        due = {offset for offset, counts in verdicts(committed.records).items() if counts or reads_all}
        kept = sorted(offset for offset in due if offset >= committed.start_offset)
        for (where, offset), value in self.seen.items():
            if where == place and (offset not in committed.records or committed.records[offset].value != value):
                yield "withdrawn", f"what was read at offset {offset} is not in the log"
            elif where == place and offset not in due:
                yield "aborted read", f"the record at offset {offset} was read, and never committed"
        for offset in kept:
            if (place, offset) not in self.handled:
                yield "skipped", f"the group has committed past offset {offset}, which nobody handled"
        for where, before, after in self.steps:
            if where == place and after <= before:
                yield "read twice", f"a member went back from offset {before} to {after}"
            elif where == place and any(before < offset < after for offset in kept):
                yield "skipped", f"a member went from offset {before} to {after}"


class Member:
    """One consumer, from its start to its end."""

    def __init__(self, workload, name, instance_id):
        self.workload, self.world, self.random, self.name = workload, workload.world, workload.random, name
        self.last = {}  # For each partition that it holds, the offset that it got last.
        self.overtaken = set()  # Those of them that another member has been given since.
        self.commits_by_hand = self.random.random() < 0.5
        self.consumer = AsyncConsumer(
            topics=[TOPIC],
            _host=self.world.client_host(name),
            **self.world.client_options(name) | workload.options,
            group_id=GROUP,
            group_instance_id=instance_id,
            auto_offset_reset="earliest",
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=HEARTBEAT_MS,
            max_poll_interval_ms=REBALANCE_MS,
            max_poll_records=self.random.choice((1, 500)),
            enable_auto_commit=not self.commits_by_hand,
            auto_commit_interval_ms=600,
            on_assigned=self._take,
            on_revoked=functools.partial(self._let_go, "gives up"),
            on_lost=functools.partial(self._let_go, "has lost"),
        )

    def _take(self, places):
        self.world.note(f"is assigned {[place.partition for place in places]}", by=self.name)
        for other in filter(None, self.workload.members.values()):
            other.overtaken |= other.last.keys() & places
        self.last |= dict.fromkeys(places)

    def _let_go(self, how, places):
        self.world.note(f"{how} {[place.partition for place in places]}", by=self.name)
        for place in places:
            del self.last[place]
        self.overtaken -= {*places}

    async def live(self):
        world, committed = self.world, None
        while not self.workload.is_over:
            luck = self.random.random() if world.is_stormy else 1
            try:
                for record in await self.consumer.poll(0.4):
                    await self._handle(record)
                if self.commits_by_hand and (positions := (self.consumer.positions(), [*self.last])) != committed:
                    await self._commit()
                    committed = positions
            except (Evicted, CommitFailed, TimedOut, OutcomeUnknown) as error:
                world.note(str(error), by=self.name)
            if luck < 0.03:
                return
            if luck < 0.05:
                world.note("crashes", by=self.name)
                self.consumer._engine.stop_handing_out()
                await self.consumer._engine.close()
                return
            if luck < 0.08:
                world.note("stalls", by=self.name)
                await world.sleep(REBALANCE_MS * self.random.uniform(0.8, 2))

    async def _handle(self, record):
        workload, place = self.workload, record.topic_partition
        workload.seen[place, record.offset] = record.value
        if self.last[place] is not None:
            workload.steps.append((place, self.last[place], record.offset))
        self.last[place] = record.offset
        if self.world.is_stormy and (luck := self.random.random()) < 0.15:
            await self.world.sleep(self.random.uniform(0, 700))
            if luck < 0.07:
                raise HandlerFailed
        workload.handled.add((place, record.offset))

    async def _commit(self):
        overtaken = sorted(self.overtaken & self.consumer.positions().keys())
        await self.consumer.commit()
        if overtaken:
            self.world.fail("owned twice", f"{self.name} has committed {overtaken}, which another had been given")
