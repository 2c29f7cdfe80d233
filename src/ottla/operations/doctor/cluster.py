"""What is wrong with brokers and partitions."""

from collections.abc import Container, Iterable, Iterator

from ottla.client.admin.descriptions import PartitionDescription
from ottla.operations.doctor.finding import Finding, some
from ottla.operations.health import BrokerHealth, ClusterHealth
from ottla.operations.quantities import counted, format_size
from ottla.operations.throttles import RATES

_NEARLY_FULL_SHARE, _NEARLY_FULL_BYTES = 0.05, 10 << 30  # Both must hold.
_ADVERTISE = (
    "Set its advertised.listeners to an address that clients can reach: in Docker, the host's name and the published "
    "port."
)


def broker_findings(broker: BrokerHealth, bootstrap_servers: str) -> Iterator[Finding]:
    name = f"Broker {broker.broker_id}"
    if broker.state == "unreachable":
        yield Finding(
            "error",
            "unreachable-address",
            f"The cluster answers at {bootstrap_servers}, but sends clients on to {broker.address} for broker "
            f"{broker.broker_id}, and that fails from here: {broker.error}",
            f"{_ADVERTISE} If the address is right, check the firewall, and that the broker has not just stopped.",
        )
    elif broker.state == "foreign":
        problem = f"{name} advertises {broker.address}, and from here another cluster answers at that address."
        yield Finding("error", "wrong-cluster", problem, _ADVERTISE)
    elif broker.state == "down" and broker.replicas:
        yield Finding(
            "warning",
            "broker-down",
            f"{name} is down, and holds {counted(broker.replicas, 'replica')}.",
            f"Start it. If it is gone for good, run `ottla cluster drain {broker.broker_id}`.",
        )
    for folder in broker.folders:
        free, total = folder.usable_bytes, folder.total_bytes
        if not folder.is_online:
            problem = f"{name} cannot use its folder {folder.path}."
            yield Finding("error", "folder-offline", problem, "See its log, mend the disk, and restart it.")
        elif free is not None and total and free < min(total * _NEARLY_FULL_SHARE, _NEARLY_FULL_BYTES):
            yield Finding(
                "warning",
                "disk-nearly-full",
                f"{name} has {format_size(free)} left of {format_size(total)} for {folder.path}.",
                "Add space, or lower the retention of the largest topics, which `ottla topics list` shows.",
            )


def partition_findings(health: ClusterHealth, topics: Container[str] | None) -> Iterator[Finding]:
    """Of those topics, and of the internal ones, on which every group and transaction depends."""

    def relevant(partitions: Iterable[PartitionDescription]) -> list[PartitionDescription]:
        return [one for one in partitions if topics is None or one.topic in topics or one.topic.startswith("__")]

    def named(partitions: list[PartitionDescription]) -> str:
        return f"{counted(len(partitions), 'partition')} ({some(one.topic_partition for one in partitions)})"

    def absent(partitions: list[PartitionDescription]) -> str:
        return some(sorted({broker_id for one in partitions for broker_id in one.replicas if broker_id not in one.isr}))

    if offline := relevant(health.offline):
        holders = {broker_id for one in offline for broker_id in one.replicas}
        down = [one.broker_id for one in health.brokers if one.state == "down" and one.broker_id in holders]
        yield Finding(
            "error",
            "offline-partitions",
            f"Nobody leads {named(offline)}, so nothing can be read or written there.",
            f"{f'Start broker {some(down)}.' if down else 'See the logs of their brokers.'} As a last resort, "
            "`ottla cluster elect --unclean` lets a replica lead that may lack records.",
        )
    if weak := relevant(health.under_min_isr):
        yield Finding(
            "error",
            "under-min-isr",
            f"Fewer replicas than min.insync.replicas are in sync for {named(weak)}. Writes with acks=all are "
            "refused, and others stay out of consumers' sight.",
            f"Start broker {absent(weak)}, or see its log. Lowering min.insync.replicas lets writes go on, at a risk.",
        )
    refusing = set(weak)
    if lacking := [one for one in relevant(health.under_replicated) if one not in refusing]:
        yield Finding(
            "warning",
            "under-replicated",
            f"A replica is out of sync for {named(lacking)}.",
            f"Start broker {absent(lacking)}. If it runs, give it time to catch up, or see its log.",
        )


def throttle_finding(broker_id: int) -> Finding:
    removals = " ".join(f"--delete {name}" for name in RATES)
    return Finding(
        "warning",
        "throttle-left",
        f"Broker {broker_id} throttles replication, though nothing is being moved. A replica that falls behind may "
        "never catch up.",
        f"Run `ottla configs alter --broker {broker_id} {removals}`.",
    )
