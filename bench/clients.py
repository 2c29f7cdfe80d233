"""Runs Python clients against one broker, each run in a process of its own, and compares their rates."""

import multiprocessing
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from bench.report import markdown
from tests.support.processes import BrokerProcess

RECORD_BYTES = 100
# The least that Ottla's rate must be, as a multiple of each peer's.
TARGETS = {"confluent-kafka": 1.0, "aiokafka": 3.0, "kafka-python": 3.0}


class Job(NamedTuple):
    bootstrap: str
    topic: str
    records: int
    batch_bytes: int = 0


class Client(NamedTuple):
    name: str  # One that is not in TARGETS is ours.
    run: Callable[[Job], float]  # A function of a module, which returns the seconds that the job took.
    records: int  # For one run. A slow client gets fewer.


Rates = Mapping[str, Sequence[float]]  # Records a second in each round, by client.
# Sets up one run, and on the way out checks what it did.
Stage = Callable[[Client], AbstractContextManager[Job]]


@contextmanager
def broker(folder: Path) -> Iterator[str]:
    """Its address."""
    with BrokerProcess(folder) as process:
        yield f"127.0.0.1:{process.port}"


def race(clients: Sequence[Client], rounds: int, stage: Stage) -> Rates:
    """The clients take turns, in an order that alternates, so a noisy moment hits them alike."""
    rates: dict[str, list[float]] = {client.name: [] for client in clients}
    for number in range(rounds):
        for client in clients[::-1] if number % 2 else clients:
            with stage(client) as job, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rate = job.records / process.submit(client.run, job).result()
            rates[client.name].append(rate)
            print(f"round {number + 1}  {client.name:20}  {rate:,.0f} records/s", file=sys.stderr)
    return rates


def table(rates: Rates) -> str:
    """Each client's median and range, and for each peer the ratio of each of ours to it."""
    medians = {name: statistics.median(figures) for name, figures in rates.items()}
    ours = [name for name in rates if name not in TARGETS]
    rows = [["client", "records/s", *(f"{name} is" for name in ours), "target", "met"]]
    for name, figures in rates.items():
        row = [name, f"{medians[name]:,.0f} ({min(figures):,.0f} to {max(figures):,.0f})"]
        if name in ours:
            rows.append(row + [""] * (len(ours) + 2))
            continue
        ratios = [medians[own] / medians[name] for own in ours]
        is_met = min(ratios) >= TARGETS[name]
        rows.append([*row, *(f"{r:.3g}x" for r in ratios), f"at least {TARGETS[name]:g}x", "yes" if is_met else "NO"])
    return markdown(rows)
