"""The promises of `transactions.py`, made by the real producer: what it says of a transaction is what became of it."""

import contextlib
import functools
from unittest import mock

from ottla.client.errors import (
    ClientError,
    NotDelivered,
    OutcomeUnknown,
    ProducerFenced,
    TimedOut,
    TransactionAborted,
)
from ottla.client.producer import transaction_requests
from ottla.client.producer.asynchronous import AsyncProducer
from tests.simulation.transactor import Attempt
from tests.simulation.workloads.transactions import Transactions


class _ChangeOfMind(Exception):
    pass


class _Instance:
    """Stands where a Transactor does. TimedOut is how it says that it cannot go on."""

    def __init__(self, topic, attempts, name):
        self.world, self.random, self.topic, self.attempts, self.name = topic.world, topic.random, topic, attempts, name
        choose = self.random.choice
        self.timeout_ms, self.is_replaced = choose((700, 2500, 6000)), False
        self.producer = AsyncProducer(
            _host=self.world.client_host(name),
            **self.world.client_options(name) | {"default_api_timeout_ms": choose((1500, 8000))},
            transactional_id=name,
            transaction_timeout_ms=self.timeout_ms,
            batch_size=choose((1, 200)),
            linger_ms=choose((0, 5)),
            max_block_ms=2000,
            delivery_timeout_ms=choose((400, 8000)),
            compression_type=choose(("none", "snappy")),
        )

    def note(self, text):
        self.world.note(text, by=self.name)

    async def start(self):
        try:
            await self.producer.init_transactions()
        except TimedOut:
            self.close()
            raise

    async def transact(self, commits, linger):
        self.attempts.append(attempt := Attempt(len(self.attempts), self.name))
        try:
            try:
                async with self.producer.transaction():
                    await self._fill(attempt)
                    await linger()
                    if not commits:
                        raise _ChangeOfMind
                    attempt.may_commit, attempt.is_fenced = True, self.is_replaced
            except OutcomeUnknown as error:
                await self._settle(attempt, error)
            attempt.has_committed = True
            self.note(f"has committed {attempt}")
        except (_ChangeOfMind, TransactionAborted, NotDelivered, ProducerFenced) as error:
            attempt.may_commit = False
            self.note(f"{attempt} is aborted: {error!r}")
            if isinstance(error, ProducerFenced):
                raise TimedOut(str(error)) from error
        return attempt

    async def _settle(self, attempt, doubt):
        self.note(f"{attempt}: {doubt}")
        if not isinstance(doubt.__cause__, TimedOut):
            raise TimedOut(str(doubt))
        try:
            await self.producer.commit_transaction()
        except OutcomeUnknown as error:
            raise TimedOut(str(error)) from error

    async def abandon(self):
        self.attempts.append(attempt := Attempt(len(self.attempts), self.name))
        with contextlib.suppress(ClientError):
            await self.producer.begin_transaction()
            await self._fill(attempt)

    async def _fill(self, attempt):
        random = self.random
        for place in random.choices(self.topic.places, k=random.randint(1, 5)):
            attempt.writes.append(name := f"{attempt}.{len(attempt.writes)}")
            key, value, _, headers, _ = self.topic.record(name)
            told = functools.partial(self._hear, attempt, name, place)
            await self.producer.send(
                place.topic, value, key=key, partition=place.partition, headers=headers, on_delivery=told
            )
            await self.world.sleep(random.uniform(0, 4) * self.world.plan.network_delay_ms)
        if random.random() < 0.5:
            attempt.has_offset = True
            await self.producer.send_offsets({self.topic.places[0]: attempt.number}, self.name)

    def _hear(self, attempt, name, place, delivery):
        if (error := delivery.exception()) is None:
            attempt.acknowledged[name] = (place, delivery.result().offset)
        self.note(f"{name}: {error or delivery}")

    def close(self):
        self.world.spawn(self.producer.close(self.random.choice((0, 1))))


class ProducerTransactions(Transactions):
    chance = 0.08
    topic_name, id_prefix, instance = "results", "app", _Instance

    @contextlib.contextmanager
    def patch(self):
        """The brokers announce KIP-890's flow. Half of the seeds do as if they did not."""
        version = self.random.choice((transaction_requests.NEW_FLOW_VERSION, 99))
        with super().patch(), mock.patch.object(transaction_requests, "NEW_FLOW_VERSION", version):
            yield
