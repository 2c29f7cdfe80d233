"""The bucket that holds replication to a rate."""

from types import SimpleNamespace

from ottla.replication.throttle import Throttle


def test_the_allowance_grows_at_the_rate_up_to_a_seconds_worth_and_debt_is_paid_off():
    now = SimpleNamespace(ms=0)
    throttle = Throttle(SimpleNamespace(monotonic_ms=lambda: now.ms))
    throttle.bytes_per_second = 1000
    seen = []
    for now.ms, spent in [(0, 0), (500, 0), (60_000, 3000), (61_000, 0), (62_500, 0)]:
        seen.append(throttle.allowance())
        throttle.spend(spent)
    assert seen == [0, 500, 1000, -1000, 500]


def test_it_applies_only_with_a_rate_and_to_listed_replicas():
    throttle = Throttle(SimpleNamespace(monotonic_ms=lambda: 0))
    assert not throttle.applies(frozenset({"*"}), 0, 1)
    throttle.bytes_per_second = 1
    lists = [{"*"}, {"0:1"}, {"1:0", "0:2"}, set()]
    assert [throttle.applies(frozenset(listed), 0, 1) for listed in lists] == [True, True, False, False]
