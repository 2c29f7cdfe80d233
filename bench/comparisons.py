"""What is compared with what, and the ratio of Ottla's figure to Kafka's that we hold ourselves to."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from tests.support.kafka import KafkaProcess
from tests.support.processes import BrokerProcess, ServerProcess, free_ports

Measure = tuple[str, str]  # A workload and a unit.
Deployment = Callable[[Path], Sequence[ServerProcess]]  # Brokers, not yet started, with their files under a folder.

# Free a deleted topic's space at once. Kafka would also put off its first deletion by 30 s.
PROMPT_DELETION = {"log.segment.delete.delay.ms": 0}
PROMPT_DELETION_IN_KAFKA = {**PROMPT_DELETION, "log.initial.task.delay.ms": 0}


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


COMPARISONS = {
    "single": Comparison(
        "One broker",
        kafka=lambda folder: [KafkaProcess(folder, PROMPT_DELETION_IN_KAFKA)],
        ottla=lambda folder: [BrokerProcess(folder, {**PROMPT_DELETION, "console.enabled": "false"}, *free_ports(1))],
        targets={
            ("write-1", "requests/s"): Target("at least", 1.5),
            ("write-16k", "MB/s"): Target("at least", 1.3),
            ("write-512k", "MB/s"): Target("at least", 1.3),
            ("idempotent-1", "requests/s"): Target("at least", 1.5),
            ("idempotent-16k", "MB/s"): Target("at least", 1.3),
            ("read", "MB/s"): Target("at least", 0.9),
            ("latency", "median µs"): Target("at most", 0.7),
            ("memory", "resident MB"): Target("at most", 0.1),
            ("start", "ms to first write"): Target("at most", 0.1),
        },
    ),
}
