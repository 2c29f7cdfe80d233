"""A topic to read, and consumers of it that are quick to notice things."""

import contextlib
import time

import ottla
from ottla import TopicPartition

QUICK = {
    "auto_offset_reset": "earliest",
    "heartbeat_interval_ms": 50,
    "retry_backoff_ms": 10,
    "retry_backoff_max_ms": 50,
    "fetch_max_wait_ms": 50,
}


class Scene(contextlib.ExitStack):
    """The topic's name is also the group's."""

    def __init__(self, bootstrap, topic):
        super().__init__()
        self.bootstrap, self.topic = bootstrap, topic
        self.admin = self.enter_context(ottla.Admin(bootstrap, retry_backoff_ms=10))
        self.first, self.second = TopicPartition(topic, 0), TopicPartition(topic, 1)

    def create(self, partitions=1, values=(), configs=None):
        """Each partition gets all the values."""
        self.admin.create_topic(self.topic, partitions, configs=configs)
        for number in range(partitions if values else 0):
            self.write(values, number)

    def producer(self, **options):
        return ottla.Producer(self.bootstrap, retry_backoff_ms=10, **options)

    def write(self, values, partition=0, topic=None, **options):
        with self.producer(**options) as producer:
            for value in values:
                producer.send(topic or self.topic, value, partition=partition)

    def consumer(self, topics=None, **options):
        topics = [self.topic] if topics is None else topics
        return self.enter_context(ottla.Consumer(self.bootstrap, topics, **QUICK | options))

    def member(self, topics=None, **options):
        return self.consumer(topics, group_id=self.topic, **options)

    def async_member(self, **options):
        return ottla.AsyncConsumer(self.bootstrap, [self.topic], group_id=self.topic, **QUICK | options)

    def committed(self):
        """By partition number."""
        offsets = self.admin.list_group_offsets([self.topic])[self.topic]
        return {place.partition: entry.offset for place, entry in offsets.items()}

    def member_count(self):
        return len(self.admin.describe_groups([self.topic])[self.topic].members)


def numbers(count):
    return [b"%d" % number for number in range(count)]


def values(records):
    return [record.value for record in records]


def poll_until(condition, *consumers):
    """Polls each in turn, and returns all that they gave."""
    records, deadline = [], time.monotonic() + 60
    while not condition(records):
        assert time.monotonic() < deadline, f"still waiting, with {len(records)} records"
        for consumer in consumers:
            records += consumer.poll(0.01)
    return records


def read(consumer, count):
    return poll_until(lambda records: len(records) >= count, consumer)
