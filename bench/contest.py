"""Runs the rounds. Contenders take turns at each workload, so a noisy moment on the machine hits them alike."""

import itertools
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bench.cluster import Cluster, Figures
from bench.comparisons import Deployment, Measure
from bench.workloads import WORKLOADS

START = "start"  # Chosen like a workload, but it needs brokers of its own.

Results = dict[Measure, dict[str, list[float]]]  # Each round's figure, by contender.


class Contender(NamedTuple):
    name: str
    deploy: Deployment
    warm_up_s: float


class Contest:
    def __init__(self, contenders: Sequence[Contender], folder: Path, rounds: int, seconds: float) -> None:
        self._contenders, self._folder, self._rounds, self._seconds = contenders, folder, rounds, seconds
        self._results: Results = defaultdict(lambda: defaultdict(list))

    def run(self, chosen: Sequence[str]) -> Results:
        if workloads := [name for name in chosen if name != START]:
            with ExitStack() as running:
                clusters = {}
                for contender in self._contenders:
                    brokers = contender.deploy(self._folder / contender.name)
                    cluster = running.enter_context(Cluster(brokers, with_tls="tls" in workloads))
                    _warm_up(contender, cluster, workloads)
                    clusters[contender.name] = cluster
                self._measure_loads(clusters, workloads)
        if START in chosen:
            self._measure_starts()
        return self._results

    def _measure_loads(self, clusters: Mapping[str, Cluster], workloads: Sequence[str]) -> None:
        for number in range(self._rounds):
            for workload, name in itertools.product(workloads, self._turns(number)):
                self._note(number, name, workload, WORKLOADS[workload](clusters[name], self._seconds))
            for name, cluster in clusters.items():
                self._note(number, name, "memory", {"resident MB": cluster.resident_bytes() / 1e6})

    def _measure_starts(self) -> None:
        for number, contender in itertools.product(range(self._rounds), self._contenders):
            with Cluster(contender.deploy(self._folder / f"{contender.name}-start-{number}")) as cluster:
                self._note(number, contender.name, START, {"ms to first write": cluster.start_to_first_write_s * 1e3})

    def _turns(self, round_number: int) -> list[str]:
        names = [contender.name for contender in self._contenders]
        return names[::-1] if round_number % 2 else names

    def _note(self, round_number: int, contender: str, workload: str, figures: Figures) -> None:
        for unit, figure in figures.items():
            self._results[workload, unit][contender].append(figure)
        described = ", ".join(f"{figure:,.0f} {unit}" for unit, figure in figures.items())
        print(f"round {round_number + 1}  {contender:5}  {workload:14}  {described}", file=sys.stderr)


def _warm_up(contender: Contender, cluster: Cluster, workloads: Sequence[str]) -> None:
    pids = ", ".join(str(broker.process.pid) for broker in cluster.brokers)
    print(f"warming {contender.name} (pid {pids}) for {contender.warm_up_s:g} s", file=sys.stderr)
    deadline = time.monotonic() + contender.warm_up_s
    for workload in itertools.cycle(workloads):
        if time.monotonic() >= deadline:
            return
        WORKLOADS[workload](cluster, 1)
