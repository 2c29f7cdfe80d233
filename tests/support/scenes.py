"""Puts a cluster into the states that an operator looks at, with a client that is not ours."""

import contextlib
import time

import confluent_kafka


def write(bootstrap, topic, timestamps, partition=0, size=1, **options):
    """One record for each timestamp."""
    producer = confluent_kafka.Producer({"bootstrap.servers": bootstrap, **options})
    failures = []
    for timestamp in timestamps:
        producer.produce(
            topic, b"x" * size, partition=partition, timestamp=timestamp, on_delivery=lambda e, _: failures.append(e)
        )
    assert producer.flush(30) == 0
    assert not any(failures)


def now_ms():
    return time.time_ns() // 1_000_000


def open_transaction(bootstrap, topic, transactional_id, partition=0):
    """A producer that has written one record, and has yet to commit."""
    quick = {"retry.backoff.ms": 10, "linger.ms": 0, "log_level": 0}
    producer = confluent_kafka.Producer({"bootstrap.servers": bootstrap, "transactional.id": transactional_id, **quick})
    producer.list_topics(topic, 30)
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, b"open", partition=partition)
    assert producer.flush(30) == 0
    return producer


@contextlib.contextmanager
def member(bootstrap, group, topic, protocol="classic", **options):
    """A consumer that has been given its partitions, and commits nothing. Without a topic, it has yet to subscribe."""
    settings = {"bootstrap.servers": bootstrap, "group.id": group, "group.protocol": protocol, "client.id": "reader"}
    consumer = confluent_kafka.Consumer(settings | {"enable.auto.commit": False, "fetch.wait.max.ms": 10} | options)
    try:
        if topic:
            consumer.subscribe([topic])
        deadline = time.monotonic() + 60
        while topic and not consumer.assignment():
            assert time.monotonic() < deadline
            consumer.poll(0.01)
        yield consumer
    finally:
        consumer.close()
