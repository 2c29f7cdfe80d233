"""Writes what the console's tests look at."""

import json

from ottla.apps.dead_letters import failure_headers
from ottla.client.records import ConsumerRecord

FIRST_MS = 4_000_000_000_000  # In the future, so that retention leaves the records alone.


def fill(cluster, producer, topic, count=20, partitions=2, replicas=None):
    """Record `n` is in partition `n % partitions`, and is `n` seconds later than the first."""
    cluster.create_topic(topic, partitions, replicas, {"message.timestamp.after.max.ms": 2**62})
    for n in range(count):
        value, headers = json.dumps({"n": n, "user": {"name": f"u{n % 5}"}}).encode(), [("odd", b"%d" % (n % 2))]
        producer.send(
            topic, value, key=b"k%d" % n, partition=n % partitions, headers=headers, timestamp=FIRST_MS + n * 1000
        )
    producer.flush()


def dead_letters(cluster, producer, topic, messages, group="billing"):
    for name in (topic, f"{topic}-dlt"):
        cluster.create_topic(name, 1)
    for offset, message in enumerate(messages):
        record = ConsumerRecord(topic, 0, offset, 0, 1, b"k", b"v%d" % offset, [])
        producer.send(f"{topic}-dlt", record.value, headers=failure_headers(record, ValueError(message), group))
    producer.flush()
