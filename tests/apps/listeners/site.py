"""A topic and a group of one test's own, with short ways to fill, read and watch them."""

import contextlib
import uuid

import ottla
from ottla.apps.listeners.arguments import as_bytes
from tests.support.waiting import wait_until

QUICK = {"heartbeat_interval_ms": 50, "retry_backoff_ms": 10, "retry_backoff_max_ms": 100, "fetch_max_wait_ms": 50}


class Site(contextlib.ExitStack):
    def __init__(self, servers):
        super().__init__()
        self.servers = servers
        self.topic = f"orders-{uuid.uuid4().hex[:8]}"
        self.out = f"{self.topic}-out"
        self.dlt = f"{self.topic}-dlt"
        self.group = f"{self.topic}-group"
        self.admin = self.enter_context(ottla.Admin(servers, retry_backoff_ms=10))
        self.producer = self.enter_context(ottla.Producer(servers, linger_ms=0, retry_backoff_ms=10))

    def app(self, **options):
        return ottla.App(self.servers, **QUICK | options)

    def listener(self, app, **options):
        return app.listener(self.topic, **{"group_id": self.group, "commit_interval": 0.01} | options)

    def create(self, partitions=1, topic=None, **configs):
        configs = {name.replace("_", "."): str(value) for name, value in configs.items()}
        self.admin.create_topic(topic or self.topic, partitions, configs=configs)

    def fill(self, values, key=lambda value: None, topic=None, **keywords):
        for value in values:
            self.producer.send(topic or self.topic, as_bytes(value), key=as_bytes(key(value)), **keywords)
        self.producer.flush()

    def read(self, topic, **options):
        """All that is committed, by partition and offset."""
        if topic not in self.admin.list_topics():
            return []
        options = QUICK | {"auto_offset_reset": "earliest", "isolation_level": "read_committed"} | options
        with ottla.Consumer(self.servers, topic, **options) as consumer:
            return sorted(consumer.read_to_end(), key=lambda record: (record.partition, record.offset))

    def wait_for(self, topic, count):
        return wait_until(lambda: len(found := self.read(topic)) >= count and found, f"{count} records in {topic}")

    def committed(self, group=None):
        """The sum of the group's offsets in the topic."""
        offsets = self.admin.list_group_offsets([group or self.group])[group or self.group]
        return sum(entry.offset for place, entry in offsets.items() if place.topic == self.topic)

    def wait_for_commit(self, total, group=None):
        wait_until(lambda: self.committed(group) >= total, f"{total} records to be committed")
