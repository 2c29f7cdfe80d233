"""One contender's brokers, however many: starts them, gives out topics, and reads their use of the machine."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self, TypeVar

import psutil

from bench.frames import Writer
from bench.link import BrokerError, Link, check
from bench.tls import TlsListeners
from ottla.protocol.apis import CREATE_TOPICS, DELETE_TOPICS, FIND_COORDINATOR, INIT_PRODUCER_ID, METADATA
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import Identity
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest
from ottla.protocol.messages.find_coordinator import TRANSACTION_KEY, FindCoordinatorRequest
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic
from tests.support.processes import ServerProcess
from tests.support.waiting import wait_until

T = TypeVar("T")
Figures = dict[str, float]  # What one run measured, by unit.


class Topic(NamedTuple):
    """Each partition has a replica on every broker, and starts with one record."""

    name: str
    leader_ports: list[int]

    @property
    def leader_port(self) -> int:
        return self.leader_ports[0]


@dataclass
class Timing:
    started: float  # By `time.perf_counter`.
    elapsed_s: float = 0
    cpu_s: float = 0  # The brokers'.


class Cluster:
    """As a context manager it starts the brokers and waits for a first write, and kills them on the way out."""

    def __init__(self, brokers: Sequence[ServerProcess], with_tls: bool = False) -> None:
        self.brokers = brokers
        self._tls = TlsListeners(brokers) if with_tls else None
        self.start_to_first_write_s = 0.0
        self.loaded_resident_bytes = 0  # The most that the end of a timed block has seen.

    def __enter__(self) -> Self:
        commands = [broker.prepare() for broker in self.brokers]  # Kafka formats its storage here, off the clock.
        started = time.perf_counter()
        try:
            for broker, command in zip(self.brokers, commands, strict=True):
                broker.launch(command)
            self._create_topic(1, {})
        except BaseException:
            self.__exit__()
            raise
        self.start_to_first_write_s = time.perf_counter() - started
        return self

    def __exit__(self, *exception: object) -> None:
        for broker in self.brokers:
            broker.kill()

    @contextmanager
    def topic(self, partitions: int = 1, settings: Mapping[str, str] | None = None) -> Iterator[Topic]:
        """A new topic. Its files are gone before the next measurement starts, so space stays bounded."""
        topic = self._create_topic(partitions, settings or {})
        yield topic
        with Link(topic.leader_port) as link:
            check(link.call(DELETE_TOPICS, 4, DeleteTopicsRequest(topic_names=[topic.name])).responses[0].error_code)
        wait_until(lambda: not self._has_files_of(topic), "a deleted topic's files to go", timeout_s=120)

    @contextmanager
    def timed(self) -> Iterator[Timing]:
        """Its figures are filled in when the block ends."""
        cpu_before_s = self.cpu_seconds()
        timing = Timing(time.perf_counter())
        yield timing
        timing.elapsed_s = time.perf_counter() - timing.started
        timing.cpu_s = self.cpu_seconds() - cpu_before_s
        self.loaded_resident_bytes = max(self.loaded_resident_bytes, self.resident_bytes())

    def tls_link(self, plain_port: int) -> Link:
        assert self._tls, "the brokers were started without TLS"
        return self._tls.link(plain_port)

    def new_producer_id(self) -> int:
        def ask(link: Link) -> int:
            reply = link.call(INIT_PRODUCER_ID, 1, InitProducerIdRequest())
            check(reply.error_code)
            return reply.producer_id

        return self.retry(self.brokers[0].port, ask)

    def coordinator_port(self, key: str, key_type: int) -> int:
        def find(link: Link) -> int:
            reply = link.call(FIND_COORDINATOR, 3, FindCoordinatorRequest(key, key_type))
            check(reply.error_code)
            return reply.port

        return self.retry(self.brokers[0].port, find)

    def new_transactional_producer(self, transactional_id: str) -> tuple[int, Identity]:
        """Its coordinator's port, and who it is."""

        def init(link: Link) -> Identity:
            reply = link.call(INIT_PRODUCER_ID, 4, InitProducerIdRequest(transactional_id, 60_000))
            check(reply.error_code)
            return Identity(reply.producer_id, reply.producer_epoch)

        port = self.coordinator_port(transactional_id, TRANSACTION_KEY)
        return port, self.retry(port, init)

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes())

    def resident_bytes(self) -> int:
        return sum(process.memory_info().rss for process in self._processes())

    def _processes(self) -> Iterator[psutil.Process]:
        for broker in self.brokers:
            process = psutil.Process(broker.process.pid)
            yield from (process, *process.children(recursive=True))

    def _has_files_of(self, topic: Topic) -> bool:
        return any(any(broker.data_dir.glob(f"{topic.name}-*")) for broker in self.brokers)

    def _create_topic(self, partitions: int, settings: Mapping[str, str]) -> Topic:
        name = f"load-{uuid.uuid4().hex[:8]}"

        def create(link: Link) -> None:
            configs = [NewTopicConfig(*setting) for setting in settings.items()]
            request = CreateTopicsRequest(topics=[NewTopic(name, partitions, len(self.brokers), configs=configs)])
            check(link.call(CREATE_TOPICS, 4, request).topics[0].error_code)

        def find_leaders(link: Link) -> list[int]:
            request = MetadataRequest(topics=[WantedTopic(name=name)], allow_auto_topic_creation=False)
            reply = link.call(METADATA, 4, request)
            check(reply.topics[0].error_code)
            leaders = {partition.partition_index: partition.leader_id for partition in reply.topics[0].partitions}
            ports = {broker.node_id: broker.port for broker in reply.brokers}
            if len(leaders) < partitions or not ports.keys() >= set(leaders.values()):
                raise BrokerError(ErrorCode.LEADER_NOT_AVAILABLE)
            return [ports[leaders[index]] for index in range(partitions)]

        def write(index: int, link: Link) -> None:
            writer = Writer(link, name, batch_records=1, partition=index)
            writer.send()
            writer.receive()

        self.retry(self.brokers[0].port, create)
        ports = self.retry(self.brokers[0].port, find_leaders)
        for index, port in enumerate(ports):
            self.retry(port, partial(write, index))
        return Topic(name, ports)

    def retry(self, port: int, attempt: Callable[[Link], T]) -> T:
        """For what a broker refuses until it has started, or has heard of a new topic."""
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline:
            with suppress(BrokerError, ConnectionError), Link(port) as link:
                return attempt(link)
            for broker in self.brokers:
                broker.check_running()
            time.sleep(0.005)
        with Link(port) as link:
            return attempt(link)
