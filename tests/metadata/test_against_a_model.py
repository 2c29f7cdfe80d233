"""No order of events within the promise loses a committed record, or leaves the partition stuck."""

from random import Random

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.metadata.model import BROKERS, Model
from tests.support.effort import share_or_whole

# What can happen to one broker, and how often in a random walk.
EVENTS = {
    "learn": 12,
    "produce": 8,
    "fetch": 16,
    "deliver": 5,
    "tell_position": 4,
    "register": 8,
    "unfence": 8,
    "fence": 2,
    "stop": 1,
    "crash": 1,
    "restart": 1,
    "resign": 1,
}
brokers = st.sampled_from(BROKERS)


class Partition(RuleBasedStateMachine):
    model = None

    @initialize(loses_data=st.booleans())
    def start(self, loses_data):
        self.model = Model(loses_data)

    @rule(event=st.sampled_from(list(EVENTS)), broker_ids=st.lists(brokers, min_size=1, unique=True))
    def happen(self, event, broker_ids):
        for broker_id in broker_ids:
            getattr(self.model, event)(broker_id)
            self.model.check()

    @rule()
    def write_and_replicate(self):
        self.model.write()

    @rule(order=st.permutations(BROKERS), unlucky=brokers)
    def restart_all(self, order, unlucky):
        self.model.restart_all(order, unlucky)

    @rule(broker_id=brokers, lost_records=st.sampled_from([1, 2, 1000]))
    def lose_power(self, broker_id, lost_records):
        self.model.crash(broker_id, lost_records)

    @rule(follower=brokers)
    def propose(self, follower):
        for broker_id in BROKERS:
            self.model.propose(broker_id, follower)

    @rule(replicas=st.lists(brokers, min_size=1, max_size=3, unique=True))
    def reassign(self, replicas):
        self.model.reassign(replicas)

    @rule()
    def cancel(self):
        self.model.rig.cancel()

    @rule()
    def elect_preferred(self):
        self.model.rig.elect()

    @rule(min_isr=st.integers(1, 3))
    def set_minimum(self, min_isr):
        self.model.set_minimum(min_isr)

    @invariant()
    def promise_holds(self):
        self.model.check()

    def teardown(self):
        if self.model:
            self.model.recover()


TestPartition = Partition.TestCase


def test_short_lived_leaders_record_does_not_displace_an_older_one_that_was_committed_later():
    model = Model(loses_data=False)
    model.produce(1)
    for leader in (2, 1):
        model.reassign((leader, 3 - leader, 3))
        model.rig.elect()
        model.learn(leader)
        model.produce(2)
    model.fence(2)
    for event, broker_id in ((model.learn, 1), (model.learn, 3), (model.fetch, 3), (model.fetch, 3)):
        event(broker_id)
    assert (model.committed, model.nodes[2].log[0]) == ([(0, 0)], (1, 1))
    model.restart_all(BROKERS, unlucky=None)
    model.recover()
    assert model.nodes[2].log == [(0, 0)]


def walk(seed, steps=600):
    """Hypothesis shrinks well but keeps runs short. A long walk reaches the faults that take many steps to set up."""
    random, model = Random(seed), Model(loses_data=seed % 2 == 0)
    moves = [(weight, getattr(model, event)) for event, weight in EVENTS.items()] + [
        (6, lambda b: model.propose(b, random.choice(BROKERS))),
        (1, lambda b: model.crash(b, random.choice([1, 2, 1000]))),
        (1, lambda b: model.reassign(random.sample(BROKERS, random.randint(1, 3)))),
        (1, lambda b: model.rig.cancel()),
        (1, lambda b: model.rig.elect()),
        (1, lambda b: model.set_minimum(random.randint(1, 3))),
        (2, lambda b: model.restart(b, random.choice([1, 2, 1000]))),
        (1, lambda b: model.restart_all(random.sample(BROKERS, len(BROKERS)), b)),
        (4, lambda b: model.work()),
        (6, lambda b: model.write()),
    ]
    weights = [weight * random.choice([0, 0.3, 1, 3]) for weight, _ in moves]  # Each seed has its own weather.
    for _, move in random.choices(moves, weights, k=steps):
        move(random.choice(BROKERS))
        model.check()
    model.recover()
    return model


@pytest.mark.parametrize("first_seed", range(0, share_or_whole(100, 5000), 50))
def test_long_random_walks_keep_the_promise(first_seed):
    committed = 0
    for seed in range(first_seed, first_seed + 50):
        try:
            committed += len(walk(seed).committed)
        except AssertionError as error:
            error.add_note(f"walk({seed}) replays this")
            raise
    assert committed > 50
