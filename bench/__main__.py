"""The benchmark's command line. Progress goes to standard error and the results to standard output."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from bench.comparisons import COMPARISONS
from bench.contest import START, Contender, Contest
from bench.report import KAFKA, OTTLA, table
from bench.studies import STUDIES
from bench.throughput import MAX_TOPIC_BYTES
from bench.workloads import WORKLOADS
from tests.support import kafka

TMPFS = Path("/dev/shm")
OTTLA_WARM_UP_S = 10  # It has no compiler to wait for.


def default_folder() -> Path:
    """On tmpfs, if there is one with room, so that the brokers are measured and not the disk."""
    roomy = TMPFS.is_dir() and shutil.disk_usage(TMPFS).free > 4 * MAX_TOPIC_BYTES  # Three replicas, and room to spare.
    return TMPFS if roomy else Path(tempfile.gettempdir())


@click.command(context_settings={"show_default": True})
@click.argument("workloads", nargs=-1, type=click.Choice([*WORKLOADS, START]))
@click.option("--rounds", default=5, type=click.IntRange(min=1), help="Runs of each workload; the median counts.")
@click.option("--seconds", default=3.0, type=click.FloatRange(min=0.01), help="The length of one run.")
@click.option(
    "--warm-up", default=90.0, help=f"Seconds of load before measuring; for Ottla, at most {OTTLA_WARM_UP_S}."
)
@click.option("--ottla-only", is_flag=True, help="Leave out what needs Java: Kafka, and failover on ZooKeeper.")
@click.option("--comparison", "only", type=click.Choice([*COMPARISONS, *STUDIES]), help="Run only this one.")
@click.option(
    "--folder",
    default=default_folder,
    type=click.Path(exists=True, path_type=Path),
    help="Where the logs go. For `fsync`, name one on a disk.",
)
def main(
    workloads: tuple[str, ...],
    rounds: int,
    seconds: float,
    warm_up: float,
    ottla_only: bool,
    only: str | None,
    folder: Path,
) -> None:
    """Measures Ottla beside Apache Kafka, on the workloads named or on all, and then what has no peer there."""
    if not ottla_only and only in (None, *COMPARISONS, "failover") and (reason := kafka.missing_tool()):
        raise click.ClickException(f"cannot run Apache Kafka or ZooKeeper: {reason}. Install it, or pass --ottla-only.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Leave no broker running and no log in memory.
    with_kafka = not ottla_only and only not in STUDIES
    version = subprocess.check_output([sys.executable, "-m", "ottla", "--version"], text=True).strip()
    print(f"{version} on Python {platform.python_version()}" + (f"; Kafka {kafka.VERSION}" if with_kafka else ""))
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, logs in {folder}")

    for comparison in [each for name, each in COMPARISONS.items() if only in (None, name)]:
        chosen = workloads or comparison.workloads or [*WORKLOADS, START]
        contenders = [] if ottla_only else [Contender(KAFKA, comparison.kafka, warm_up)]
        contenders.append(Contender(OTTLA, comparison.ottla, min(warm_up, OTTLA_WARM_UP_S)))
        with tempfile.TemporaryDirectory(prefix="ottla-bench-", dir=folder.resolve()) as scratch:
            results = Contest(contenders, Path(scratch), rounds, seconds).run(chosen)
        print(f"\n{comparison.title}: the median (and range) of {rounds} rounds of {seconds:g} s\n")
        print(table(results, comparison.targets))

    for name, study in STUDIES.items():
        if only == name or not (only or workloads):
            print(f"\n{study.run(folder, rounds, has_java=not ottla_only)}")


if __name__ == "__main__":
    main()
