"""Several `ottla serve` processes over one metadata store, with no supervisor: the caller decides who runs."""

import socket
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from ottla.protocol.api import Api, Request, Response
from ottla.protocol.apis import CREATE_TOPICS, METADATA
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, Placement
from ottla.protocol.messages.metadata import MetadataRequest, MetadataResponse, PartitionMetadata
from tests.support.processes import HOST, BrokerProcess, consecutive_ports
from tests.support.waiting import wait_until

DEFAULTS = {"default.replication.factor": 3, "min.insync.replicas": 2, "console.enabled": "false"}


def session_timeout(ms: int) -> dict[str, object]:
    """The settings for it on either store."""
    return {"broker.session.timeout.ms": ms, "zookeeper.session.timeout.ms": ms}


def ask(port: int, api: Api[Request, Response], version: int, request: Request, timeout_s: float = 60) -> Response:
    with socket.create_connection((HOST, port), timeout_s) as connection, connection.makefile("rb") as replies:
        connection.sendall(api.frame_request(request, version, 0, "test"))
        size = int.from_bytes(replies.read(4))
        if not size or len(frame := replies.read(size)) < size:
            raise ConnectionError("the broker closed the connection")
        return api.parse_response(frame, version)[1]


class View:
    """The cluster as one broker describes it to clients."""

    def __init__(self, port: int) -> None:
        reply: MetadataResponse = ask(port, METADATA, 9, MetadataRequest(topics=None))
        self.controller_id = reply.controller_id
        self.broker_ids = {broker.node_id for broker in reply.brokers}
        self.partitions: dict[tuple[str, int], PartitionMetadata] = {
            (topic.name or "", each.partition_index): each for topic in reply.topics for each in topic.partitions
        }

    def is_whole(self, broker_ids: Iterable[int]) -> bool:
        in_sync = all(
            each.leader_id >= 0 and set(each.isr_nodes) == set(each.replica_nodes) for each in self.partitions.values()
        )
        return in_sync and self.broker_ids == set(broker_ids)


class ProcessCluster:
    """On SQLite, or on ZooKeeper given its `zookeeper.connect`. As a context manager it starts and kills them all."""

    def __init__(
        self, folder: Path, settings: Mapping[str, object] | None = None, zookeeper: str | None = None, size: int = 3
    ) -> None:
        self.store_path = folder / "metadata.db"
        store = {"zookeeper.connect": zookeeper} if zookeeper else {"metadata.store.path": self.store_path}
        shared, first_port = {**DEFAULTS, **store, **(settings or {})}, consecutive_ports(size)
        self.brokers = {
            number: BrokerProcess(folder / f"broker{number}", {**shared, "broker.id": number}, first_port + number - 1)
            for number in range(1, size + 1)
        }

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

    @property
    def address(self) -> str:
        return ",".join(broker.address for broker in self.brokers.values())

    @property
    def logs(self) -> str:
        return "\n".join(f"--- broker {number}\n{broker.log}" for number, broker in self.brokers.items())

    def start(self) -> None:
        """Starts those that are not running, side by side."""
        stopped = [broker for broker in self.brokers.values() if not broker.running]
        for broker in stopped:
            broker.launch()
        for broker in stopped:
            broker.wait_until_ready()

    def kill(self) -> None:
        """All are signalled before any is waited for, so that none has time to fence another."""
        for broker in self.brokers.values():
            if broker.running:
                broker.process.kill()
        for broker in self.brokers.values():
            broker.kill()

    def view(self, without: int | None = None) -> View:
        """From a running broker, other than a paused one that the caller names."""
        return View(next(one.port for number, one in self.brokers.items() if one.running and number != without))

    def create_topic(self, name: str, replicas: Iterable[Iterable[int]]) -> list[tuple[str, int]]:
        """With these replicas for each partition, the leader first. Returns the partitions."""
        assignments = [Placement(number, list(brokers)) for number, brokers in enumerate(replicas)]
        request = CreateTopicsRequest([NewTopic(name, -1, -1, assignments)], timeout_ms=30_000)
        port = next(broker.port for broker in self.brokers.values() if broker.running)
        (created,) = ask(port, CREATE_TOPICS, 5, request).topics
        assert created.error_code == 0, created
        return [(name, number) for number in range(len(assignments))]

    def is_whole(self) -> bool:
        """Every broker names the same controller, and finds all unfenced and every partition led and in sync."""
        for broker in self.brokers.values():
            broker.check_running()
        views = [View(broker.port) for broker in self.brokers.values()]
        return len({view.controller_id for view in views}) == 1 and all(view.is_whole(self.brokers) for view in views)

    def controller_id(self) -> int:
        """Waits until the running brokers agree, since each names itself while there is no controller."""

        def agreed() -> set[int] | None:
            named = {View(broker.port).controller_id for broker in self.brokers.values() if broker.running}
            return named if len(named) == 1 and self.brokers[min(named)].running else None

        return wait_until(agreed, "a controller").pop()

    def wait_until_whole(self) -> None:
        wait_until(self.is_whole, "every replica to be in sync", interval_s=0.05)

    def wait_until_fenced(self, broker_id: int) -> None:
        wait_until(lambda: broker_id not in self.view(broker_id).broker_ids, f"broker {broker_id} to be fenced")


def rotations(count: int, size: int = 3) -> list[list[int]]:
    """Replicas for `count` partitions, each on every broker, with the leaders taking turns."""
    return [[(number + step) % size + 1 for step in range(size)] for number in range(count)]
