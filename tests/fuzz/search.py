"""Runs one target under atheris, in the process that `__main__` has prepared."""

import collections
import contextlib
import importlib
import io
import logging
import signal
import sys
import time
from pathlib import Path

import atheris

from tests.fuzz.findings import findings


def search(name, cpu_seconds, corpus, options):
    logging.disable()
    with contextlib.redirect_stderr(io.StringIO()), atheris.instrument_imports(include=["ottla"]):  # It lists them all.
        target = importlib.import_module(f"tests.fuzz.targets.{name}")
    for number, seed in enumerate([*target.seeds(), *(path.read_bytes() for path in findings(name))]):
        (corpus / f"seed-{number}").write_bytes(seed)
    outcomes = collections.Counter()
    # libFuzzer keeps an input only if it reaches new code, and one loop reads every API. So each outcome gets its own.
    code_for = collections.defaultdict(lambda: atheris.instrument_func(lambda: None))
    started = time.process_time()

    def run(data):
        outcome = target.check(data)
        outcomes[outcome] += 1
        code_for[outcome]()
        if (spent := time.process_time() - started) >= cpu_seconds:
            for outcome, count in sorted(outcomes.items()):
                print(f"{count:>10,}  {outcome}")
            print(f"{name}: no fault in {outcomes.total():,} executions and {spent:.0f} CPU seconds", flush=True)
            signal.raise_signal(signal.SIGUSR1)  # Stops libFuzzer, whose own limit goes by the wall clock.

    atheris.Setup([sys.argv[0], *options], run)
    atheris.Fuzz()


if __name__ == "__main__":
    search(sys.argv[1], float(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
