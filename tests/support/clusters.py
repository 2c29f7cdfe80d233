"""Several real brokers on threads of the test's process, sharing one SQLite store."""

import contextlib

from ottla.metadata.image import NO_BROKER
from ottla.protocol import apis
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig, Placement
from tests.support.brokers import ThreadBroker
from tests.support.waiting import wait_until


class ThreadCluster:
    """Brokers are numbered from 1. `disks` gives some of them a Disk of their own, by id."""

    def __init__(self, folder, brokers=3, settings=None, disks=None):
        self.folder = folder
        self.settings = {
            "metadata.store.path": folder / "metadata.db",
            "default.replication.factor": min(brokers, 3),
            "min.insync.replicas": min(brokers, 2),
            "offsets.topic.num.partitions": 3,
        } | (settings or {})
        self._disks = disks or {}
        self.brokers = {}
        self._count = brokers

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            for _ in range(self._count):
                self.add_broker()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with contextlib.ExitStack() as stack:
            for broker in self.brokers.values():
                stack.callback(broker.stop)

    def __getitem__(self, broker_id):
        return self.brokers[broker_id]

    def add_broker(self, settings=None):
        """Returns once every running broker knows it."""
        broker_id = len(self.brokers) + 1
        settings = self.settings | {"broker.id": broker_id} | (settings or {})
        self.brokers[broker_id] = ThreadBroker(self.folder / str(broker_id), settings, self._disks.get(broker_id))
        return self.start(broker_id)

    def start(self, broker_id):
        broker = self.brokers[broker_id].start()
        self.wait_for(lambda image: image.is_active(broker_id), f"broker {broker_id} to be known")
        return broker

    @property
    def running(self):
        return [broker for broker in self.brokers.values() if broker.is_running]

    @property
    def bootstrap_servers(self):
        return ",".join(f"127.0.0.1:{broker.port}" for broker in self.running)

    @property
    def image(self):
        return max((broker.broker.services.image for broker in self.running), key=lambda image: image.revision)

    def state(self, topic, index=0):
        return self.image.topics[topic].partitions[index]

    def leader(self, topic, index=0):
        self.wait_for(lambda image: image.topics[topic].partitions[index].leader != NO_BROKER, f"a leader of {topic}")
        return self.brokers[self.state(topic, index).leader]

    def wait_for(self, holds, what):
        """Until `holds(image)` is true on every running broker."""
        wait_until(lambda: all(holds(broker.broker.services.image) for broker in self.running), what)

    def wait_for_isr(self, topic, isr, index=0):
        self.wait_for(lambda image: set(image.topics[topic].partitions[index].isr) == set(isr), f"the ISR to be {isr}")

    def create_topic(self, name, *placements, configs=None):
        """A partition for each list of replicas."""
        assignments = [Placement(index, list(replicas)) for index, replicas in enumerate(placements)]
        configs = [NewTopicConfig(key, str(value)) for key, value in (configs or {}).items()]
        with self.running[0].connect() as wire:
            request = CreateTopicsRequest([NewTopic(name, assignments=assignments, configs=configs)])
            (created,) = wire.call(apis.CREATE_TOPICS, request).topics
        assert created.error_code == 0, created
        return created.topic_id
