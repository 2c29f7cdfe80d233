"""The benchmark runs every workload, and judges medians against their targets."""

import sys
from pathlib import Path

import pytest

from bench import compaction
from bench.comparisons import COMPARISONS, Target
from bench.report import table
from tests.support.java import require_java
from tests.support.tools import run


def cells(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("|")][2:]


def test_a_short_run_gives_every_figure_that_has_a_target_and_leaves_no_files(tmp_path):
    options = [
        "--ottla-only",
        "--comparison=single",
        "--rounds=1",
        "--seconds=0.05",
        "--warm-up=0",
        f"--folder={tmp_path}",
    ]
    output = run(sys.executable, "-m", "bench", *options, cwd=Path(__file__).parents[2]).stdout
    assert {(workload, unit) for workload, unit, _ in cells(output)} >= COMPARISONS["single"].targets.keys()
    assert list(tmp_path.iterdir()) == []


def test_the_ratio_of_medians_is_held_to_its_target_in_the_right_direction():
    figures = {"Kafka": [100, 900, 90], "Ottla": [10, 150, 160]}
    targets = {("write", "MB/s"): Target("at least", 1.3), ("latency", "µs"): Target("at most", 0.7)}
    assert cells(table(dict.fromkeys(targets, figures), targets)) == [
        ["write", "MB/s", "100 (90 to 900)", "150 (10 to 160)", "1.5x", "at least 1.3x", "yes"],
        ["latency", "µs", "100 (90 to 900)", "150 (10 to 160)", "1.5x", "at most 0.7x", "NO"],
    ]


def test_a_short_run_of_three_brokers_gives_every_figure_that_has_a_target(tmp_path):
    options = ["--ottla-only", "--comparison=cluster", "--rounds=1", "--seconds=0.05", "--warm-up=0"]
    output = run(sys.executable, "-m", "bench", *options, f"--folder={tmp_path}", cwd=Path(__file__).parents[2]).stdout
    assert {(workload, unit) for workload, unit, _ in cells(output)} >= COMPARISONS["cluster"].targets.keys()


def test_a_short_compaction_gives_each_figure_for_few_keys_and_for_many(tmp_path):
    rows = cells(compaction.report(tmp_path, rounds=1, records=5000))
    assert [row[:2] for row in rows] == [[keys, unit] for keys in ("500", "50,000") for unit in compaction.TARGETS]


@pytest.mark.slow
def test_failover_is_measured_on_each_store_with_and_without_the_controller():
    require_java()
    output = run(sys.executable, "-m", "bench", "--comparison=failover", "--rounds=1", cwd=Path(__file__).parents[2])
    assert [row[:2] for row in cells(output.stdout)] == [
        [store, victim] for store in ("SQLite", "ZooKeeper") for victim in ("not the controller", "the controller")
    ]
