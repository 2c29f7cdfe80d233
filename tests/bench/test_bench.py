"""The benchmark runs every workload."""

import sys
from pathlib import Path

import pytest

from bench import compaction
from bench.comparisons import COMPARISONS
from tests.support.java import require_java
from tests.support.tools import require, run


def cells(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("|")][2:]


def short_run(folder, *options):
    brief = ["--rounds=1", "--seconds=0.02", "--warm-up=0", f"--folder={folder}", f"--disk-folder={folder}"]
    return run(sys.executable, "-m", "bench", *brief, *options, cwd=Path(__file__).parents[2], timeout_s=600).stdout


@pytest.mark.parametrize("name", ["single", "cluster", pytest.param("disk", marks=pytest.mark.slow)])
def test_a_short_run_gives_every_figure_that_has_a_target_and_leaves_no_files(tmp_path, name):
    output = short_run(tmp_path, "--ottla-only", f"--comparison={name}")
    assert {(workload, unit) for workload, unit, _ in cells(output)} >= COMPARISONS[name].targets.keys()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_kafkas_performance_tools_are_run_and_their_rates_are_read(tmp_path):
    require_java()
    rows = cells(short_run(tmp_path, "--ottla-only", "java-produce", "java-consume"))
    assert [workload for workload, unit, _ in rows if unit == "records/s"] == ["java-produce", "java-consume"]


@pytest.mark.slow
def test_kfake_is_built_and_measured_with_and_without_tls(tmp_path):
    require("go")
    against_kfake = short_run(tmp_path, "--ottla-only", "--kfake", "lz4", "tls").partition("## Against kfake")[2]
    assert [row[:2] for row in cells(against_kfake)] == [["lz4", "MB/s"], ["tls", "MB/s"]]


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
