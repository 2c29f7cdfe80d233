"""Idempotent producers and a consumer on one topic: nothing is lost, duplicated, reordered or withdrawn."""

import asyncio
import functools
from collections import defaultdict

from ottla.client.consumer.asynchronous import AsyncConsumer
from ottla.client.errors import LogTruncated, NotDelivered, OutcomeUnknown, TimedOut
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.records import TopicPartition
from tests.simulation.caller import create_topic
from tests.simulation.parts import Workload

TOPIC = "records"


class Records(Workload):
    """A record's value is its producer's name and a number that rises."""

    chance = 0.15

    async def prepare(self):
        world, choose = self.world, self.random.choice
        self.places = [TopicPartition(TOPIC, number) for number in range(choose((1, 1, 2, 3)))]
        self.sent = {}  # The place of each value.
        self.acknowledged = {}  # The offset of each value.
        self.refused = set()  # Values that are said to be surely not in the log.
        self.read = defaultdict(list)
        await create_topic(world, TOPIC, len(self.places))
        self.producers = {name: self._producer(name) for name in ("p1", "p2")[: choose((1, 1, 2))]}

    def _producer(self, name):
        choose = self.random.choice
        return AsyncProducer(
            _host=self.world.client_host(name),
            **self.world.client_options(name),
            batch_size=choose((1, 200)),
            linger_ms=choose((0, 5)),
            delivery_timeout_ms=choose((1500, 60_000)),
            compression_type=choose(("none", "none", "snappy")),
        )

    def _consumer(self, name):
        return AsyncConsumer(
            _host=self.world.client_host(name),
            **self.world.client_options(name),
            auto_offset_reset="earliest",
            max_partition_fetch_bytes=self.random.choice((200, 1 << 20)),
        )

    async def run(self):
        self.consumer = self._consumer("consumer")
        await self.consumer.assign(self.places)
        await asyncio.gather(self._consume(), *map(self._produce, self.producers))

    async def _produce(self, name):
        world, random = self.world, self.random
        while world.is_stormy:
            for _ in range(random.randint(1, 4 // len(self.producers))):
                await self._send(name, random.choice(self.places))
                await world.sleep(random.uniform(0, 6) * world.plan.network_delay_ms)
            await world.sleep(random.uniform(0, 200))
            await world.stirred(800)
        await self.producers[name].flush()

    async def _send(self, name, place):
        value = f"{name}.{len(self.sent)}"
        self.sent[value] = place
        outcome = await self.producers[name].send(TOPIC, value.encode(), partition=place.partition)
        outcome.add_done_callback(functools.partial(self._settle, name, value))
        return outcome

    def _settle(self, name, value, outcome):
        try:
            self.acknowledged[value] = outcome.result().offset
            self.world.note(f"{value} is acknowledged at {self.acknowledged[value]} of {self.sent[value]}", by=name)
        except (NotDelivered, OutcomeUnknown) as error:
            self.world.note(f"{value}: {error}", by=name)
            if isinstance(error, NotDelivered):
                self.refused.add(value)

    async def _consume(self):
        while self.world.is_stormy:
            await self._poll(self.consumer, self.read)

    async def _poll(self, consumer, read):
        try:
            for record in await consumer.poll(0.5):
                read[TopicPartition(TOPIC, record.partition)].append((record.offset, record.value.decode()))
        except LogTruncated as error:
            self.world.fail("withdrawn", str(error))
            raise
        except TimedOut as error:
            self.world.note(str(error), by="consumer")

    async def verify(self):
        for name in self.producers:
            await asyncio.gather(*(self._write_once(name, place) for place in self.places))
        newcomer, reread = self._consumer("newcomer"), defaultdict(list)
        await newcomer.assign(self.places)
        for consumer, read in ((self.consumer, self.read), (newcomer, reread)):
            await self._read_to_the_end(consumer, read)
        for place in self.places:
            committed = self.world.ledger.of(*place)
            log = {offset: record.value.decode() for offset, record in sorted(committed.records.items())}
            for kind, message in (
                *self._judge_writes(place, log, committed),
                *_judge_reads(self.read[place], log, committed),
                *_judge_reads(reread[place], log, committed),
            ):
                self.world.fail(kind, f"in {place}, {message}")

    async def _write_once(self, name, place):
        """A short delivery timeout can pass in one back-off and a return to the preferred leader, hence two tries."""
        for _ in range(2):
            await asyncio.wait([outcome := await self._send(name, place)])
            if outcome.exception() is None:
                return
        self.world.fail("no recovery", f"{name} cannot write to a whole cluster: {outcome.exception()}")

    async def _read_to_the_end(self, consumer, read):
        world, deadline_ms = self.world, self.world.scheduler.now_ms + 5000
        for place in self.places:
            while (position := consumer.positions().get(place)) is None or position.offset < world.ledger.of(
                *place
            ).end_offset:
                if world.scheduler.now_ms > deadline_ms:
                    world.fail("no recovery", f"a consumer is stuck at {position} of {place}")
                await self._poll(consumer, read)
        await consumer.close()

    def _judge_writes(self, place, log, committed):
        for value, offset in self.acknowledged.items():
            if self.sent[value] == place and log.get(offset) != value:
                yield "lost", f"{value} was acknowledged at offset {offset}, which holds {log.get(offset)}"
        offsets, latest = {}, {}
        for offset, value in log.items():
            name, number = value.split(".")
            # A replica that copies a log after retention has cut it cannot know the batches that were cut.
            known_from = committed.starts[offset]
            last_offset, last_number = latest.get(name, (-1, -1))
            if self.sent.get(value) != place:
                yield "invented", f"{value} at offset {offset} was never sent there"
            elif value in self.refused:
                yield "refused but stored", f"{value} is at offset {offset}, though its producer was told otherwise"
            elif offsets.get(value, -1) >= known_from:
                yield "duplicated", f"{value} is at offsets {offsets[value]} and {offset}"
            elif int(number) < last_number and last_offset >= known_from:
                yield "reordered", f"{value} at offset {offset} follows {log[last_offset]}"
            offsets[value], latest[name] = offset, (offset, int(number))


def _judge_reads(read, log, committed):
    next_offset = 0
    for offset, value in read:
        if log.get(offset) != value:
            yield "withdrawn", f"{value} was read at offset {offset}, which holds {log.get(offset)}"
        elif offset < next_offset:
            yield "read twice", f"a consumer went back from offset {next_offset} to {offset}"
        elif offset > max(next_offset, committed.start_offset):
            yield "skipped", f"a consumer went from offset {next_offset} to {offset}"
        next_offset = offset + 1
