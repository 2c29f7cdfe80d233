"""The command line of `make chaos`."""

import random
import shutil
import signal
import tempfile
from pathlib import Path

import click

from tests.chaos.run import WORKLOADS, Plan, run_chaos
from tests.support import kafka


@click.command(context_settings={"show_default": True})
@click.option("--minutes", default=10.0, type=click.FloatRange(min=0), help="With 0, each kind of fault comes once.")
@click.option("--store", default="zookeeper", type=click.Choice(["zookeeper", "sqlite"]))
@click.option("--seed", type=int, help="Decides the faults and their order, not the machine's timing.")
@click.option("--session-timeout-ms", default=6000, type=click.IntRange(min=500))
@click.option("--workload", "workloads", multiple=True, type=click.Choice(list(WORKLOADS)), help="By default, all.")
def main(minutes: float, store: str, seed: int | None, session_timeout_ms: int, workloads: tuple[str, ...]) -> None:
    """Faults three brokers under load, and checks that they lose, duplicate, reorder and withdraw nothing."""
    if store == "zookeeper" and (reason := kafka.missing_tool()):
        raise click.ClickException(f"cannot run ZooKeeper: {reason}. Install it, or pass --store sqlite.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Leave no process running.
    seed = random.randrange(10**6) if seed is None else seed
    folder = Path(tempfile.mkdtemp(prefix="ottla-chaos-"))
    print(f"seed {seed}, store {store}, {minutes:g} minutes. Logs and data are in {folder}, and stay if the run fails.")
    outcome = run_chaos(folder, Plan(store, seed, minutes * 60, session_timeout_ms, workloads))
    print()
    for name, count in [*sorted(outcome.faults.items()), *outcome.counts.items()]:
        print(f"{count:10,}  {name}")
    for anomaly in outcome.anomalies[:50]:
        print(f"{anomaly.kind} in {anomaly.place}: {anomaly.examples}")
    if outcome.anomalies:
        raise click.ClickException(f"{len(outcome.anomalies)} anomalies with seed {seed}. See {folder}.")
    shutil.rmtree(folder)
    print("\nNothing was lost, duplicated, reordered or withdrawn. No send failed. The replicas are in sync and equal.")


if __name__ == "__main__":
    main()
