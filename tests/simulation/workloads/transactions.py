"""Transactions over several partitions and a group's offset: each counts wholly or not at all, and each ends."""

import asyncio
import contextlib
from unittest import mock

from msgspec.structs import replace

from ottla.client.errors import BrokerError, TimedOut
from ottla.client.group_offsets import GroupOffsets
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol.offsets_topic import decode_record
from ottla.transactions import rules
from tests.simulation.caller import Caller
from tests.simulation.keyed import KeyedTopic
from tests.simulation.ledger import verdicts
from tests.simulation.parts import Workload
from tests.simulation.recovery import until
from tests.simulation.transactor import Transactor


class Transactions(Workload):
    chance = 0.11
    topic_name, id_prefix, instance = "outputs", "tx", Transactor

    def patch(self):
        """Now and then a transactional id begins with nearly all of its epochs used up."""
        first_epoch, init_producer = rules.LAST_EPOCH - self.random.randint(0, 5), rules.init_producer

        def aged(stored, *arguments):
            new = init_producer(stored, *arguments)
            return new if stored else replace(new, producer=new.producer._replace(epoch=first_epoch))

        is_aged = self.random.random() < 0.3
        return mock.patch.object(rules, "init_producer", aged) if is_aged else contextlib.nullcontext()

    async def prepare(self):
        policy = self.random.choice(("delete", "delete", "compact", "compact", "compact,delete"))
        self.topic = KeyedTopic(self.world, self.random, self.topic_name, policy)
        self.names = (f"{self.id_prefix}1", f"{self.id_prefix}2")[: self.random.choice((1, 1, 2))]
        self.attempts, self.instances = [], {name: [] for name in self.names}
        self.fetched = []  # A group, the offset that it was found at, and the last one committed before the question.
        self.auditor = Caller(self.world, "auditor")
        await self.topic.create()
        await self._fetch_offset(self.names[0])
        await Transactor(self.topic, self.attempts, f"{self.id_prefix}0").start()

    async def run(self):
        await asyncio.gather(self.topic.run(), *map(self._supervise, self.names))

    async def _supervise(self, name):
        """Starts an instance whenever the last has ended, or only seems to have."""
        lives = []
        while self.world.is_stormy:
            with contextlib.suppress(TimedOut):
                instance, is_missed = await self._start(name), asyncio.Event()
                lives.append(self.world.spawn(self._live(instance, is_missed)))
                await self._fetch_offset(name)
                await is_missed.wait()
        await asyncio.gather(*lives)

    async def _start(self, name):
        await (instance := self.instance(self.topic, self.attempts, name)).start()
        for earlier in self.instances[name]:
            earlier.is_replaced = True
        self.instances[name].append(instance)
        return instance

    async def _live(self, instance, is_missed):
        world, random = self.world, self.random

        async def linger():
            if (luck := random.random()) < 0.2:
                instance.note("stalls, and is replaced")
                is_missed.set()
                await world.sleep(random.uniform(0, 600))
            elif luck < 0.27:
                await world.sleep(instance.timeout_ms * random.uniform(0.8, 1.2))
            elif luck < 0.7:
                await world.stirred(500)

        with contextlib.suppress(BrokerError, TimedOut):
            while world.is_stormy:
                await instance.transact(random.random() < 0.7, linger)
                if random.random() < 0.6:
                    await world.sleep(random.uniform(0, 200))
                    await world.stirred(600 * len(self.names))
            if random.random() < 0.3:
                await instance.abandon()
        instance.close()
        is_missed.set()

    async def _fetch_offset(self, name):
        known = [each.number for each in self.attempts if each.owner == name and each.has_offset and each.has_committed]
        positions = await GroupOffsets(self.auditor.cluster, name).fetch(self.topic.places[:1])
        offset = next((position.offset for position in positions.values()), -1)
        self.fetched.append((name, offset, max(known, default=-1)))
        return offset

    async def verify(self):
        await until(self.world, "stuck", self._find_open)  # With no new instance to abort it.
        for name in self.names:
            await until(self.world, "no recovery", lambda name=name: self._commit_once(name))
        await until(self.world, "stuck", self._find_open)
        committed = self._judge_attempts()
        for name in self.names:
            numbers = [each.number for each in committed if each.owner == name and each.has_offset]
            if (offset := await self._fetch_offset(name)) < max(numbers, default=-1):
                self.world.fail("output without offset", f"{name} is at {offset}, and t{max(numbers)} has committed")
        for name, offset, known in self.fetched:
            if offset < known:
                self.world.fail("output without offset", f"{name} was found at {offset} after t{known} had committed")
            elif offset >= 0 and self.attempts[offset] not in committed:
                self.world.fail("offset without output", f"{name} was found at the offset of t{offset}")
        await self.topic.verify()

    async def _find_open(self):
        for place in (*self.topic.places, (OFFSETS_TOPIC, 0)):
            for offset, verdict in verdicts(self.world.ledger.of(*place).records).items():
                if verdict is None:
                    return f"the transaction at offset {offset} of {place[0]}-{place[1]} is still open"
        return None

    async def _commit_once(self, name):
        try:
            attempt = await (await self._start(name)).transact(True, lambda: self.world.sleep(0))
        except (BrokerError, TimedOut) as error:
            return f"{name} cannot start: {error}"
        return None if attempt.has_committed else f"{name} cannot commit"

    def _judge_attempts(self):
        """Returns those that have committed, by the logs."""
        copies, log, committed = self.topic.copies(), self.world.ledger.of(OFFSETS_TOPIC, 0).records, []
        stored = [log[offset] for offset, is_kept in verdicts(log).items() if is_kept and log[offset].producer_id >= 0]
        entries = [decode_record(record.key, record.value) for record in stored]
        offsets = [value.offset for key, value in entries if key.group in self.names]
        for attempt in self.attempts:
            kept = [name for name in attempt.writes if any(is_kept for _, _, is_kept in copies.get(name, ()))]
            for kind, message in _judge(attempt, copies, kept, attempt.number in offsets):
                self.world.fail(kind, f"{attempt} of {attempt.owner} {message}")
            if kept:
                committed.append(attempt)
        return committed


def _judge(attempt, copies, kept, has_kept_offset):
    for name, where in attempt.acknowledged.items():
        if where not in [copy[:2] for copy in copies.get(name, ())]:
            yield "lost", f"wrote {name} at offset {where[1]} of {where[0]}, which does not hold it"
    if attempt.is_fenced and (kept or attempt.has_committed):
        yield "zombie", "has committed after a new instance had started"
    if kept and not attempt.may_commit:
        yield "aborted but kept", f"did not commit, and {kept} count"
    if kept and kept != attempt.writes:
        yield "torn", f"wrote {attempt.writes}, and only {kept} count"
    if attempt.has_committed and not kept:
        yield "lost", "has committed, and none of its writes count"
    if has_kept_offset and not kept:
        yield "offset without output", "has committed its offset alone"
    if kept and attempt.has_offset and not has_kept_offset:
        yield "output without offset", "has committed all but its offset"
