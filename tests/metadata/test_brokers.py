"""Brokers that come and go, as transcripts."""

from random import Random

import pytest

from ottla.metadata import brokers, elections, topics
from ottla.metadata.image import NO_BROKER, Policy
from tests.metadata.rig import Rig


def test_fencing_moves_leadership_in_order_of_preference():
    rig = Rig().create(1, 3, 2)
    assert rig.fence(1) == "leader 3, isr 2 3"
    assert (rig.state.leader_epoch, rig.state.partition_epoch) == (1, 1)
    assert rig.fence(2) == "leader 3, isr 3"
    assert (rig.state.leader_epoch, rig.state.partition_epoch) == (1, 2)
    assert rig.unfence(1) == "leader 3, isr 3"


def test_partitions_in_the_same_state_share_one_election_unless_their_topics_differ_in_policy():
    rig, stepped = Rig().create(1, 2, min_isr=2), []
    for name in "ab":
        rig.commit(topics.create_topic, topics.TopicPlan(name, 50, 2, placements=[(1, 2), (2, 1)] * 25), Random(name))
    rig.commit(elections.change_all_partitions, lambda state, policy: stepped.append(state) or state)
    assert len(stepped) == 3
    assert rig.fence(1) == "leader 2, isr 2, eligible 1"
    outcomes = [(state.leader, state.leader_epoch, state.eligible) for state in rig.image.topics["b"].partitions]
    assert outcomes == [(2, 1, ()), (2, 0, ())] * 25


def test_fencing_an_earlier_run_leaves_the_new_one_alone():
    rig = Rig().create(1)
    old_epoch = rig.epoch(1)
    rig.start(1)
    before = rig.image
    rig.commit(brokers.fence_broker, 1, old_epoch)
    assert rig.image is before


def test_earlier_run_may_not_commit():
    rig = Rig()
    old_epoch = rig.epoch(1)
    brokers.check_author(rig.image, 1, old_epoch)
    assert rig.register(1) == rig.image.revision
    with pytest.raises(brokers.Superseded):
        brokers.check_author(rig.image, 1, old_epoch)


def test_restart_before_anyone_noticed_the_crash_still_leaves_the_isr():
    assert Rig().create(1, 2, 3).start(1) == "leader 2, isr 2 3"


def test_clean_restart_stays_eligible_and_a_crash_does_not():
    rig = Rig().create(1, 2, 3, min_isr=3)
    assert rig.fence(1, 2, 3) == "no leader, eligible 1 2 3"
    assert rig.start(3) == "no leader, eligible 1 2, last known 3"
    assert rig.start(2, clean=True) == "leader 2, isr 2, eligible 1, last known 3"


def test_clean_stop_of_an_earlier_run_does_not_vouch_for_a_later_one():
    rig = Rig().create(1, 2)
    rig.fence(2, 1)
    clean_epoch = rig.epoch(1)
    assert rig.start(1, clean=True) == "leader 1, isr 1"
    rig.commit(brokers.register_broker, brokers.Member(1, "folder", {}, None), clean_epoch)
    assert str(rig) == "no leader, last known 1"


@pytest.mark.parametrize("clean", [True, False])
def test_sole_replica_leads_again_in_a_new_epoch(clean):
    rig = Rig().create(1, min_isr=2)
    rig.register(1, clean)
    assert str(rig) == "no leader, eligible 1"
    assert rig.unfence(1) == "leader 1, isr 1"
    assert rig.state.leader_epoch == 2


def test_fenced_controller_leaves_office_and_the_next_has_a_higher_epoch():
    rig = Rig()
    rig.commit(brokers.become_controller, 1, Policy())
    rig.fence(1)
    assert (rig.image.controller_id, rig.image.controller_epoch) == (NO_BROKER, 1)
    rig.commit(brokers.become_controller, 2, Policy())
    assert (rig.image.controller_id, rig.image.controller_epoch) == (2, 2)


def test_controllers_policy_holds_for_topics_that_have_none_of_their_own():
    rig = Rig().create(1, 2)
    rig.fence(2, 1)
    rig.unfence(2)
    rig.commit(brokers.become_controller, 3, Policy(2, allows_unclean_election=True))
    assert (rig.image.policy(rig.topic), str(rig)) == (Policy(1, False), "no leader, eligible 1")


def test_blocks_of_producer_ids_never_overlap():
    rig = Rig()
    assert [rig.commit(brokers.take_producer_ids) for _ in range(2)] == [range(1000), range(1000, 2000)]
