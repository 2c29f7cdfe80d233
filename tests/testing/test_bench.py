"""The benchmark of the test cluster runs."""

import pytest

from bench import fixture


@pytest.mark.slow
def test_a_short_run_gives_each_figure_and_leaves_no_files(tmp_path):
    rows = [line.split("|")[1:-1] for line in fixture.report(tmp_path, rounds=1).splitlines()[4:]]
    assert [int(row[0]) for row in rows] == [1, 1, 1, 3, 3, 3]
    assert all(float(row[2].replace(",", "")) > 0 for row in rows)
    assert list(tmp_path.iterdir()) == []
