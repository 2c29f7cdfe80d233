"""What these examples share."""

import pytest
from kafka import KafkaProducer


@pytest.fixture
def producer(kafka_cluster):
    """An idempotent producer that is quick to retry. It has written b"first" to `orders`, which broker 1 leads."""
    kafka_cluster.create_topic("orders", replicas=[1, 2, 3])
    producer = KafkaProducer(
        bootstrap_servers=kafka_cluster.bootstrap_servers,
        enable_idempotence=True,
        retry_backoff_ms=10,
        reconnect_backoff_ms=10,
    )
    producer.send("orders", b"first").get()
    yield producer
    producer.close()
