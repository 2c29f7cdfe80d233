"""The async producer, consumer and admin, against a real broker. The simulator tests them under faults."""

import asyncio
import functools
import socket

import pytest

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.consumer.asynchronous import AsyncConsumer
from ottla.client.errors import BrokerError, InvalidUse, TimedOut
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.records import TopicPartition
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.list_offsets import EARLIEST
from tests.support.brokers import ThreadBroker
from tests.support.disks import SwitchedDisk

FIRST, SECOND = TopicPartition("t", 0), TopicPartition("t", 1)


class Clients:
    """Makes clients of one broker, whose disk the test can switch."""

    def __init__(self, broker, disk):
        self.broker, self.disk = broker, disk

    def _make(self, client, options):
        defaults = {"bootstrap_servers": f"127.0.0.1:{self.broker.port}", "retry_backoff_ms": 10}
        return client(**defaults | options)

    def admin(self, **options):
        return self._make(AsyncAdmin, options)

    def producer(self, **options):
        return self._make(AsyncProducer, options)

    def consumer(self, **options):
        return self._make(AsyncConsumer, {"auto_offset_reset": "earliest"} | options)

    async def write(self, *values):
        async with self.producer() as producer:
            for value in values:
                await producer.send("t", value, partition=0)

    async def values(self, count):
        async with self.consumer() as consumer:
            await consumer.assign([FIRST])
            return [record.value for record in await read(consumer, count)]


@pytest.fixture
def clients(tmp_path):
    disk = SwitchedDisk()
    with ThreadBroker(tmp_path, {"offsets.topic.num.partitions": 1}, disk) as broker:
        yield Clients(broker, disk)


def with_a_topic(test):
    """Runs an async test, once topic `t` has two partitions."""

    async def run(clients, **parameters):
        async with clients.admin() as admin:
            await admin.create_topic("t", 2)
        await test(clients, **parameters)

    return functools.wraps(test)(lambda **arguments: asyncio.run(run(**arguments)))


async def read(consumer, count):
    records = []
    while len(records) < count:
        records += await consumer.poll(1)
    return records


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "lz4", "zstd"])
@with_a_topic
async def test_records_come_back_whole_and_in_order_through_a_small_buffer(clients, compression):
    async with clients.producer(compression_type=compression, batch_size=200, buffer_memory=1000) as producer:
        outcomes = [
            await producer.send("t", b"v%d" % n, partition=n % 2, key=b"k", headers=[(b"h", b"x")], timestamp=1000 + n)
            for n in range(100)
        ]
    assert [outcome.result() for outcome in outcomes] == [("t", n % 2, n // 2, 1000 + n) for n in range(100)]
    async with clients.consumer() as consumer:
        await consumer.assign([FIRST, SECOND])
        records = sorted(await read(consumer, 100), key=lambda record: record.partition)
    assert [(r.offset, r.timestamp, r.key, r.value, list(r.headers)) for r in records] == [
        (n // 2, 1000 + n, b"k", b"v%d" % n, [(b"h", b"x")]) for n in (*range(0, 100, 2), *range(1, 100, 2))
    ]


@with_a_topic
async def test_clients_carry_on_across_a_restart_of_the_broker(clients):
    async with clients.producer() as producer, clients.consumer() as consumer:
        await consumer.assign([FIRST])
        await producer.send("t", b"before", partition=0)
        await read(consumer, 1)
        await asyncio.to_thread(clients.broker.stop)
        outcome = await producer.send("t", b"after", partition=0)
        await asyncio.to_thread(clients.broker.start)
        assert (await outcome).offset == 1
        assert [record.value for record in await read(consumer, 1)] == [b"after"]


@with_a_topic
async def test_the_admin_describes_lists_and_deletes(clients):
    await clients.write(b"a", b"b")
    async with clients.admin() as admin:
        assert [broker.broker_id for broker in (await admin.describe_cluster()).brokers] == [1]
        assert len((await admin.describe_topics(["t"]))["t"].partitions) == 2
        assert await admin.list_offsets([FIRST, SECOND]) == {FIRST: 2, SECOND: 0}
        assert await admin.list_offsets([FIRST], EARLIEST) == {FIRST: 0}
        await admin.elect_leader(FIRST)
        with pytest.raises(BrokerError) as refused:
            await admin.create_topic("t")
        assert refused.value.code == ErrorCode.TOPIC_ALREADY_EXISTS
        with pytest.raises(BrokerError, match="broker 7, which is not registered"):
            await admin.reassign(FIRST, [7])
        await admin.delete_topic("t")
        assert await admin.describe_topics() == {}


@with_a_topic
async def test_a_cluster_that_cannot_be_reached_is_an_error_in_time(clients):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        async with clients.admin(bootstrap_servers=address, default_api_timeout_ms=300) as admin:
            with pytest.raises(TimedOut, match="could not describe the cluster within 300 ms"):
                await admin.describe_cluster()
    with pytest.raises(InvalidUse, match="Write each as host:port"):
        clients.admin(bootstrap_servers="localhost")
