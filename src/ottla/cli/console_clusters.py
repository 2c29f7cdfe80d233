"""Sorts the `[NAME=]VALUE` options of `ottla console` by the cluster that each is for."""

import os
import re

import click

from ottla.cli.target import Target
from ottla.console.config import ClusterConfig, StoreConfig
from ottla.metadata.stores.zookeeper.connect import parse_connect


def clusters_of(
    servers: tuple[str, ...],
    files: tuple[str, ...],
    zookeepers: tuple[str, ...],
    databases: tuple[str, ...],
    settings: tuple[str, ...],
) -> tuple[ClusterConfig, ...]:
    named = _named(servers, files)
    names = [name for name, _ in named]
    file_of = _by_cluster("--command-config", files, names)
    zookeeper_of = _by_cluster("--zookeeper", zookeepers, names)
    database_of = _by_cluster("--metadata-db", databases, names)
    settings_of = _by_cluster("--zookeeper-settings", settings, names)
    clusters = []
    for name, brokers in named:
        connect, database = zookeeper_of.get(name), database_of.get(name)
        if connect and database:
            raise click.UsageError(f"cluster {name} has one store. Pass --zookeeper or --metadata-db, and not both.")
        store = StoreConfig(
            sqlite_path=database,
            zookeeper_connect=connect and str(parse_connect(connect)),
            settings_file=settings_of.get(name),
        )
        options = Target(brokers, file_of.get(name)).options()
        clusters.append(ClusterConfig(name, options, store if connect or database else None))
    return tuple(clusters)


def _named(servers: tuple[str, ...], files: tuple[str, ...]) -> list[tuple[str, str | None]]:
    """Each cluster's name, and its brokers if they are given here."""
    named: list[tuple[str, str | None]] = []
    for name, equals, address in (given.rpartition("=") for given in servers):
        if not address.strip():
            raise click.UsageError(
                f"--bootstrap-server {name}{equals} names no broker. Write it like live=kafka1:9092."
            )
        default = re.sub(r"[^A-Za-z0-9.]+", "-", address.partition(",")[0]).strip("-.")[:64]
        named.append((name if equals else default, address))
    if not named:  # Then the files name the brokers, and perhaps the clusters.
        names = [given.partition("=")[0] for given in files if "=" in given and not os.path.exists(given)]
        named = [(name, None) for name in names or ["default"]]
    return named


def _by_cluster(option: str, values: tuple[str, ...], names: list[str]) -> dict[str, str]:
    """With several clusters each value must name its own, so that no password goes to a cluster by mistake."""
    found: dict[str, str] = {}
    for given in values:
        name, equals, value = given.partition("=")
        if not (equals and name in names):
            if len(names) > 1 or (equals and not os.path.exists(given)):
                raise click.UsageError(
                    f"{option} {given} is for which cluster? Write it as NAME=..., with one of: {', '.join(names)}."
                )
            name, value = names[0], given
        if found.setdefault(name, value) != value:
            raise click.UsageError(f"{option} is given twice for cluster {name}. Keep one.")
    return found
