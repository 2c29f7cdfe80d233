"""The settings of a test cluster's brokers: defaults that suit a test, under whatever the test gives."""

from collections.abc import Mapping

from ottla.broker.settings import Settings, SettingsError, parse_settings
from ottla.testing.errors import ClusterError

HOST = "127.0.0.1"

_DEFAULTS = {
    "auto.leader.rebalance.enable": False,  # A leader stays where the test put it.
    "broker.session.timeout.ms": 120_000,  # A dead broker shows at once, so silence only means a busy machine.
    "group.consumer.heartbeat.interval.ms": 100,  # Under that protocol, each step of a rebalance takes a heartbeat.
    "group.consumer.min.heartbeat.interval.ms": 1,
    "group.consumer.min.session.timeout.ms": 100,
    "group.min.session.timeout.ms": 100,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
}
_CHOSEN_BY_THE_CLUSTER = (
    "advertised.listeners",
    "broker.id",
    "listeners",
    "log.dir",
    "log.dirs",
    "metadata.store.path",
    "node.id",
    "zookeeper.connect",
)


def as_properties(values: Mapping[str, object]) -> dict[str, str]:
    """Python's values as a file would have them. A key may have underscores for its dots."""
    return {key if "." in key else key.replace("_", "."): _as_text(value) for key, value in values.items()}


def _as_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def shared_properties(broker_count: int, given: Mapping[str, object]) -> dict[str, str]:
    """What all the brokers have in common. Any one broker may be lost, and writes go on."""
    properties = as_properties(given)
    if taken := [key for key in _CHOSEN_BY_THE_CLUSTER if key in properties]:
        raise ClusterError(f"a test cluster chooses its own {taken[0]}. Leave that setting out.")
    min_isr = 2 if broker_count >= 3 else 1
    replication = {
        "default.replication.factor": min(broker_count, 3),
        "min.insync.replicas": min_isr,
        "transaction.state.log.min.isr": min_isr,
    }
    return as_properties(_DEFAULTS | replication) | properties


def broker_settings(shared: Mapping[str, str], broker_id: int, folder: str, port: int, protocol: str) -> Settings:
    """A server only warns of a misspelt key. Nobody reads the log of a test that passes, so here it is an error."""
    own = {"broker.id": str(broker_id), "log.dirs": folder, "listeners": f"{protocol}://{HOST}:{port}"}
    try:
        settings, warnings = parse_settings({**shared, **own})
    except SettingsError as error:
        raise ClusterError(str(error)) from None
    if unknown := [warning for warning in warnings if "unknown setting" in warning]:
        raise ClusterError(" ".join(unknown).replace(" is ignored.", "."))
    return settings
