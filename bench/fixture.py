"""Measures the time from asking for a test cluster until it has acknowledged a write with acks=all."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

TARGETS_MS = {1: 100, 3: 300}
_CLUSTERS_PER_PROCESS = 6


def report(folder: Path, rounds: int) -> str:
    from bench.report import markdown  # Here, as the measured process must begin with no part of Ottla loaded.

    rows = [["brokers", "cluster", "median ms", "worst ms", "target", "met"]]
    for brokers, target_ms in TARGETS_MS.items():
        runs = [_in_new_process(folder, brokers) for _ in range(rounds)]
        kinds = {
            "any later one in a process": ([ms for _, _, *later in runs for ms in later], True),
            "the first, without imports": ([first for _, first, *_ in runs], True),
            "the first, with imports": ([imports + first for imports, first, *_ in runs], False),
        }
        for kind, (times_ms, has_target) in kinds.items():
            median = statistics.median(times_ms)
            verdict = (
                [f"median at most {target_ms}", "yes" if median <= target_ms else "NO"] if has_target else ["", ""]
            )
            rows.append([str(brokers), kind, f"{median:,.0f}", f"{max(times_ms):,.0f}", *verdict])
    return (
        f"Test cluster: from Cluster() through a new topic to an acknowledged write, in {rounds} processes. "
        f"The targets leave out the imports, which a process pays once.\n\n{markdown(rows)}"
    )


def _in_new_process(folder: Path, brokers: int) -> list[float]:
    command, environment = [sys.executable, "-m", "bench.fixture", str(brokers)], os.environ | {"TMPDIR": str(folder)}
    times_ms: list[float] = json.loads(subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[1]))
    return times_ms


def _measure(brokers: int) -> list[float]:
    """The time that importing takes, and then each cluster's."""
    started = time.perf_counter()
    from ottla.testing import Cluster

    times_ms = [(time.perf_counter() - started) * 1e3]
    from bench.frames import Writer
    from bench.link import Link

    for _ in range(_CLUSTERS_PER_PROCESS):
        started = time.perf_counter()
        with Cluster(brokers) as cluster:
            cluster.create_topic("first")
            with Link(int(cluster.address(cluster.leader("first")).rpartition(":")[2])) as link:
                writer = Writer(link, "first", batch_records=1)
                writer.send()
                writer.receive()
            times_ms.append((time.perf_counter() - started) * 1e3)
    return times_ms


if __name__ == "__main__":
    print(json.dumps(_measure(int(sys.argv[1]))))
