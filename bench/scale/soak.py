"""Keeps a broker under a mixed load for half an hour, and checks that its memory, descriptors and threads level off."""

import statistics
import sys
import time
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from bench.report import markdown
from bench.scale.churn import TIMEOUT_MS, Churn
from tests.support.processes import HOST, BrokerProcess, consecutive_ports

SECONDS = 1800
ROUNDS_PER_S = 5
MOMENTS = {"a tenth": 0.1, "half": 0.5, "the end": 1.0}
# By how much each may rise in the second half. Over 4,500 rounds, a megabyte is 220 bytes a round.
ALLOWANCES = {"memory, MB": 1.0, "descriptors": 5, "threads": 2}
_WINDOW = 0.05  # A figure is the median over this share of the run, since much is freed in sweeps.
_SAMPLES = 900

# What expires by time must do so many times within the run.
SHORTENED = {
    "offsets.retention.minutes": 1,
    "offsets.retention.check.interval.ms": 10_000,
    "group.consumer.session.timeout.ms": TIMEOUT_MS,
    "group.consumer.min.session.timeout.ms": TIMEOUT_MS,
    "transactional.id.expiration.ms": 30_000,
    "transaction.remove.expired.transaction.cleanup.interval.ms": 10_000,
    "producer.id.expiration.ms": 30_000,
    "log.roll.ms": 30_000,
    "log.retention.ms": 60_000,
    "log.retention.check.interval.ms": 10_000,
    "log.cleaner.delete.retention.ms": 30_000,
}


class Sample(NamedTuple):
    share: float  # Of the run, that has passed.
    use: Mapping[str, float]
    done: Mapping[str, int]


def report(folder: Path, rounds: int) -> str:
    """One run is enough."""
    return soak(folder, SECONDS)


def soak(folder: Path, seconds: float) -> str:
    metrics_port = consecutive_ports(1)
    with BrokerProcess(folder, {**SHORTENED, "metrics.port": metrics_port}) as broker, Churn(broker.port) as churn:
        process = psutil.Process(broker.process.pid)
        samples = _run(churn, process, metrics_port, seconds)
        cpu_percent = 100 * sum(process.cpu_times()[:2]) / seconds
    complaints = [line for line in broker.log.splitlines() if "ERROR" in line or "Traceback" in line]
    settings = ", ".join(f"{key}={value}" for key, value in SHORTENED.items())
    return (
        f"Soak: {seconds / 60:.3g} minutes of topics, groups, producers and connections that come and go, with metrics "
        f"scraped. The broker used {cpu_percent:.0f}% of a core, and logged {len(complaints)} errors. "
        f"Shortened: {settings}.\n\n{table(samples)}" + "".join(f"\n{line}" for line in complaints[:5])
    )


def _run(churn: Churn, process: psutil.Process, metrics_port: int, seconds: float) -> list[Sample]:
    samples: list[Sample] = []
    began_s = due_s = time.monotonic()
    while not samples or samples[-1].share < 1:
        churn.take_round()
        due_s = max(due_s + 1 / ROUNDS_PER_S, time.monotonic())
        time.sleep(max(due_s - time.monotonic(), 0))
        share = (time.monotonic() - began_s) / seconds
        if share >= min(len(samples) / _SAMPLES, 1):
            figures = process.memory_info().rss / 1e6, process.num_fds(), process.num_threads()
            samples.append(Sample(share, dict(zip(ALLOWANCES, figures, strict=True)), dict(churn.done)))
            with urllib.request.urlopen(f"http://{HOST}:{metrics_port}/metrics", timeout=60) as page:
                page.read()
            if len(samples) % (_SAMPLES // 30) == 0:
                print(f"soak: {share:.0%}: {samples[-1].use}", file=sys.stderr)
    return samples


def table(samples: Sequence[Sample]) -> str:
    windows = [_window(samples, share) for share in MOMENTS.values()]
    rows = [["at", *MOMENTS, "target for the second half", "met"]]
    for name, allowance in ALLOWANCES.items():
        *_, half, end = figures = [statistics.median(sample.use[name] for sample in window) for window in windows]
        verdict = [f"rises by at most {allowance:g}", "yes" if end - half <= allowance else "NO"]
        rows.append([name, *(f"{round(figure, 1):g}" for figure in figures), *verdict])
    for name in sorted(samples[-1].done):
        rows.append([f"{name} so far", *(f"{window[-1].done.get(name, 0):,}" for window in windows), "", ""])
    return markdown(rows)


def _window(samples: Sequence[Sample], share: float) -> list[Sample]:
    last = next(index for index, sample in enumerate(samples) if sample.share >= share)
    return [sample for sample in samples[: last + 1] if sample.share >= samples[last].share - _WINDOW]
