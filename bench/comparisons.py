"""What is compared with what, and the ratio of Ottla's figure to Kafka's that we hold ourselves to."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from tests.support.cluster import ProcessCluster
from tests.support.kafka import KafkaProcess
from tests.support.processes import HOST, BrokerProcess, ServerProcess, free_ports

Measure = tuple[str, str]  # A workload and a unit.
Deployment = Callable[[Path], Sequence[ServerProcess]]  # Brokers, not yet started, with their files under a folder.

# Free a deleted topic's space at once. Kafka would also put off its first deletion by 30 s.
PROMPT_DELETION = {"log.segment.delete.delay.ms": 0}
# Kafka would also hold a transaction's first write for 20 ms if the transaction before it is still ending.
PROMPT_KAFKA = {**PROMPT_DELETION, "log.initial.task.delay.ms": 0, "add.partitions.to.txn.retry.backoff.max.ms": 0}
REPLICATED = {"min.insync.replicas": 2}


class Target(NamedTuple):
    bound: Literal["at least", "at most"]
    ratio: float

    def is_met_by(self, ratio: float) -> bool:
        return ratio >= self.ratio if self.bound == "at least" else ratio <= self.ratio


class Comparison(NamedTuple):
    title: str
    kafka: Deployment
    ottla: Deployment
    targets: Mapping[Measure, Target]
    workloads: Sequence[str] = ()  # Those that run when none is named; empty for all.


def _three_kafkas(folder: Path) -> list[KafkaProcess]:
    """Each is also a voter of the quorum, as each of Ottla's is ready to be the controller."""
    nodes = [KafkaProcess(folder / str(n), {**PROMPT_KAFKA, **REPLICATED, "node.id": n}) for n in (1, 2, 3)]
    voters = ",".join(f"{n}@{HOST}:{node.controller_port}" for n, node in enumerate(nodes, 1))
    for node in nodes:
        node.settings["controller.quorum.voters"] = voters
    return nodes


def _three_ottlas(folder: Path) -> list[BrokerProcess]:
    return list(ProcessCluster(folder, {**PROMPT_DELETION, **REPLICATED}).brokers.values())


COMPARISONS = {
    "single": Comparison(
        "One broker",
        kafka=lambda folder: [KafkaProcess(folder, PROMPT_KAFKA)],
        ottla=lambda folder: [BrokerProcess(folder, {**PROMPT_DELETION, "console.enabled": "false"}, *free_ports(1))],
        targets={
            ("write-1", "requests/s"): Target("at least", 2.5),
            ("write-16k", "MB/s"): Target("at least", 1.6),
            ("write-512k", "MB/s"): Target("at least", 1.5),
            ("idempotent-1", "requests/s"): Target("at least", 2.5),
            ("idempotent-16k", "MB/s"): Target("at least", 1.6),
            ("read", "MB/s"): Target("at least", 1.0),
            ("read", "CPU ms/GB"): Target("at most", 1.0),
            ("latency", "median µs"): Target("at most", 0.6),
            ("latency", "p99 µs"): Target("at most", 0.8),
            ("latency-paced", "median µs"): Target("at most", 0.6),
            ("latency-paced", "p99 µs"): Target("at most", 0.8),
            ("partitions-100", "requests/s"): Target("at least", 1.2),
            ("lz4", "MB/s"): Target("at least", 1.2),
            ("zstd", "MB/s"): Target("at least", 1.2),
            ("tls", "MB/s"): Target("at least", 1.2),
            ("fsync", "requests/s"): Target("at least", 1.2),
            ("commits", "commits/s"): Target("at least", 1.2),
            ("connections-200", "requests/s"): Target("at least", 1.2),
            ("transactions", "transactions/s"): Target("at least", 1.5),
            ("transactions-older", "transactions/s"): Target("at least", 1.5),
            ("memory", "resident MB"): Target("at most", 0.1),
            ("start", "ms to first write"): Target("at most", 0.07),
        },
    ),
    "cluster": Comparison(
        "Three brokers, three replicas, acks=all, min.insync.replicas=2",
        kafka=_three_kafkas,
        ottla=_three_ottlas,
        targets={
            ("write-1", "requests/s"): Target("at least", 2.0),
            ("write-16k", "MB/s"): Target("at least", 2.0),
            ("write-512k", "MB/s"): Target("at least", 2.0),
            ("latency", "median µs"): Target("at most", 0.8),
        },
        workloads=("write-1", "write-16k", "write-512k", "latency"),
    ),
}
