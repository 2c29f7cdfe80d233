"""What is compared with what, and the ratio of Ottla's figure to Kafka's that we hold ourselves to."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.kfake import KfakeProcess
from bench.results import Measure, Target
from bench.workloads import START, WORKLOADS
from tests.support.cluster import ProcessCluster
from tests.support.kafka import KafkaProcess
from tests.support.processes import HOST, BrokerProcess, ServerProcess

Deployment = Callable[[Path], Sequence[ServerProcess]]  # Brokers, not yet started, with their files under a folder.

# Free a deleted topic's space soon. With 0, Kafka would look for one every millisecond, at a cost to its figures.
PROMPT_DELETION = {"log.segment.delete.delay.ms": 100}
# Kafka would also put off its first deletion by 30 s, and hold a transaction's first write for 20 ms if the
# transaction before it is still ending.
PROMPT_KAFKA = {**PROMPT_DELETION, "log.initial.task.delay.ms": 0, "add.partitions.to.txn.retry.backoff.max.ms": 0}
REPLICATED = {"min.insync.replicas": 2}


class Comparison(NamedTuple):
    title: str
    kafka: Deployment
    ottla: Deployment
    workloads: Sequence[str]  # Those that run when none is named.
    targets: Mapping[Measure, Target]
    warm_up_s: int  # Kafka's. The more paths the workloads take, the more it has to compile.
    kfake: Deployment | None = None
    on_disk: bool = False


def _one_kafka(folder: Path) -> list[KafkaProcess]:
    return [KafkaProcess(folder, PROMPT_KAFKA)]


def _one_ottla(folder: Path) -> list[BrokerProcess]:
    return [BrokerProcess(folder, {**PROMPT_DELETION, "console.enabled": "false"})]


def _three_kafkas(folder: Path) -> list[KafkaProcess]:
    """Each is also a voter of the quorum, as each of Ottla's is ready to be the controller."""
    nodes = [KafkaProcess(folder / str(n), {**PROMPT_KAFKA, **REPLICATED, "node.id": n}) for n in (1, 2, 3)]
    voters = ",".join(f"{n}@{HOST}:{node.controller_port}" for n, node in enumerate(nodes, 1))
    for node in nodes:
        node.settings["controller.quorum.voters"] = voters
    return nodes


def _three_ottlas(folder: Path) -> list[BrokerProcess]:
    return list(ProcessCluster(folder, {**PROMPT_DELETION, **REPLICATED}).brokers.values())


_ONE_BROKER_TARGETS = {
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
}
_WRITES = ("write-1", "write-16k", "write-512k")

COMPARISONS = {
    "single": Comparison(
        "One broker",
        _one_kafka,
        _one_ottla,
        workloads=[*(name for name in WORKLOADS if name != "fsync"), START],
        targets={measure: target for measure, target in _ONE_BROKER_TARGETS.items() if measure[0] != "fsync"},
        warm_up_s=200,
        kfake=lambda folder: [KfakeProcess(folder)],
    ),
    "disk": Comparison(
        "One broker, on disk",
        _one_kafka,
        _one_ottla,
        workloads=[*_WRITES, "fsync"],
        targets={
            measure: target for measure, target in _ONE_BROKER_TARGETS.items() if measure[0] in (*_WRITES, "fsync")
        },
        warm_up_s=70,
        on_disk=True,
    ),
    "cluster": Comparison(
        "Three brokers, three replicas, acks=all",
        _three_kafkas,
        _three_ottlas,
        workloads=[*_WRITES, "latency"],
        targets={
            ("write-1", "requests/s"): Target("at least", 2.0),
            ("write-16k", "MB/s"): Target("at least", 2.0),
            ("write-512k", "MB/s"): Target("at least", 2.0),
            ("latency", "median µs"): Target("at most", 0.8),
        },
        warm_up_s=150,
    ),
}
