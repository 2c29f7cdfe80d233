"""A topic that is created, written to and deleted, over and over under one name: each answer to the admin is true."""

import contextlib

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import BrokerError, ClientError, OutcomeUnknown, TimedOut
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.protocol.errors import ErrorCode
from tests.simulation.parts import Workload

TOPIC = "fleeting"


class Topics(Workload):
    chance = 0.2
    is_extra = True

    async def prepare(self):
        host, options = self.world.client_host("tenant"), self.world.client_options("tenant")
        self.admin = AsyncAdmin(_host=host, **options)
        self.producer = AsyncProducer(
            _host=host, **options, delivery_timeout_ms=1000, max_block_ms=1000, allow_auto_create_topics=False
        )
        self.exists = False
        self.is_in_doubt = False  # A request that was given up may take effect at any later time.

    async def run(self):
        while self.world.is_stormy:
            await self._change()
            if self.exists:
                with contextlib.suppress(ClientError):
                    await (await self.producer.send(TOPIC, b"short-lived", partition=0))
            await self.world.sleep(self.random.uniform(0, 1500))
            await self.world.stirred(1000)
            self._compare()

    async def _change(self):
        try:
            await (self.admin.delete_topic(TOPIC) if self.exists else self.admin.create_topic(TOPIC, 1))
            self.exists = not self.exists
        except OutcomeUnknown:
            self.is_in_doubt = True
        except TimedOut:
            pass
        except BrokerError as error:
            if error.code in (ErrorCode.TOPIC_ALREADY_EXISTS, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
                self.exists = not self.exists

    def _compare(self):
        if not self.is_in_doubt and self.exists != (TOPIC in self.world.image.topics):
            self.world.fail("false answer", f"by the answers, {TOPIC} should {'' if self.exists else 'not '}exist")

    async def verify(self):
        self._compare()
