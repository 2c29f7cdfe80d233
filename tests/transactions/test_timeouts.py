"""A timer that several transactions share ends each at its own deadline, and no other."""

from random import Random
from types import SimpleNamespace

import pytest

from ottla.transactions.timeouts import Timeouts
from tests.groups.rig import ManualClock


@pytest.mark.parametrize("seed", range(20))
def test_a_transaction_times_out_exactly_when_it_is_due(seed):
    random, clock, due, timed_out = Random(seed), ManualClock(), {}, []

    def time_out(name):
        assert due.pop(name) == timeouts.deadlines_ms.pop(name) == clock.monotonic_ms()
        timed_out.append(name)

    timeouts = Timeouts(clock, SimpleNamespace(guarded=lambda callback: callback), time_out)
    for _ in range(200):
        if (name := random.choice("abc")) in due:
            del due[name], timeouts.deadlines_ms[name]
        else:
            timeouts.start(name, delay_ms := random.choice([5, 20, 100]))
            due[name] = clock.monotonic_ms() + delay_ms
        clock.advance(random.randrange(12))
        assert all(deadline_ms > clock.monotonic_ms() for deadline_ms in due.values())
        assert len(clock.timers) <= 3
    clock.advance(100)
    assert timed_out
    assert due == clock.timers == {}
