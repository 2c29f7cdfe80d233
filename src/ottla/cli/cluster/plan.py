"""Turns the options of `cluster up`, and what the folder remembers, into checked settings for each broker."""

import os
from pathlib import Path

import msgspec

from ottla.broker.settings import Settings, load_settings
from ottla.broker.settings.listeners import PROTOCOLS
from ottla.cli.background.detaching import OTTLA
from ottla.cli.cluster.folder import HOST, ClusterError, ClusterFolder, Place, Shape
from ottla.cli.own_console import check_console, wants_console
from ottla.metadata.stores.sqlite import refuse_if_retired
from ottla.textfiles.entry import Entry
from ottla.textfiles.properties import read_properties

DEFAULT_SHAPE = Shape(brokers=3, port=9092)

_ACROSS_MACHINES = "For a cluster across machines, run `ottla serve FILE` on each, or pass --hosts"
_OWNED_KEYS = {
    "broker.id": "Remove it: the brokers are numbered from 1",
    "node.id": "Remove it: the brokers are numbered from 1",
    "listeners": "Use --port, and security.inter.broker.protocol for TLS or SASL",
    "advertised.listeners": f"Use --port. {_ACROSS_MACHINES}",
    "log.dirs": "Use --data-dir",
    "log.dir": "Use --data-dir",
    "metadata.store.path": "Use --data-dir",
    "zookeeper.connect": f"Remove it: these brokers share a SQLite file. {_ACROSS_MACHINES}",
}


class Wishes(msgspec.Struct, frozen=True):
    """The options as given."""

    brokers: int | None
    port: int | None
    overrides: tuple[str, ...]
    settings_file: str | None = None  # An absolute path.


class Plan(msgspec.Struct, frozen=True):
    shape: Shape
    overrides: tuple[str, ...]


def plan_start(folder: ClusterFolder, wishes: Wishes) -> Plan:
    refuse_if_retired(str(folder.store_path))
    last = folder.read_shape()
    least = max(folder.brokers_with_data(), last.brokers if last else 0)
    brokers = wishes.brokers or max(least, (last or DEFAULT_SHAPE).brokers)
    if brokers < least:
        raise ClusterError(
            f"{folder.path} holds a cluster of {least} brokers, and --brokers {brokers} would leave replicas behind. "
            f"Ask for {least} or more, or pass another --data-dir."
        )
    port = wishes.port or (last or DEFAULT_SHAPE).port
    if port + brokers - 1 > 65535:
        raise ClusterError(f"{brokers} brokers from port {port} would go past port 65535. Pass a lower --port.")
    settings_file = wishes.settings_file or (last or DEFAULT_SHAPE).settings_file
    if not wishes.settings_file and settings_file and not os.path.exists(settings_file):
        raise ClusterError(f"this cluster's settings were in {settings_file}, which is gone. Name their file again.")
    plan = Plan(Shape(brokers, port, settings_file=settings_file), wishes.overrides)
    for key, entry in _given(plan).items():
        if advice := _OWNED_KEYS.get(key):
            origin = f"{entry.origin}:" if entry.origin else "--override"
            raise ClusterError(f"{origin} {key}: `ottla cluster` decides this setting for each broker. {advice}.")
    settings = settings_of(folder, plan)
    _check_metrics_ports(settings.metrics_port, plan.shape)
    if wants_console(settings):
        check_console(settings)
    if (replicas := settings.default_replication_factor) > brokers:
        raise ClusterError(
            f"--override default.replication.factor={replicas}: no topic could be created with --brokers {brokers}. "
            "Lower it, or raise --brokers."
        )
    return plan


def _check_metrics_ports(first: int, shape: Shape) -> None:
    if first > 0 and (first + shape.brokers - 1 > 65535 or abs(first - shape.port) < shape.brokers):
        raise ClusterError(
            f"metrics.port={first}: the brokers take {shape.brokers} ports from there on for metrics, "
            f"which must end by 65535 and keep clear of their own, from {shape.port}. Choose another."
        )


def plan_change(folder: ClusterFolder, running: Plan, wishes: Wishes) -> Plan:
    """A running cluster can gain brokers, and nothing else."""
    port = wishes.port or running.shape.port
    plan = plan_start(folder, Wishes(wishes.brokers, port, wishes.overrides or running.overrides, wishes.settings_file))
    if port != running.shape.port:
        difference = f"from port {running.shape.port}"
    elif _by_key(plan.overrides) != _by_key(running.overrides):
        difference = "with other overrides"
    elif plan.shape.settings_file != running.shape.settings_file:
        difference = f"with {running.shape.settings_file or 'no file of settings'}"
    else:
        return Plan(plan.shape, running.overrides)
    raise ClusterError(
        f"the cluster in {folder.path} is running {difference}. To change that, run {folder.command('down')} first."
    )


def settings_of(folder: ClusterFolder, plan: Plan) -> Settings:
    """Those of the first broker. The others' differ only in id, ports and folder."""
    place = folder.places(plan.shape)[0]
    overrides = _overrides(folder, plan, place)
    file = Path(plan.shape.settings_file) if plan.shape.settings_file else None
    return load_settings(file, overrides=overrides, data_dir=str(place.data_dir), port=place.port)[0]


def command_of(folder: ClusterFolder, plan: Plan, place: Place) -> list[str]:
    options = ["--supervised", f"--data-dir={place.data_dir}", f"--port={place.port}"]
    options += filter(None, [plan.shape.settings_file])
    # The supervisor runs the one console.
    overrides = [one for one in _overrides(folder, plan, place) if not one.lstrip().startswith("console.")]
    overrides.append("console.enabled=false")
    if (metrics_port := settings_of(folder, plan).metrics_port) > 0:
        overrides.append(f"metrics.port={metrics_port + place.port - plan.shape.port}")
    return [*OTTLA, "serve", *options, *(f"--override={override}" for override in overrides)]


def defaults_for(brokers: int) -> list[str]:
    return [
        f"default.replication.factor={min(3, brokers)}",
        f"min.insync.replicas={min(2, brokers)}",
        "leader.imbalance.check.interval.seconds=10",
    ]


def _overrides(folder: ClusterFolder, plan: Plan, place: Place) -> list[str]:
    """Of two with the same key, the later wins."""
    given = _given(plan)
    protocol = entry.value if (entry := given.get("security.inter.broker.protocol")) else ""
    return [
        *(default for default in defaults_for(plan.shape.brokers) if default.partition("=")[0] not in given),
        *([f"listeners={protocol}://{HOST}:{place.port}"] if protocol in PROTOCOLS else []),
        *plan.overrides,
        f"broker.id={place.broker_id}",
        f"metadata.store.path={folder.store_path}",
    ]


def _given(plan: Plan) -> dict[str, Entry]:
    in_file = read_properties(Path(plan.shape.settings_file), []) if plan.shape.settings_file else []
    return {entry.key: entry for entry in (*in_file, *(Entry(*pair) for pair in _by_key(plan.overrides).items()))}


def _by_key(overrides: tuple[str, ...]) -> dict[str, str]:
    return {key.strip(): value.strip() for key, _, value in (override.partition("=") for override in overrides)}
