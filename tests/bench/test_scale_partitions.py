"""The studies of many partitions run to their end at a small size, and their own checks hold."""

import pytest

from bench.scale import leaders, partitions
from bench.scale.sizes import Row, at_both_sizes
from tests.support.java import require_java


def test_a_target_is_judged_at_the_full_size(tmp_path):
    rows = (Row("slow", at_most=50), Row("fast", at_least=50), Row("plain"))
    table = at_both_sizes(lambda folder, size: dict.fromkeys(rows, size), tmp_path, rounds=1, size=100)
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]] == [
        ["slow", "10.00", "100.00", "at most 50", "NO"],
        ["fast", "10.00", "100.00", "at least 50", "yes"],
        ["plain", "10.00", "100.00", "", ""],
    ]


@pytest.mark.slow
def test_partitions_hold_every_record_after_a_stop_and_after_a_kill(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_IDLE_S", 0.1)
    figures = partitions.measure(tmp_path, 1100)  # More than the broker has descriptors.
    assert figures.keys() >= {partitions.RESTARTED, partitions.RECOVERED}  # Each comes only after an audit.


@pytest.mark.slow
def test_leaders_are_timed_from_the_end_of_the_session_timeout(tmp_path):
    require_java()
    figures = leaders.measure(tmp_path, 30)
    assert 0 < figures[leaders.MOVED] < figures[leaders.SINCE_KILL]
