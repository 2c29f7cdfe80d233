"""`ottla cluster status` for a cluster that is named by its address rather than by its folder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from ottla.cli.exits import Exit
from ottla.cli.output import print_facts, print_json, print_table, say, size_cell
from ottla.cli.target import Target

if TYPE_CHECKING:
    from ottla.client.admin.descriptions import PartitionDescription
    from ottla.operations.health import BrokerHealth

_MAX_LISTED = 10


def is_meant(target: Target) -> bool:
    """Whether to ask the brokers. A --data-dir wins over the environment."""
    source = click.get_current_context().get_parameter_source
    if source("data_dir") != ParameterSource.COMMANDLINE:
        return bool(target.servers or target.config_file)
    if source("bootstrap_server") == ParameterSource.COMMANDLINE:
        raise click.UsageError("pass --data-dir or --bootstrap-server, and not both.")
    return False


def show(target: Target, as_json: bool) -> None:
    from ottla.operations.health import check_health

    health = target.run(check_health)
    if as_json:
        print_json(health)
    else:
        say(
            f"Cluster {health.cluster_id} {'is healthy.' if health.is_healthy else 'has problems. See `ottla doctor`.'}"
        )
        say()
        print_table(
            (">BROKER", "ADDRESS", "RACK", "STATE", ">LEADERS", ">REPLICAS", ">SIZE", ">FREE"),
            map(_row, health.brokers),
        )
        say()
        counts = {"Controller": health.controller_id, "Topics": health.topics, "Partitions": health.partitions}
        print_facts(counts | {"Being moved": health.moving, "Not led by the preferred": health.not_preferred})
        _list("Under-replicated", health.under_replicated)
        _list("Under min.insync.replicas", health.under_min_isr)
        _list("Offline", health.offline)
    if not health.is_healthy:
        raise click.exceptions.Exit(Exit.UNHEALTHY.value)


def _row(broker: BrokerHealth) -> tuple[object, ...]:
    size = sum(folder.size_bytes for folder in broker.folders) if broker.folders else None
    free = min((folder.usable_bytes for folder in broker.folders if folder.usable_bytes is not None), default=None)
    place = (broker.broker_id, broker.address, broker.rack, broker.state)
    return *place, broker.leaders, broker.replicas, size_cell(size), size_cell(free)


def _list(title: str, partitions: Sequence[PartitionDescription]) -> None:
    """The user's topics first: fifty partitions of __consumer_offsets would hide them."""
    if not partitions:
        return
    say()
    say(f"{title}: {len(partitions)}")
    first = sorted(partitions, key=lambda one: one.topic.startswith("__"))[:_MAX_LISTED]
    rows = ((one.topic_partition, one.leader, one.replicas, one.isr) for one in first)
    print_table(("PARTITION", ">LEADER", "REPLICAS", "IN-SYNC"), rows)
    if len(partitions) > _MAX_LISTED:
        say(f"and {len(partitions) - _MAX_LISTED} more, which --json lists")
