"""An idempotent producer on a compacted topic: a reader gets each key's latest value, and a retry is stored once."""

import asyncio
import contextlib

from ottla.client.errors import NotDelivered, OutcomeUnknown
from ottla.client.producer.asynchronous import AsyncProducer
from tests.simulation.keyed import KeyedTopic
from tests.simulation.parts import Workload


class Table(Workload):
    chance = 0.04

    async def prepare(self):
        world, choose = self.world, self.random.choice
        self.topic = KeyedTopic(world, self.random, "table", choose(("compact", "compact", "compact,delete")))
        codec = choose(("none", "snappy"))
        options = dict(world.client_options("writer"), batch_size=choose((1, 200)), compression_type=codec)
        self.producer, self.outcomes = AsyncProducer(_host=world.client_host("writer"), **options), {}
        await self.topic.create()

    async def run(self):
        await asyncio.gather(self.topic.run(), self._write())

    async def _write(self):
        while self.world.is_stormy:
            for _ in range(self.random.randint(1, 5)):
                name, place = f"w{len(self.outcomes)}", self.random.choice(self.topic.places)
                key, value, _, headers, _ = self.topic.record(name)
                sent = await self.producer.send(place.topic, value, key=key, partition=place.partition, headers=headers)
                self.outcomes[name] = (place, sent)
            await self.world.sleep(self.random.uniform(0, 200))
            await self.world.stirred(600)
        with contextlib.suppress(NotDelivered, OutcomeUnknown):
            await self.producer.flush()

    async def verify(self):
        copies = self.topic.copies()
        for name, (place, outcome) in self.outcomes.items():
            with contextlib.suppress(NotDelivered, OutcomeUnknown):
                if (place, offset := (await outcome).offset, True) not in copies.get(name, ()):
                    self.world.fail("lost", f"{name} was acknowledged at {offset} of {place}, which does not hold it")
        await self.topic.verify()
