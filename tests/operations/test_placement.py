"""Plans for random clusters, held against a search of every possible layout."""

import itertools
import random
from collections import Counter

import pytest

from ottla.client.records import TopicPartition
from ottla.operations.errors import OperationError
from ottla.operations.placement import drained, rebalanced


def random_cluster(seed, most_brokers, most_partitions):
    """Lopsided, and with at least one broker more than any partition has replicas."""
    chance = random.Random(seed)
    brokers = list(range(1, chance.randint(2, most_brokers) + 1))
    names = chance.choice([[None], ["a", "b"], ["a", "b", "c"], ["a", "a", "b", None]])
    current = {}
    for number in range(chance.randint(1, most_partitions)):
        factor = chance.randint(1, min(3, len(brokers) - 1))
        pool = brokers[: chance.randint(factor, len(brokers))]
        current[TopicPartition(chance.choice("stu"), number)] = tuple(chance.sample(pool, factor))
    return current, {broker: chance.choice(names) for broker in brokers}


def unevenness(groups):
    return sum(load**2 for load in Counter(broker for group in groups for broker in group).values())


def spread(replicas, racks):
    return len({racks[broker] or broker for broker in replicas})


def score(layout, current, racks):
    """Less is better, and each part counts before the next."""
    copies = sum(len(set(new) - set(old)) for new, old in zip(layout, current.values(), strict=True))
    return -sum(spread(replicas, racks) for replicas in layout), unevenness(layout), copies


def best_score(choices, current, racks):
    widest = [[one for one in each if spread(one, racks) == max(spread(x, racks) for x in each)] for each in choices]
    return min(score(layout, current, racks) for layout in itertools.product(*widest))


def test_a_rebalance_has_the_most_racks_the_evenest_loads_and_the_fewest_copies():
    for seed in range(200):
        current, racks = random_cluster(seed, 5, 4)
        usable = dict(list(racks.items())[seed % 2 :])
        layout = list(rebalanced(current, usable).values())
        choices = [list(itertools.combinations(usable, len(replicas))) for replicas in current.values()]
        assert all(tuple(sorted(replicas)) in each for replicas, each in zip(layout, choices, strict=True)), seed
        assert score(layout, current, racks) == best_score(choices, current, racks), seed
        evenest = min(unevenness([leaders]) for leaders in itertools.product(*layout))
        assert unevenness(replicas[:1] for replicas in layout) == evenest, seed


def test_a_drain_moves_that_brokers_replicas_and_no_others_as_evenly_as_racks_allow():
    for seed in range(200):
        current, racks = random_cluster(seed, 5, 7)
        layout = drained(current, racks, [1])
        choices = [
            [(*(kept for kept in old if kept != 1), new) for new in racks if new not in old] if 1 in old else [old]
            for old in current.values()
        ]
        assert score(list(layout.values()), current, racks) == best_score(choices, current, racks), seed
        for place, old in current.items():
            assert set(old) - set(layout[place]) == {1} & set(old), seed
            assert layout[place][0] == old[0] or old[0] == 1, seed


def test_a_large_cluster_ends_up_even_and_then_stays_as_it_is():
    for seed in range(20):
        current, racks = random_cluster(seed, 12, 300)
        layout = rebalanced(current, racks)
        assert [len(set(replicas)) for replicas in layout.values()] == list(map(len, current.values())), seed
        assert rebalanced(layout, racks) == layout, seed
        loads = Counter(
            broker for replicas in rebalanced(current, dict.fromkeys(racks)).values() for broker in replicas
        )
        assert max(loads.values()) - min(loads[broker] for broker in racks) <= 1, seed


def test_a_new_broker_gets_a_share_of_every_topic():
    current = {TopicPartition(topic, number): (number % 2 + 1,) for topic in "abcd" for number in range(6)}
    layout = rebalanced(current, dict.fromkeys([1, 2, 3]))
    assert Counter(place.topic for place, replicas in layout.items() if replicas == (3,)) == dict.fromkeys("abcd", 2)


def test_a_drain_that_leaves_too_few_brokers_is_refused():
    with pytest.raises(OperationError, match="t-0 has 2 replicas, and only 1 broker would be left"):
        drained({TopicPartition("t", 0): (1, 2)}, dict.fromkeys([1, 2]), [2])
