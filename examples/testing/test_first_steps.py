"""A broker for each test, from a fixture or from a `with` block."""

import asyncio

import pytest
from aiokafka import AIOKafkaProducer
from confluent_kafka import Producer

from ottla.testing import Cluster


def test_an_order_is_published(kafka_broker):
    producer = Producer({"bootstrap.servers": kafka_broker.bootstrap_servers})
    kafka_broker.create_topic("orders")
    producer.produce("orders", b"paid", key=b"42")
    producer.flush()

    assert [(record.key, record.value) for record in kafka_broker.records("orders")] == [(b"42", b"paid")]


@pytest.mark.ottla(brokers=5, default_replication_factor=5)
def test_a_marker_shapes_the_cluster(kafka_cluster):
    kafka_cluster.create_topic("orders")

    assert kafka_cluster.isr("orders") == [1, 2, 3, 4, 5]


def test_async_code_needs_nothing_more():
    async def publish():
        async with Cluster(brokers=3) as cluster:
            cluster.create_topic("orders")
            async with AIOKafkaProducer(bootstrap_servers=cluster.bootstrap_servers) as producer:
                await producer.send_and_wait("orders", b"paid")
            return cluster.records("orders")

    assert [record.value for record in asyncio.run(publish())] == [b"paid"]
