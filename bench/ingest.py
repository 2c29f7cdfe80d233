"""Measures `ottla ingest` and `ottla sink` on a log of 100-byte lines, each command from its start to its exit."""

import filecmp
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.report import markdown
from tests.support.processes import BrokerProcess

LINES = 2_000_000
TARGET_LINES_PER_S = 200_000
_CHOICES = {
    "ingest": [],
    "ingest, joining and routing": ["--entry-start", r"^\d{4}-", "--route", "ERROR|FATAL=errors"],
}


def report(folder: Path, rounds: int, lines: int = LINES) -> str:
    log, archive = folder / "app.log", folder / "archive"
    with log.open("wb") as file:
        file.writelines(b"2026-01-01 12:00:00 INFO request %066d\n" % number for number in range(lines))
    rates: dict[str, list[float]] = {name: [] for name in (*_CHOICES, "sink")}
    with BrokerProcess(folder / "broker", {"log.segment.delete.delay.ms": 0}) as broker:

        def seconds_of(*arguments: str | Path) -> float:
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "ottla", *arguments, "-b", broker.address], check=True, capture_output=True
            )
            return time.perf_counter() - started

        for turn in range(rounds):
            for number, (name, options) in enumerate(_CHOICES.items()):
                topic = f"lines-{turn}-{number}"
                rates[name].append(lines / seconds_of("ingest", log, "--topic", topic, "--once", *options))
                rates["sink"].append(lines / seconds_of("sink", topic, archive, "--roll-size", "8GiB", "--once"))
                if not filecmp.cmp(log, next(archive.glob("*.log")), shallow=False):
                    raise RuntimeError("what came out of the sink is not what went into the ingest")
                shutil.rmtree(archive)
                seconds_of("topics", "delete", topic, "--yes")
    rows = [["command", "median lines/s", "worst", "target", "met"]]
    for name, figures in rates.items():
        median = statistics.median(figures)
        verdict = [f"at least {TARGET_LINES_PER_S:,}", "yes" if median >= TARGET_LINES_PER_S else "NO"]
        rows.append([name, f"{median:,.0f}", f"{min(figures):,.0f}", *(verdict if name in _CHOICES else ["", ""])])
    return f"Files: {lines:,} lines of 100 bytes, to one broker and back, in {rounds} rounds\n\n{markdown(rows)}"
