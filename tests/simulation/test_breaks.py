"""The simulator can fail: each bug that is put into the broker on purpose is found."""

import contextlib

import pytest
from click.testing import CliRunner

from tests.simulation.__main__ import main
from tests.simulation.parts import Break, find
from tests.simulation.run import simulate

_SEEDS = 48  # Any change to the broker changes what each seed does, so no single one is relied on.


def first_failure(name):
    outcomes = (simulate(seed, name) for seed in range(_SEEDS))
    caught = (each for each in outcomes if each.violation and each.violation.kind in find(Break)[name].caught_as)
    return next(caught, None) or pytest.fail(f"none of {_SEEDS} seeds found the bug {name}")


def effort_for(name):
    """Those of the costlier workloads are slow, but for one."""
    is_quick = "Records" in find(Break)[name].workloads or name == "marker_recovery"
    return pytest.param(name, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize("name", [effort_for(name) for name in find(Break)])
def test_a_bug_is_found_by_a_seed_that_passes_without_it(name, monkeypatch):
    seed = first_failure(name).seed

    monkeypatch.setitem(find(Break), name, find(Break)[name]._replace(patch=contextlib.nullcontext))
    assert simulate(seed, name).violation is None


def test_a_failure_tells_what_led_to_it_and_how_to_replay_it():
    outcome = first_failure("no_way_back_into_the_isr")
    *_, verdict, advice = (report := outcome.report()).splitlines()

    assert verdict.startswith(f"seed {outcome.seed} failed, no recovery: ")
    assert "fault      kill broker" in report
    arguments = advice.removeprefix('To replay it: make simulate ARGS="').removesuffix('"').split()
    replayed = CliRunner().invoke(main, arguments)
    assert replayed.exit_code == 1
    assert outcome.report(whole=True) in replayed.output
