"""Who leads after failures, as transcripts."""

import pytest

from tests.metadata.rig import Rig


def test_replicas_dropped_below_the_minimum_stay_eligible():
    rig = Rig().create(1, 2, 3, min_isr=2)
    assert rig.propose(1, 2) == "leader 1, isr 1 2"
    assert rig.propose(1) == "leader 1, isr 1, eligible 2"
    assert rig.fence(1) == "leader 2, isr 2, eligible 1"
    assert rig.propose(2, 3) == "leader 2, isr 2 3"


def test_replica_dropped_while_writes_went_on_never_leads():
    rig = Rig().create(1, 2, 3, min_isr=2)
    assert rig.fence(3, 2, 1) == "no leader, eligible 1 2"
    assert rig.unfence(3) == "no leader, eligible 1 2"
    assert rig.unfence(2) == "leader 2, isr 2, eligible 1"


def test_last_replica_standing_does_not_lead_after_a_crash_while_another_is_eligible():
    rig = Rig().create(1, 2, 3, min_isr=2)
    assert rig.fence(3, 2) == "leader 1, isr 1, eligible 2"
    assert rig.start(1) == "no leader, eligible 2, last known 1"
    assert rig.unfence(2) == "leader 2, isr 2, last known 1"


def test_lower_minimum_lets_writes_go_on_so_nobody_else_stays_eligible():
    rig = Rig().create(1, 2, 3, min_isr=3)
    assert rig.fence(3, 2) == "leader 1, isr 1, eligible 2 3"
    assert rig.configure(min_isr=2) == "leader 1, isr 1, eligible 2 3"
    assert rig.configure(min_isr=1) == "leader 1, isr 1"
    assert rig.configure(min_isr=3) == "leader 1, isr 1"


def test_minimum_is_at_most_the_number_of_replicas():
    rig = Rig().create(1, 2, min_isr=5)
    assert rig.fence(2) == "leader 1, isr 1, eligible 2"
    rig.unfence(2)
    assert rig.propose(1, 2) == "leader 1, isr 1 2"


def all_crashed():
    """Brokers 2 and 3 were the last in sync, and all three run again."""
    rig = Rig().create(1, 2, 3, min_isr=2)
    rig.fence(1, 2, 3)
    for broker_id in (1, 2, 3):
        rig.register(broker_id)
    assert rig.unfence(2) == "no leader, last known 2 3"
    rig.unfence(3)
    rig.unfence(1)
    return rig


@pytest.mark.parametrize(
    ("positions", "leader"),
    [
        pytest.param([(0, 5), (0, 7), (0, 9)], 3, id="the longest"),
        pytest.param([(0, 5), (1, 6), (0, 9)], 2, id="epoch before length"),
        pytest.param([(0, 5), (0, 9), (0, 9)], 2, id="a tie goes by preference"),
        pytest.param([(0, 9), (0, 7), (0, 5)], 1, id="another whose log goes on from theirs"),
        pytest.param([(0, 9), (-1, 0), (-1, 0)], 1, id="another when their disks are blank"),
        pytest.param([(1, 9), (0, 7), (0, 7)], 2, id="not another whose log may have forked from theirs"),
        pytest.param([(-1, 0), (-1, 0), (-1, 0)], 1, id="never written to"),
    ],
)
def test_after_all_crashed_the_best_log_leads(positions, leader):
    rig = all_crashed()
    for broker_id, position in enumerate(positions, 1):
        assert str(rig) == "no leader, last known 2 3"
        rig.tell_position(broker_id, *position)
    assert (rig.state.leader, rig.state.isr, rig.state.positions) == (leader, (leader,), ())


def test_recovery_waits_for_the_last_members_but_not_for_others_that_are_down():
    rig = all_crashed()
    rig.fence(1, 3)
    assert rig.tell_position(2, 0, 9) == "no leader, last known 2 3"
    rig.unfence(3)
    assert rig.tell_position(3, 0, 5) == "leader 2, isr 2, last known 3"


def test_position_is_forgotten_when_its_broker_crashes_again():
    rig = all_crashed()
    rig.fence(1)
    rig.tell_position(2, 0, 9)
    rig.start(2)
    assert rig.tell_position(3, 0, 5) == "no leader, last known 2 3"
    assert rig.tell_position(2, 0, 1) == "leader 3, isr 3, last known 2"


def test_one_blank_disk_does_not_wipe_a_copy_that_is_away():
    rig = Rig().create(1, 2)
    rig.fence(2)
    assert rig.start(1) == "no leader, last known 1"
    assert rig.tell_position(1, -1, 0) == "no leader, last known 1"
    rig.start(2)
    assert rig.tell_position(2, 0, 9) == "leader 2, isr 2"


def test_empty_partition_comes_back_without_a_replica_that_had_left_the_isr():
    rig = all_crashed()
    rig.fence(1)
    rig.tell_position(2, -1, 0)
    assert rig.tell_position(3, -1, 0) == "leader 2, isr 2, last known 3"


def test_damaged_leader_hands_over():
    assert Rig().create(1, 2, 3).resign(1) == "leader 2, isr 2 3"


def test_damaged_last_member_leaves_the_choice_to_the_operator():
    rig = Rig().create(1, 2)
    rig.propose(1)
    assert rig.resign(1) == "no leader, last known 1"
    assert rig.tell_position(2, 0, 9) == "no leader, last known 1"
    assert rig.elect(unclean=True) == "leader 2, isr 2"


def test_damaged_member_is_passed_over_for_another_of_the_last():
    rig = all_crashed()
    rig.fence(1)
    rig.resign(2)
    assert rig.tell_position(3, 0, 5) == "leader 3, isr 3, last known 2"


def test_unclean_election_takes_any_running_replica_once_no_safe_one_runs():
    rig = Rig().create(1, 2, 3, min_isr=2, unclean=True)
    rig.propose(1, 3)
    assert rig.fence(1) == "leader 3, isr 3, eligible 1"
    assert rig.fence(3) == "leader 2, isr 2"


def test_allowing_unclean_election_brings_an_offline_partition_back():
    rig = Rig().create(1, 2)
    rig.propose(1)
    assert rig.fence(1) == "no leader, eligible 1"
    assert rig.configure(min_isr=1, unclean=True) == "leader 2, isr 2"


def test_unclean_election_waits_for_positions_that_are_about_to_come():
    rig = all_crashed()
    assert rig.configure(min_isr=2, unclean=True) == "no leader, last known 2 3"
    rig.tell_position(1, 0, 1)
    rig.tell_position(2, 0, 2)
    assert rig.tell_position(3, 0, 3) == "leader 3, isr 3, last known 2"


def test_unclean_election_prefers_any_records_to_a_blank_disk():
    rig = all_crashed()
    rig.fence(3)
    rig.tell_position(1, 0, 9)
    rig.tell_position(2, -1, 0)
    assert rig.elect(unclean=True) == "leader 1, isr 1"
