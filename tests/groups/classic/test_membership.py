"""Syncing, heartbeats, the right to commit, and leaving."""

from ottla.groups.classic.group import NEVER
from ottla.protocol.messages.leave_group import LeavingMember
from tests.groups.transcript import SESSION_MS, Transcript


def between_join_and_sync(*names):
    group = Transcript.stable(*names)
    for name in names:
        group.join(name)
    return group


def test_followers_wait_for_the_leaders_assignment_and_late_ones_get_it_at_once():
    group = between_join_and_sync("a", "b", "c")
    assert group.sync("b", b="mine") == []
    assert group.sync("a", a="1", b="2", c="3") == [
        "log: generation 2, a-1=1 b-2=2 c-3=3",
        "b: assigned 2",
        "a: assigned 1",
    ]
    assert group.sync("c") == ["c: assigned 3"]


def test_a_member_left_out_of_the_assignment_gets_nothing_and_a_stranger_in_it_is_ignored():
    group = between_join_and_sync("a", "b")
    assert group.sync("a", a="1", stranger="2") == ["log: generation 2, a-1=1 b-2=", "a: assigned 1"]
    assert group.sync("b") == ["b: assigned nothing"]


def test_a_stable_group_takes_no_second_assignment():
    assert Transcript.stable("a").sync("a", a="other") == ["a: assigned A"]


def test_a_sync_must_name_the_generations_protocol_if_it_names_any():
    group = Transcript.stable("a")
    assert group.sync("a", protocol_type="connect") == ["a: INCONSISTENT_GROUP_PROTOCOL"]
    assert group.sync("a", protocol_name="sticky") == ["a: INCONSISTENT_GROUP_PROTOCOL"]
    assert group.sync("a", protocol_type="consumer", protocol_name="range") == ["a: assigned A"]


def test_a_newcomer_sends_parked_syncs_back_to_join():
    group = between_join_and_sync("a", "b")
    group.sync("b")
    assert group.join("c") == ["b: REBALANCE_IN_PROGRESS"]
    assert group.sync("a", a="1") == ["a: REBALANCE_IN_PROGRESS"]


def test_heartbeats_and_commits_are_answered_by_the_groups_state():
    group = Transcript.stable("a", "b")
    assert (group.heartbeat("b"), group.commit("b")) == ("NONE", "NONE")
    group.join("a")
    assert (group.heartbeat("b"), group.commit("b")) == ("REBALANCE_IN_PROGRESS", "NONE")
    group.join("b")
    assert (group.heartbeat("b"), group.commit("b")) == ("NONE", "REBALANCE_IN_PROGRESS")


def test_another_generation_is_refused():
    group = Transcript.stable("a")
    group.client("a").generation = 2
    assert group.heartbeat("a") == group.commit("a") == "ILLEGAL_GENERATION"
    assert group.sync("a") == ["a: ILLEGAL_GENERATION"]


def test_an_unknown_member_or_group_is_refused():
    for group in (Transcript(), Transcript.stable("a")):
        assert group.heartbeat("stranger") == "UNKNOWN_MEMBER_ID"
        assert group.sync("stranger") == ["stranger: UNKNOWN_MEMBER_ID"]
        assert group.leave("stranger") == ["left: UNKNOWN_MEMBER_ID"]


def test_an_outsider_may_commit_only_while_the_group_is_empty():
    group = Transcript.stable("a")
    assert group.commit("tool") == "UNKNOWN_MEMBER_ID"
    group.leave("a")
    assert group.commit("tool") == "NONE"
    assert group.commit("a") == "UNKNOWN_MEMBER_ID"


def test_a_commit_counts_as_a_heartbeat():
    group = Transcript.stable("a")
    group.wait(SESSION_MS - 1)
    group.commit("a")
    assert group.wait(SESSION_MS - 1) == []
    assert group.wait(1) == ["log: generation 2, empty"]


def test_when_the_leader_leaves_the_first_to_join_again_leads():
    group = Transcript.stable("a", "b", "c")
    assert group.leave("a") == ["left: NONE"]
    assert group.join("c") == []
    assert group.join("b") == ["b: generation 2, follows c-3", "c: generation 2, leads b-2 c-3"]


def test_the_last_to_leave_empties_the_group_which_then_needs_no_timer():
    group = Transcript.stable("a", "b")
    assert group.leave("a", "b") == ["left: NONE", "left: NONE", "log: generation 2, empty"]
    assert group.group.wake_at_ms == NEVER


def test_leaving_ends_the_wait_for_that_member():
    group = Transcript.stable("a", "b")
    group.join("c", version=4)
    group.join("a")
    assert group.leave("b") == ["left: NONE"]
    assert group.leave("c") == ["left: NONE", "a: generation 2, leads a-1"]


def test_a_pending_member_leaves_without_a_rebalance_or_a_trace():
    stable, unborn = Transcript.stable("a"), Transcript()
    for group in (stable, unborn):
        group.join("b", version=4)
        assert group.leave("b") == ["left: NONE"]
    assert stable.heartbeat("a") == "NONE"
    assert unborn.state.groups == {}


def test_a_member_removed_while_its_join_is_parked_is_told():
    group = Transcript.stable("a", "b")
    group.join("a")
    assert group.leave("a") == ["left: NONE", "a: UNKNOWN_MEMBER_ID"]


def test_static_members_are_removed_by_instance_id_with_an_error_for_each():
    group = Transcript.stable("a", "b", static=True)
    assert group.leave(LeavingMember("", "a"), LeavingMember("old", "b"), LeavingMember("", "nobody")) == [
        "left: NONE",
        "left: FENCED_INSTANCE_ID",
        "left: UNKNOWN_MEMBER_ID",
    ]
    assert group.join("b") == ["b: generation 2, leads b-2"]
