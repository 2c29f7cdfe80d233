"""The lines of `kafka-topics.sh --describe`: fields with tabs between them, for each topic and each partition."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import click

from ottla.cli.output import visible
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import EligibleLeaders, PartitionDescription, Reassignment, TopicDescription
from ottla.client.errors import BrokerError, UnsupportedBroker
from ottla.client.records import TopicPartition
from ottla.protocol.errors import ErrorCode


class _Partition(NamedTuple):
    state: PartitionDescription
    move: Reassignment | None
    eligible: EligibleLeaders | None
    min_isr: int

    @property
    def replication_factor(self) -> int:
        """Without the replicas that a move is adding."""
        return len(set(self.state.replicas) - set(self.move.adding if self.move else ()))


PARTITION_FILTERS: dict[str, Callable[[_Partition], bool]] = {
    "under-replicated-partitions": lambda one: len(one.state.isr) < one.replication_factor,
    "under-min-isr-partitions": lambda one: one.state.leader is None or len(one.state.isr) < one.min_isr,
    "at-min-isr-partitions": lambda one: len(one.state.isr) == one.min_isr,
    "unavailable-partitions": lambda one: one.state.leader is None,
}


async def print_topics(
    admin: AsyncAdmin, topics: Sequence[TopicDescription], filters: Sequence[str], only_overrides: bool
) -> None:
    """With filters, it prints the partitions that meet any of them, and no line for their topics."""
    names = [topic.name for topic in topics]
    settings = await admin.describe_configs(names)
    moves, eligible = await _moves(admin), await _eligible(admin, names)
    for topic in topics:
        min_isr = int(entry.value or 1) if (entry := settings[topic.name].get("min.insync.replicas")) else 1
        partitions = [
            _Partition(one, moves.get(one.topic_partition), eligible.get(one.topic_partition), min_isr)
            for one in topic.partitions
        ]
        overrides = [f"{one.name}={one.value}" for one in settings[topic.name].values() if one.source != "default"]
        if not filters and (overrides or not only_overrides):
            _print(
                Topic=topic.name,
                TopicId=topic.topic_id,
                PartitionCount=len(partitions),
                ReplicationFactor=partitions[0].replication_factor if partitions else 0,
                Configs=overrides,
            )
        for one in () if only_overrides else partitions:
            if not filters or any(PARTITION_FILTERS[name](one) for name in filters):
                _print_partition(one)


async def _moves(admin: AsyncAdmin) -> Mapping[TopicPartition, Reassignment]:
    """A user who may see a topic need not be allowed to see these."""
    try:
        return await admin.list_reassignments()
    except BrokerError as error:
        if error.code != ErrorCode.CLUSTER_AUTHORIZATION_FAILED:
            raise
        return {}


async def _eligible(admin: AsyncAdmin, names: list[str]) -> Mapping[TopicPartition, EligibleLeaders]:
    try:
        return await admin.list_eligible_leaders(names)
    except UnsupportedBroker:
        return {}


def _print_partition(partition: _Partition) -> None:
    state, move, eligible, _ = partition
    _print(
        "\t",
        Topic=state.topic,
        Partition=state.partition,
        Leader="none" if state.leader is None else state.leader,
        Replicas=state.replicas,
        Isr=state.isr,
        **({"Adding Replicas": move.adding, "Removing Replicas": move.removing} if move else {}),
        Elr=eligible.replicas if eligible else "N/A",
        LastKnownElr=eligible.last_known if eligible else "N/A",
    )


def _print(indent: str = "", /, **fields: str | int | Iterable[object]) -> None:
    texts = (value if isinstance(value, str | int) else ",".join(map(str, value)) for value in fields.values())
    click.echo(indent + "\t".join(visible(f"{name}: {text}") for name, text in zip(fields, texts, strict=True)))
