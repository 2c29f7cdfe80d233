"""The assignors against plain statements of what they promise."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ottla.groups.consumer.assignors import ASSIGNORS, uniform
from ottla.groups.consumer.assignors.problem import Cohort, Problem

seeds = given(seed=st.integers(0, 2**32))
often = settings(max_examples=settings.default.max_examples * 4)


def solve(name, subscriptions, counts, previous=None):
    cohorts = {}
    for member, topics in enumerate(subscriptions):
        cohorts.setdefault(tuple(sorted(topics)), []).append(member)
    previous = [frozenset(share) for share in previous or [()] * len(subscriptions)]
    steps = ASSIGNORS[name](Problem([Cohort(members, list(key)) for key, members in cohorts.items()], counts, previous))
    try:
        while True:
            next(steps)
    except StopIteration as end:
        shares = end.value
    wanted = [(topic, index) for topic in sorted(set().union(*subscriptions)) for index in range(counts[topic])]
    assert sorted(itertools.chain(*shares)) == wanted
    assert all(topic in topics for topics, share in zip(subscriptions, shares, strict=True) for topic, _ in share)
    return [set(share) for share in shares]


def any_problem(chance, alike=False):
    """The previous shares overlap, and name partitions and topics that do not exist."""
    counts = {bytes([number]): chance.randint(1, 9) for number in range(chance.randint(1, 6))}
    members = range(chance.randint(1, 8))
    subscriptions = [
        counts.keys() if alike else chance.sample(list(counts), chance.randint(0, min(len(counts), 3))) for _ in members
    ]
    anything = [(bytes([number]), index) for number in range(7) for index in range(10)]
    return subscriptions, counts, [chance.sample(anything, chance.choice([0, 0, 5, 70])) for _ in members]


def has_uneven_chain(subscriptions, shares):
    members = range(len(shares))
    passes = {(a, b) for a in members for b in members if any(topic in subscriptions[b] for topic, _ in shares[a])}
    for via, a, b in itertools.product(members, repeat=3):
        if (a, via) in passes and (via, b) in passes:
            passes.add((a, b))
    return any(len(shares[a]) - len(shares[b]) > 1 for a, b in passes)


@often
@seeds
def test_uniform_is_as_even_as_the_subscriptions_allow_and_then_moves_nothing(seed):
    subscriptions, counts, previous = any_problem(random.Random(seed))
    shares = solve("uniform", subscriptions, counts, previous)
    assert not has_uneven_chain(subscriptions, shares)
    assert solve("uniform", subscriptions, counts, shares) == shares


@often
@seeds
def test_with_one_subscription_uniform_moves_as_little_as_can_be(seed):
    chance = random.Random(seed)
    subscriptions, counts, _ = any_problem(chance, alike=True)
    previous = [set() for _ in subscriptions]
    for partition in ((topic, index) for topic, count in counts.items() for index in range(count)):
        chance.choice([*previous, previous[0], previous[0], set()]).add(partition)
    shares = solve("uniform", subscriptions, counts, previous)
    least, extra = divmod(sum(counts.values()), len(shares))
    can_stay = sum(min(len(old), least) for old in previous) + min(extra, sum(len(old) > least for old in previous))
    assert sum(len(old & new) for old, new in zip(previous, shares, strict=True)) == can_stay
    assert {len(share) for share in shares} <= {least, least + 1}


CHAIN = (
    [[b"a"], [b"a", b"b"], [b"b"]],
    {b"a": 4, b"b": 2},
    [[(b"a", 0), (b"a", 1), (b"a", 2)], [(b"a", 3), (b"b", 0)], [(b"b", 1)]],
)


def test_uniform_passes_partitions_along_a_chain_when_no_single_move_helps():
    assert list(map(len, solve("uniform", *CHAIN))) == [2, 2, 2]


def test_uniform_still_assigns_everything_when_its_search_runs_out(monkeypatch):
    monkeypatch.setattr(uniform, "MAX_SEARCH_STEPS", 0)
    assert list(map(len, solve("uniform", *CHAIN))) == [3, 2, 1]


def test_a_newcomer_gets_a_part_of_each_topic():
    counts = {b"a": 2, b"b": 2}
    (everything,) = solve("uniform", [counts], counts)
    assert solve("uniform", [counts] * 2, counts, [everything, ()])[1] == {(b"a", 1), (b"b", 1)}


@often
@seeds
def test_range_cuts_each_topic_into_runs_with_the_longer_ones_first(seed):
    subscriptions, counts, previous = any_problem(random.Random(seed))
    shares = solve("range", subscriptions, counts, previous)
    for topic in set().union(*subscriptions):
        takers = [share for share, topics in zip(shares, subscriptions, strict=True) if topic in topics]
        runs = [sorted(index for of, index in share if of == topic) for share in takers]
        lengths = list(map(len, runs))
        assert list(itertools.chain(*runs)) == list(range(counts[topic]))
        assert lengths == sorted(lengths, reverse=True)
        assert lengths[0] - lengths[-1] <= 1


@pytest.mark.parametrize("kinds", [1, 50])
def test_a_thousand_members_share_ten_thousand_partitions_evenly(kinds):
    chance, counts = random.Random(1), {bytes([number]): 100 for number in range(100)}
    subscriptions = [set(chance.sample(list(counts), 100 if kinds == 1 else 30)) for _ in range(kinds)] * (
        1000 // kinds
    )
    before = solve("uniform", subscriptions[:900], counts)
    after = solve("uniform", subscriptions, counts, before + [()] * 100)
    assert {len(share) for share in after} == {10}
    assert sum(len(old - new) for old, new in zip(before, after, strict=False)) <= (1000 if kinds == 1 else 1500)
