"""Days of the brokers' time in a moment of the test's."""

import pytest
from confluent_kafka import Consumer, KafkaException, Producer


def test_records_expire_after_a_week(kafka_cluster, producer):
    kafka_cluster.advance_clock(days=6)
    assert len(kafka_cluster.records("orders")) == 1

    kafka_cluster.advance_clock(days=2)
    assert kafka_cluster.records("orders") == []


def test_a_consumer_whose_session_has_ended_cannot_commit(kafka_cluster, producer):
    settings = {"group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": kafka_cluster.bootstrap_servers, "fetch.wait.max.ms": 10, **settings})
    consumer.subscribe(["orders"])
    message = consumer.poll(30)
    consumer.commit(message, asynchronous=False)

    kafka_cluster.advance_clock(minutes=1)
    with pytest.raises(KafkaException, match=r"UNKNOWN_MEMBER_ID|ASSIGNMENT_LOST"):
        consumer.commit(message, asynchronous=False)
    consumer.close()


def test_a_transaction_that_takes_too_long_is_aborted(kafka_broker):
    kafka_broker.create_topic("payments")
    producer = Producer({"bootstrap.servers": kafka_broker.bootstrap_servers, "transactional.id": "teller"})
    producer.list_topics("payments")
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("payments", b"100")
    producer.flush()

    kafka_broker.advance_clock(minutes=2)
    with pytest.raises(KafkaException, match="fenced"):
        producer.commit_transaction()
    assert len(kafka_broker.records("payments")) == 1
    assert kafka_broker.records("payments", committed_only=True) == []
