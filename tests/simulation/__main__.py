"""The command line of `make simulate`."""

import functools
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import click

from tests.simulation.parts import Break, find
from tests.simulation.run import simulate

_REPORTS_IN_FULL = 3


@click.command(context_settings={"show_default": True})
@click.option("--seeds", default=200, type=click.IntRange(min=1), help="How many to run.")
@click.option("--from", "first", default=0, type=click.IntRange(min=0), help="The first of them.")
@click.option("--seed", type=click.IntRange(min=0), help="Run this one alone.")
@click.option("--jobs", default=1, type=click.IntRange(min=1), help="Processes to run them in.")
@click.option("--trace", is_flag=True, help="Print the whole trace of each seed.")
@click.option("--break", "broken", type=click.Choice(list(find(Break))), help="Put this bug into the broker first.")
def main(seeds: int, first: int, seed: int | None, jobs: int, trace: bool, broken: str | None) -> None:
    """Runs real brokers and clients in virtual time, under the faults that each seed draws, and checks the promises."""
    numbers = range(first, first + seeds) if seed is None else [seed]
    run, began_s = functools.partial(simulate, broken=broken), time.monotonic()
    counts, failed = Counter(), []
    with ProcessPoolExecutor(jobs) as pool:
        for done, outcome in enumerate(pool.map(run, numbers) if jobs > 1 else map(run, numbers), 1):
            counts.update(outcome.counts)
            if trace or (outcome.violation and len(failed) < _REPORTS_IN_FULL):
                print(outcome.report(whole=trace), end="\n\n", flush=True)
            elif outcome.violation:
                print(outcome.verdict.splitlines()[0], flush=True)
            if outcome.violation:
                failed.append(outcome.seed)
            if done % 500 == 0:
                print(f"{done} seeds, {len(failed)} failed", flush=True)
    for name, count in sorted(counts.items()):
        print(f"{count:10,}  {name}")
    if failed:
        raise click.ClickException(f"{len(failed)} of {len(numbers)} seeds failed: {' '.join(map(str, failed))}")
    print(f"\nEvery seed passed: {len(numbers)} in {time.monotonic() - began_s:.1f} s.")


if __name__ == "__main__":
    main()
