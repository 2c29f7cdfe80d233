"""Reports that are out of date, or make no sense, change nothing."""

import pytest
from msgspec.structs import replace

from ottla.metadata import topics
from ottla.metadata.reports import PositionReport, take_reports
from tests.metadata.rig import Rig


@pytest.fixture
def rig():
    rig = Rig(4).create(1, 2, 3)
    assert rig.propose(1, 2) == "leader 1, isr 1 2"
    return rig


def assert_dropped(rig, author, report):
    before = rig.image
    rig.report(author, report)
    assert rig.image is before


def test_leader_grows_the_isr_without_a_new_leader_epoch(rig):
    assert rig.propose(1, 2, 3) == "leader 1, isr 1 2 3"
    assert (rig.state.leader_epoch, rig.state.partition_epoch) == (0, 2)


@pytest.mark.parametrize(
    "meanwhile",
    [
        pytest.param(lambda rig: rig.fence(2), id="the ISR changed"),
        pytest.param(lambda rig: rig.fence(1), id="another leads"),
        pytest.param(lambda rig: rig.fence(3), id="the joiner was fenced"),
        pytest.param(lambda rig: rig.start(3), id="the joiner restarted"),
        pytest.param(lambda rig: rig.resign(3), id="the joiner gave up its log"),
        pytest.param(lambda rig: (rig.reassign(1, 2), rig.reassign(1, 2, 3)), id="the joiner was removed and added"),
    ],
)
def test_proposal_is_dropped_if_meanwhile(rig, meanwhile):
    proposal = rig.proposal(1, 2, 3)
    meanwhile(rig)
    assert_dropped(rig, 1, proposal)


def test_replica_that_gives_up_its_log_must_fetch_under_a_new_epoch(rig):
    assert rig.resign(2) == "leader 1, isr 1"
    assert rig.state.leader_epoch == 1


@pytest.mark.parametrize("isr", [(), (2,), (1, 1), (1, 2, 4)], ids=str)
def test_proposed_isr_holds_the_leader_and_only_replicas_each_once(rig, isr):
    assert_dropped(rig, 1, rig.proposal(*isr))


def test_new_member_needs_a_broker_epoch(rig):
    assert_dropped(rig, 1, replace(rig.proposal(1, 2, 3), joiners={}))


def test_only_the_leader_proposes(rig):
    assert_dropped(rig, 2, rig.proposal(1, 2, 3))


def test_position_counts_once_and_only_for_the_outage_in_which_it_was_taken(rig):
    early = PositionReport(rig.state.leader_epoch, 0, 5)
    assert_dropped(rig, 3, early)
    assert rig.start(2, 1) == "no leader, last known 1"
    assert_dropped(rig, 3, early)
    rig.tell_position(2, 0, 5)
    rig.tell_position(3, 0, 5)
    assert_dropped(rig, 2, PositionReport(rig.state.leader_epoch, 0, 5))
    assert_dropped(rig, 4, PositionReport(rig.state.leader_epoch, 0, 5))


def test_report_on_a_deleted_topic_is_dropped(rig):
    reports = [((rig.topic.topic_id, 0), rig.proposal(1))]
    rig.commit(topics.delete_topic, rig.topic)
    before = rig.image
    rig.commit(take_reports, 1, reports)
    assert rig.image is before
