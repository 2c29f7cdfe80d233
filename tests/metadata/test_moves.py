"""Elections on request and reassignment, as transcripts."""

from collections import Counter
from random import Random

import pytest

from ottla.metadata import moves, topics
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.metadata.reports import IsrProposal, take_reports
from tests.metadata.rig import Rig


def test_preferred_leader_returns_only_once_it_is_in_sync():
    rig = Rig().create(1, 2, 3)
    assert rig.elect() == "ELECTION_NOT_NEEDED"
    rig.start(1)
    assert rig.elect() == "PREFERRED_LEADER_NOT_AVAILABLE"
    rig.propose(1, 2, 3)
    assert rig.elect() == "leader 1, isr 1 2 3"
    assert rig.state.leader_epoch == 2


def test_unclean_election_is_only_for_a_partition_without_a_leader():
    rig = Rig().create(1, 2)
    assert rig.elect(unclean=True) == "ELECTION_NOT_NEEDED"
    rig.fence(2, 1)
    assert rig.elect(unclean=True) == "ELIGIBLE_LEADERS_NOT_AVAILABLE"
    rig.unfence(2)
    assert rig.elect(unclean=True) == "leader 2, isr 2"


def test_automatic_return_leaves_a_moving_partition_alone():
    rig = Rig(4).create(1, 2, 3)
    rig.reassign(2, 1, 4)
    rig.commit(moves.return_to_preferred_leaders)
    assert rig.state.leader == 1
    assert rig.propose(1, 2, 3, 4) == "leader 1, isr 1 2 4"
    rig.commit(moves.return_to_preferred_leaders)
    assert rig.state.leader == 2


def test_old_replicas_go_when_the_last_new_one_is_in_sync():
    rig = Rig(4).create(1, 2, min_isr=2)
    assert rig.reassign(4, 3) == "leader 1, isr 1 2, adding 3 4, removing 1 2"
    assert rig.propose(1, 2, 3) == "leader 1, isr 1 2 3, adding 3 4, removing 1 2"
    assert rig.propose(1, 2, 3, 4) == "leader 4, isr 3 4"
    assert rig.state.replicas == (4, 3)


def test_new_order_of_the_same_replicas_moves_nothing():
    rig = Rig().create(1, 2)
    assert rig.reassign(2, 1) == "leader 1, isr 1 2"
    assert (rig.state.replicas, rig.state.leader_epoch) == ((2, 1), 0)


def test_fewer_replicas_wait_until_enough_of_those_that_stay_are_in_sync():
    rig = Rig().create(1, 2, 3, min_isr=2)
    rig.propose(1, 3)
    assert rig.reassign(1, 2) == "leader 1, isr 1 3, removing 3"
    assert rig.propose(1, 2, 3) == "leader 1, isr 1 2"
    assert rig.state.leader_epoch == 1


def test_replicas_being_added_do_not_raise_the_minimum():
    rig = Rig().create(1, min_isr=2)
    rig.reassign(1, 2, 3)
    rig.propose(1, 2)
    assert rig.propose(1) == "leader 1, isr 1, adding 2 3"


def test_dead_replicas_can_be_replaced_below_the_minimum():
    rig = Rig(4).create(1, 2, 3, min_isr=2)
    rig.fence(3, 2)
    assert rig.reassign(1, 4) == "leader 1, isr 1, eligible 2, adding 4, removing 2 3"
    assert rig.propose(1, 4) == "leader 1, isr 1 4"


def test_cancel_restores_the_replicas_in_their_order():
    rig = Rig(4).create(2, 1)
    assert rig.cancel() == "NO_REASSIGNMENT_IN_PROGRESS"
    rig.reassign(3, 4)
    rig.propose(1, 2, 3)
    assert rig.cancel() == "leader 2, isr 1 2"
    assert (rig.state.replicas, rig.state.leader_epoch) == ((2, 1), 1)


def test_second_reassignment_starts_from_the_original_replicas():
    rig = Rig(4).create(1, 2)
    rig.reassign(1, 3)
    assert rig.reassign(4, 2) == "leader 1, isr 1 2, adding 4, removing 1"
    assert rig.state.replicas == (4, 2, 1)


@pytest.mark.parametrize("min_isr", [1, 2])
def test_cancel_is_refused_while_only_a_new_replica_can_lead(min_isr):
    rig = Rig(4).create(1, 2, min_isr=min_isr)
    rig.reassign(3, 4)
    rig.propose(1, 2, 3)
    rig.fence(1, 2)
    assert rig.cancel() == "INVALID_REPLICA_ASSIGNMENT"
    assert rig.reassign(3) == "leader 3, isr 3"


def test_cancel_is_refused_while_it_would_leave_too_few_copies():
    rig = Rig(4).create(1, 2, min_isr=2)
    rig.reassign(3, 4)
    rig.propose(1, 3)
    assert rig.cancel() == rig.reassign(1, 4) == "INVALID_REPLICA_ASSIGNMENT"
    rig.propose(1, 2, 3)
    assert rig.cancel() == "leader 1, isr 1 2"


@pytest.mark.parametrize("target", [(), (1, 1), (1, 9), (-1,)], ids=str)
def test_target_names_registered_brokers_each_once(target):
    assert Rig().create(1).reassign(*target) == "INVALID_REPLICA_ASSIGNMENT"


def test_request_may_forbid_another_replication_factor():
    rig = Rig().create(1)
    assert rig.reassign(1, 2, may_change_factor=False) == "INVALID_REPLICATION_FACTOR"
    rig.reassign(2, may_change_factor=False)
    assert rig.reassign(3, may_change_factor=False) == "leader 1, isr 1, adding 3, removing 1"


def test_offsets_topic_gains_replicas_and_spreads_its_leaders_as_brokers_join():
    rig = Rig(1)
    topic_id = rig.commit(topics.create_topic, topics.TopicPlan(OFFSETS_TOPIC, 12, 1), Random(0)).topic_id
    for broker_id, factor in ((2, 2), (3, 3), (4, 3)):
        rig.start(broker_id)
        rig.commit(moves.spread_internal_topics, {OFFSETS_TOPIC: 3})
        for number, state in enumerate(rig.image.topics[OFFSETS_TOPIC].partitions):
            joiners = {b: rig.epoch(b) for b in state.replicas if b not in state.isr}
            proposal = IsrProposal(state.leader_epoch, state.partition_epoch, state.replicas, joiners)
            rig.commit(take_reports, state.leader, [((topic_id, number), proposal)])
        states = rig.image.topics[OFFSETS_TOPIC].partitions
        assert {(len(state.isr), state.reassignment) for state in states} == {(factor, None)}
        assert set(Counter(state.replicas[0] for state in states).values()) == {12 // factor}
