"""The broker and the client keep their promises under the faults of each seed, and a seed replays exactly."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.run import simulate
from tests.support.effort import share_or_whole

_QUICK_SEEDS = 10
_SEEDS_PER_TEST = 50


def check_seeds(seeds):
    for seed in seeds:
        if (outcome := simulate(seed)).violation:
            pytest.fail(outcome.report(), pytrace=False)
        assert outcome.counts["records committed"] > 0


@pytest.mark.parametrize("seed", range(_QUICK_SEEDS))
def test_a_seed_keeps_every_promise(seed):
    check_seeds([seed])


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, share_or_whole(200, 5000), _SEEDS_PER_TEST))
def test_many_seeds_keep_every_promise(first):
    check_seeds(range(first, first + _SEEDS_PER_TEST))


def test_a_seed_replays_exactly_in_another_process_whatever_its_hashes_and_the_seeds_before():
    def printed(hash_seed, *arguments):
        return subprocess.run(
            [sys.executable, "-m", "tests.simulation", "--trace", *arguments],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
        ).stdout

    outcomes = [simulate(seed) for seed in (22, 21, 20)]
    assert len({outcome.digest for outcome in outcomes}) == 3
    for text in (printed("1", "--from", "20", "--seeds", "3"), printed("2", "--from", "20", "--seeds", "3")):
        for outcome in outcomes:
            assert outcome.report(whole=True) in text
