"""Runs the rounds. Contenders take turns at each workload, so a noisy moment on the machine hits them alike."""

import itertools
import os
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bench.cluster import Cluster, Figures
from bench.comparisons import Deployment
from bench.results import Results
from bench.workloads import START, WORKLOADS


class Contender(NamedTuple):
    name: str
    deploy: Deployment
    warm_up_s: float
    skips: Collection[str] = ()  # Workloads.


class Contest:
    def __init__(
        self, contenders: Sequence[Contender], folder: Path, rounds: int, seconds: float, on_disk: bool = False
    ) -> None:
        self._contenders, self._folder, self._rounds, self._seconds = contenders, folder, rounds, seconds
        self._on_disk = on_disk
        self._results: Results = defaultdict(lambda: defaultdict(list))

    def run(self, chosen: Sequence[str]) -> Results:
        if workloads := [name for name in chosen if name != START]:
            with ExitStack() as running:
                clusters = {}
                for contender in self._contenders:
                    if own := [name for name in workloads if name not in contender.skips]:
                        brokers = contender.deploy(self._folder / contender.name)
                        clusters[contender.name] = running.enter_context(Cluster(brokers, with_tls="tls" in own))
                        _warm_up(contender, clusters[contender.name], own)
                self._measure_loads(clusters, workloads)
        if START in chosen:
            self._measure_starts()
        return self._results

    def _measure_loads(self, clusters: Mapping[str, Cluster], workloads: Sequence[str]) -> None:
        for number in range(self._rounds):
            for cluster in clusters.values():
                cluster.loaded_resident_bytes = 0
            for workload in workloads:
                for name in (contender.name for contender in self._turns(number, workload)):
                    if self._on_disk:
                        os.sync()  # The last run's topic is deleted. Nothing else of it is left for this one to write.
                    self._note(number, name, workload, WORKLOADS[workload](clusters[name], self._seconds))
            for name, cluster in clusters.items():
                most_bytes = max(cluster.loaded_resident_bytes, cluster.resident_bytes())
                self._note(number, name, "memory", {"resident MB": most_bytes / 1e6})

    def _measure_starts(self) -> None:
        for number in range(self._rounds):
            for contender in self._turns(number, START):
                with Cluster(contender.deploy(self._folder / f"{contender.name}-start-{number}")) as cluster:
                    figures = {"ms to first write": cluster.start_to_first_write_s * 1e3}
                self._note(number, contender.name, START, figures)

    def _turns(self, round_number: int, workload: str) -> list[Contender]:
        able = [contender for contender in self._contenders if workload not in contender.skips]
        return able[::-1] if round_number % 2 else able

    def _note(self, round_number: int, contender: str, workload: str, figures: Figures) -> None:
        for unit, figure in figures.items():
            self._results[workload, unit][contender].append(figure)
        described = ", ".join(f"{figure:,.0f} {unit}" for unit, figure in figures.items())
        print(f"round {round_number + 1}  {contender:5}  {workload:18}  {described}", file=sys.stderr)


def _warm_up(contender: Contender, cluster: Cluster, workloads: Sequence[str]) -> None:
    """Goes round the workloads, once at the least, so that every path that is measured has been taken."""
    if not contender.warm_up_s:
        return
    pids = ", ".join(str(broker.process.pid) for broker in cluster.brokers)
    print(f"warming {contender.name} (pid {pids}) for {contender.warm_up_s:g} s", file=sys.stderr)
    deadline, run_s = time.monotonic() + contender.warm_up_s, min(1, contender.warm_up_s / len(workloads))
    for count, workload in enumerate(itertools.cycle(workloads)):
        if count >= len(workloads) and time.monotonic() >= deadline:
            return
        WORKLOADS[workload](cluster, run_s)
