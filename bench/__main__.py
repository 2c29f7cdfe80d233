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
import psutil

from bench import chart, results
from bench.comparisons import COMPARISONS, Comparison
from bench.contest import Contender, Contest
from bench.report import kfake_table, table
from bench.results import KAFKA, KFAKE, OTTLA
from bench.studies import STUDIES
from bench.throughput import MAX_TOPIC_BYTES
from bench.workloads import BEYOND_KFAKE, NEED_JAVA, START, WORKLOADS
from tests.support import kafka

TMPFS = Path("/dev/shm")
README_CHART = Path(__file__).parents[1] / "docs/images/speed.svg"
BRIEF_WARM_UP_S = 10  # For a broker that has no compiler to wait for.
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)


def default_folder() -> Path:
    """On tmpfs, if there is one with room, so that the brokers are measured and not the disk."""
    roomy = TMPFS.is_dir() and shutil.disk_usage(TMPFS).free > 4 * MAX_TOPIC_BYTES  # Three replicas, and room to spare.
    return TMPFS if roomy else Path(tempfile.gettempdir())


@click.command(context_settings={"show_default": True})
@click.argument("workloads", nargs=-1, type=click.Choice([*WORKLOADS, START]))
@click.option("--rounds", default=5, type=click.IntRange(min=1), help="Runs of each workload; the median counts.")
@click.option("--seconds", default=1.5, type=click.FloatRange(min=0.01), help="The length of one run.")
@click.option(
    "--warm-up",
    type=click.FloatRange(min=0),
    show_default=", ".join(f"{name} {comparison.warm_up_s}" for name, comparison in COMPARISONS.items()),
    help=f"Seconds of load before measuring; for Ottla and kfake, at most {BRIEF_WARM_UP_S}.",
)
@click.option("--ottla-only", is_flag=True, help="Leave out what needs Java or Go: Kafka, its tools, ZooKeeper, kfake.")
@click.option("--kfake/--no-kfake", default=None, help="Run kfake, or leave it out, whatever --ottla-only says.")
@click.option(
    "--comparison", "only", multiple=True, type=click.Choice([*COMPARISONS, *STUDIES]), help="Run only these."
)
@click.option("--folder", default=default_folder, type=_FOLDER, help="Where the logs go.")
@click.option("--disk-folder", default="/var/tmp", type=_FOLDER, help="Where they go in the comparison on disk.")
@click.option("--figures", "figures_path", type=_FILE, help="Keep every round's figures here, with the rows it has.")
@click.option("--chart", "chart_path", type=_FILE, help="Draw those figures here. A whole run draws the README's.")
def main(
    workloads: tuple[str, ...],
    rounds: int,
    seconds: float,
    warm_up: float | None,
    ottla_only: bool,
    kfake: bool | None,
    only: tuple[str, ...],
    folder: Path,
    disk_folder: Path,
    figures_path: Path | None,
    chart_path: Path | None,
) -> None:
    """Measures Ottla beside Apache Kafka, on the workloads named or on all, and then what has no peer there."""
    plan = _plan(workloads, only, has_java=not ottla_only)
    with_kfake = (not ottla_only if kfake is None else kfake) and any(COMPARISONS[name].kfake for name in plan)
    if not ottla_only and (plan or "failover" in only) and (reason := kafka.missing_tool()):
        raise click.ClickException(f"cannot run Apache Kafka or ZooKeeper: {reason}. Install it, or pass --ottla-only.")
    if with_kfake and not shutil.which("go"):
        raise click.ClickException("cannot build kfake: go is not installed. Install it, or pass --no-kfake.")
    if not (chart_path or ottla_only or workloads) and plan.keys() == COMPARISONS.keys():
        chart_path = README_CHART
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Leave no broker running and no log in memory.
    version = subprocess.check_output([sys.executable, "-m", "ottla", "--version"], text=True).strip()
    peer = f"; Kafka {kafka.VERSION}" if plan and not ottla_only else ""
    print(f"{version} on Python {platform.python_version()}{peer}")
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores")

    kept = results.load(figures_path) if figures_path and figures_path.exists() else {}
    for name, chosen in plan.items():
        comparison = COMPARISONS[name]
        contenders = _contenders(comparison, warm_up, with_kafka=not ottla_only, with_kfake=with_kfake)
        parent = (disk_folder if comparison.on_disk else folder).resolve()
        with tempfile.TemporaryDirectory(prefix="ottla-bench-", dir=parent) as scratch:
            measured = Contest(contenders, Path(scratch), rounds, seconds, comparison.on_disk).run(chosen)
        print(f"\n## {comparison.title}\n")
        print(f"The median (and range) of {rounds} rounds of {seconds:g} s, with the logs on {_file_system(parent)}.\n")
        print(table(measured, comparison.targets), flush=True)
        if against_kfake := kfake_table(measured):
            print(f"\n## Against kfake\n\n{against_kfake}", flush=True)
        if workloads and ("memory", "resident MB") in kept.get(name, {}):
            measured.pop(("memory", "resident MB"), None)  # That of a few workloads must not stand for that of all.
        kept.setdefault(name, {}).update(measured)
        if figures_path:
            results.save(figures_path, kept)
    if chart_path:
        chart_path.write_text(chart.draw(kept), encoding="utf-8")

    for name, study in STUDIES.items():
        if name in only or not (only or workloads):
            print(f"\n{study.run(folder, rounds, has_java=not ottla_only)}")


def _plan(workloads: tuple[str, ...], only: tuple[str, ...], has_java: bool) -> dict[str, list[str]]:
    """The workloads of each comparison that runs. One that is asked for runs any that is named."""
    plan = {}
    for name, comparison in COMPARISONS.items():
        if not workloads:
            chosen = [workload for workload in comparison.workloads if has_java or workload not in NEED_JAVA]
        else:
            chosen = [workload for workload in workloads if only or workload in comparison.workloads]
        if chosen and (name in only or not only):
            plan[name] = chosen
    return plan


def _contenders(comparison: Comparison, warm_up_s: float | None, with_kafka: bool, with_kfake: bool) -> list[Contender]:
    warm_up_s = comparison.warm_up_s if warm_up_s is None else warm_up_s
    contenders = [Contender(KAFKA, comparison.kafka, warm_up_s)] if with_kafka else []
    contenders.append(Contender(OTTLA, comparison.ottla, min(warm_up_s, BRIEF_WARM_UP_S)))
    if with_kfake and comparison.kfake:
        contenders.append(Contender(KFAKE, comparison.kfake, min(warm_up_s, BRIEF_WARM_UP_S), BEYOND_KFAKE))
    return contenders


def _file_system(folder: Path) -> str:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype


if __name__ == "__main__":
    main()
