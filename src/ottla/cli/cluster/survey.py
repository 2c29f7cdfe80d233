"""Finds out how a cluster is: its processes from the supervisor, and its partitions from the metadata store."""

from collections import Counter
from typing import Literal

import msgspec

from ottla.cli.cluster import presence
from ottla.cli.cluster.folder import ClusterFolder
from ottla.cli.cluster.presence import Phase, ProcessState
from ottla.cli.store_reading import read_image, sqlite_at
from ottla.metadata.image import NO_BROKER, Brokers, ClusterImage


class BrokerStatus(msgspec.Struct, frozen=True):
    id: int
    address: str
    pid: int | None
    state: Phase | Literal["fenced"]
    controller: bool
    leaders: int  # How many partitions it leads.


class PartitionStatus(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    leader: int | None
    replicas: Brokers
    isr: Brokers


class Status(msgspec.Struct, frozen=True):
    """As `status --json` prints it. The partitions of a cluster that is not running are not looked at."""

    running: bool
    data_dir: str
    supervisor_pid: int | None
    brokers: list[BrokerStatus]
    partitions: int
    under_replicated: list[PartitionStatus]  # Led, with fewer replicas in sync than it has.
    offline: list[PartitionStatus]


def survey(folder: ClusterFolder) -> Status:
    pid, state, shape = presence.supervisor_pid(folder), presence.read_state(folder), folder.read_shape()
    processes = state.brokers if state and state.pid == pid else {}
    image = read_image(sqlite_at(folder.store_path)) if processes and folder.store_path.exists() else ClusterImage()
    # The store hears of a death from the other brokers, so it says nothing of the last one's.
    serving = {broker_id for broker_id, process in processes.items() if process.pid and image.is_active(broker_id)}
    partitions = _partitions(image, serving)
    leaders = Counter(partition.leader for partition in partitions)
    brokers = []
    for place in folder.places(shape) if shape else []:
        process = processes.get(place.broker_id, ProcessState("starting" if pid else "stopped", None))
        is_serving = place.broker_id in serving
        brokers.append(
            BrokerStatus(
                place.broker_id,
                place.address,
                process.pid,
                "fenced" if process.phase == "running" and not is_serving else process.phase,
                is_serving and image.controller_id == place.broker_id,
                leaders[place.broker_id],
            )
        )
    return Status(
        pid is not None,
        str(folder.path),
        pid,
        brokers,
        len(partitions),
        [each for each in partitions if each.leader is not None and len(each.isr) < len(each.replicas)],
        [each for each in partitions if each.leader is None],
    )


def _partitions(image: ClusterImage, serving: set[int]) -> list[PartitionStatus]:
    return [
        PartitionStatus(
            name,
            number,
            partition.leader if partition.leader != NO_BROKER and partition.leader in serving else None,
            partition.replicas,
            tuple(broker_id for broker_id in partition.isr if broker_id in serving),
        )
        for name, topic in sorted(image.topics.items())
        for number, partition in enumerate(topic.partitions)
    ]
