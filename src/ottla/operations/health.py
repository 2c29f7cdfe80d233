"""How a cluster is: its brokers, and the partitions that lack a leader or replicas."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from typing import Literal

import msgspec

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import ClusterDescription, LogDir, PartitionDescription
from ottla.client.admin.results import Results
from ottla.operations.topics import partitions_of

_MIN_ISR = "min.insync.replicas"


class Folder(msgspec.Struct, frozen=True):
    path: str
    is_online: bool
    size_bytes: int  # Of its replicas.
    total_bytes: int | None  # Of its disk.
    usable_bytes: int | None


class BrokerHealth(msgspec.Struct, frozen=True):
    broker_id: int
    # "unreachable": in service, but silent at the address that it advertises. "foreign": another cluster answers there.
    state: Literal["up", "down", "unreachable", "foreign"]
    address: str | None
    rack: str | None
    leaders: int
    replicas: int
    folders: tuple[Folder, ...]
    error: str | None


class ClusterHealth(msgspec.Struct, frozen=True):
    is_healthy: bool
    cluster_id: str
    controller_id: int | None
    brokers: tuple[BrokerHealth, ...]
    topics: int
    partitions: int
    offline: tuple[PartitionDescription, ...]
    under_replicated: tuple[PartitionDescription, ...]  # Led, and lacking a replica that is not just being added.
    under_min_isr: tuple[PartitionDescription, ...]  # Those of them that refuse writes with acks=all.
    not_preferred: int  # How many are led by another than their first replica.
    moving: int


async def check_health(admin: AsyncAdmin) -> ClusterHealth:
    answers = await admin.identify_brokers()  # First, so that the other questions avoid an address that is silent.
    cluster, topics, moving = await asyncio.gather(
        admin.describe_cluster(), admin.describe_topics(partial=True), admin.list_reassignments()
    )
    partitions = partitions_of(topics)
    lacking = [
        one
        for place, one in partitions.items()
        if one.leader is not None and set(one.replicas) - {*one.isr, *(moving[place].adding if place in moving else ())}
    ]
    folders, settings = await asyncio.gather(
        admin.describe_log_dirs([one for one, answer in answers.items() if answer == cluster.cluster_id], partial=True),
        admin.describe_configs({one.topic for one in lacking}, [_MIN_ISR], partial=True),
    )
    minimums = {topic: int(found[_MIN_ISR].value or 1) for topic, found in settings.items() if _MIN_ISR in found}
    brokers = _brokers(cluster, list(partitions.values()), answers, folders)
    offline = [one for one in partitions.values() if one.leader is None]
    return ClusterHealth(
        not offline and not lacking and all(map(_is_well, brokers)),
        cluster.cluster_id,
        cluster.controller_id,
        brokers,
        len(topics),
        len(partitions),
        tuple(offline),
        tuple(lacking),
        tuple(one for one in lacking if len(one.isr) < minimums.get(one.topic, 1)),
        sum(one.leader not in (None, *one.replicas[:1]) for one in partitions.values()),
        len(moving),
    )


def _is_well(broker: BrokerHealth) -> bool:
    """One that was drained and stopped is not missed."""
    if broker.state == "down":
        return not broker.replicas
    return broker.state == "up" and all(folder.is_online for folder in broker.folders)


def _brokers(
    cluster: ClusterDescription,
    partitions: list[PartitionDescription],
    answers: Results[int, str],
    folders: Mapping[int, list[LogDir]],
) -> tuple[BrokerHealth, ...]:
    leaders = Counter(one.leader for one in partitions)
    replicas = Counter(broker_id for one in partitions for broker_id in one.replicas)
    known = {broker.broker_id: broker for broker in cluster.fenced_brokers + cluster.brokers}
    brokers = []
    for broker_id in sorted({*known, *replicas}):
        broker, error = known.get(broker_id), answers.errors.get(broker_id)
        state: Literal["up", "down", "unreachable", "foreign"] = "up"
        if broker not in cluster.brokers:
            state = "down"
        elif error:
            state = "unreachable"
        elif answers.get(broker_id, cluster.cluster_id) != cluster.cluster_id:
            state = "foreign"
        brokers.append(
            BrokerHealth(
                broker_id,
                state,
                str(broker.address) if broker else None,
                broker.rack if broker else None,
                leaders[broker_id],
                replicas[broker_id],
                tuple(map(_folder, folders.get(broker_id, ()))),
                str(error.__cause__ or error) if error else None,
            )
        )
    return tuple(brokers)


def _folder(found: LogDir) -> Folder:
    size_bytes = sum(replica.size_bytes for replica in found.replicas)
    return Folder(found.path, found.is_online, size_bytes, found.total_bytes, found.usable_bytes)
