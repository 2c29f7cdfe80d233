"""A group with members moves from the classic protocol and back, and has members of both in between."""

import pytest

from ottla.groups.classic.group import State
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.join_group import OfferedProtocol
from ottla.protocol.messages.leave_group import LeavingMember
from tests.groups.consumer.transcript import Transcript
from tests.groups.transcript import REBALANCE_MS, SESSION_MS

REJOIN = "REBALANCE_IN_PROGRESS"


def mixed(**settings):
    """Classic "old" has t0 and t1, and "new" has the rest, in epoch 2."""
    group = Transcript.classic(old="t0 t1 t2 t3", settings=settings)
    group.join("new")
    group.classic_join("old")
    assert (group.classic_sync("old"), group.beat("new")) == ("t0 t1", "epoch 2: t2 t3")
    return group


def test_an_eager_member_keeps_its_generation_through_the_upgrade_and_lets_go_by_joining_again():
    group = Transcript.classic(old="t0 t1 t2 t3")
    assert group.join("new") == "epoch 2: nothing"
    assert (group.commit("old", "t3"), group.classic_beat("old"), group.beat("new")) == ("NONE", REJOIN, "epoch 2")
    assert (group.classic_join("old"), group.classic_sync("old")) == ("generation 2", "t0 t1")
    assert (group.classic_beat("old"), group.beat("new"), group.group.state) == ("NONE", "epoch 2: t2 t3", "Stable")


def test_a_cooperative_member_lets_go_in_a_second_round():
    group = Transcript.classic(old="t0 t1 t2 t3")
    group.join("new")
    assert (group.classic_join("old", "t0 t1 t2 t3"), group.classic_sync("old")) == ("generation 1", "t0 t1")
    assert (group.beat("new"), group.classic_beat("old")) == ("epoch 2", REJOIN)
    assert group.classic_join("old", "t0 t1") == "generation 2"
    assert group.beat("new") == "epoch 2: t2 t3"


def test_a_partition_that_the_classic_leader_was_moving_is_still_its_owners():
    group = Transcript.classic(old="t0 t1 t2 t3")
    group.classic_join("old", "t0 t1 t2 t3")
    group.classic_sync("old", old="t0 t1")
    assert group.join("new") == "epoch 3: nothing"
    group.classic_join("old", "t0 t1")
    assert group.beat("new") == "epoch 3: t2 t3"


def test_an_upgrade_sends_parked_members_round_again():
    group = Transcript.classic(a="t0 t1", b="t2 t3")
    assert group.classic_join("a") == "parked"
    group.join("new")
    assert group.replies[-1] == ("a", REJOIN)
    assert group.classic_join("a") == "generation 2"


def test_an_upgrade_that_the_log_refuses_leaves_the_classic_group_at_work():
    group = Transcript.classic(a="t0 t1", b="t2 t3")
    group.classic_join("a")
    group.log_error = ErrorCode.MESSAGE_TOO_LARGE
    assert group.join("new") == "MESSAGE_TOO_LARGE"
    assert (group.classic_join("a"), group.classic_join("b")) == ("parked", "generation 2")


def test_a_classic_newcomer_is_called_back_only_when_all_that_it_is_due_is_free():
    group = Transcript.stable("a")
    assert group.classic_join("old", version=4) == "MEMBER_ID_REQUIRED"
    assert (group.classic_join("old", version=4), group.classic_sync("old")) == ("generation 3", "nothing")
    group.beat("a")
    assert group.classic_beat("old") == "NONE"
    group.confirm("a")
    assert group.classic_beat("old") == REJOIN
    assert (group.classic_join("old"), group.classic_sync("old")) == ("generation 3", "t2 t3")


def test_a_classic_members_requests_are_checked_against_its_own_epoch():
    group = mixed()
    assert group.classic_beat("new") == group.classic_sync("new") == "UNKNOWN_MEMBER_ID"
    group.join("third")
    assert group.classic_sync("old") == REJOIN
    group.client("old").epoch = 3
    assert group.classic_beat("old") == group.classic_sync("old") == "ILLEGAL_GENERATION"


@pytest.mark.parametrize(
    "fields", [{"protocol": "other"}, {"protocol_type": "connect"}, {"protocols": [OfferedProtocol("range", b"?")]}]
)
def test_a_classic_joiner_must_be_a_consumer_that_shares_an_assignor_with_its_kind(fields):
    assert mixed().classic_join("odd", **fields) == "INCONSISTENT_GROUP_PROTOCOL"


@pytest.mark.parametrize("owed", ["join", "sync"])
def test_a_classic_member_that_beats_but_does_not_follow_is_dropped_at_its_rebalance_timeout(owed):
    group = Transcript.classic(old="t0 t1 t2 t3")
    group.join("new")
    assert group.classic_beat("old") == REJOIN
    if owed == "sync":
        group.classic_join("old")
    group.wait(REBALANCE_MS - 1, lambda: (group.classic_beat("old"), group.beat("new")))
    assert len(group.group.members) == 2
    group.wait(1)
    assert group.beat("new") == "epoch 3: t0 t1 t2 t3"


def test_a_classic_member_has_the_session_that_it_asked_for():
    group = Transcript.stable("a")
    group.classic_join("old", session_timeout_ms=6000)
    group.wait(6000)
    assert list(group.group.members) == ["a"]


def test_leave_group_removes_members_of_either_protocol():
    group = Transcript.stable("a", "b", "c", static=True)
    leaving = (
        LeavingMember("", "a"),
        LeavingMember("b"),
        LeavingMember("b"),
        LeavingMember("x", "c"),
        LeavingMember("x"),
    )
    assert group.classic_leave(*leaving) == ["NONE", "NONE", "NONE", "FENCED_INSTANCE_ID", "UNKNOWN_MEMBER_ID"]
    assert group.beat("c") == "epoch 5: t0 t1 t2 t3"


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("ending", ["leaves", "falls silent"])
def test_when_the_last_new_member_goes_the_others_commit_and_then_rebalance_as_a_classic_group(ending, restarts):
    group = mixed()
    if ending == "leaves":
        group.beat("new", member_epoch=-1)
    else:
        group.wait(SESSION_MS, lambda: group.classic_beat("old"))
    if restarts:
        group.restart()
    assert group.group.state is State.PREPARING_REBALANCE
    assert (group.classic_beat("old"), group.commit("old", "t0")) == (REJOIN, "NONE")
    assert group.classic_join("old") == "generation 3, leads"
    assert group.beat("new", member_epoch=2) == "GROUP_ID_NOT_FOUND"


def test_a_downgrade_that_a_failover_cut_short_is_finished_by_the_next_coordinator():
    group = mixed()
    group.beat("new", member_epoch=-1)
    group.batches.pop()
    group.restart()
    assert group.classic_join("old") == "generation 3, leads"


def test_static_members_change_protocol_one_by_one_and_keep_their_partitions():
    group = Transcript.classic(static=True, a="t0 t3", b="t1 t2")
    assert group.join("new a", instance_id="a") == "epoch 2: t0 t3"
    assert group.classic_beat("a") == "FENCED_INSTANCE_ID"
    assert group.join("new b", instance_id="b") == "epoch 2: t1 t2"
    group.beat("new a", member_epoch=-2)
    assert (group.classic_join("old a", instance_id="a"), group.classic_sync("old a")) == ("generation 2", "t0 t3")
    group.beat("new b", member_epoch=-2)
    assert group.classic_join("old b", instance_id="b") == "parked"
    assert (group.classic_beat("old a"), group.classic_join("old a")) == (REJOIN, "generation 3")
    assert len(group.group.members) == 2


@pytest.mark.parametrize(
    ("policy", "upgrades", "admits_classic", "downgrades"),
    [
        ("bidirectional", True, True, True),
        ("upgrade", True, True, False),
        ("downgrade", False, True, True),
        ("disabled", False, False, False),
    ],
)
def test_the_policy_says_which_way_a_group_with_members_may_move(policy, upgrades, admits_classic, downgrades):
    group = Transcript.classic(old="t0", settings={"migration_policy": policy})
    assert (group.join("new") != "GROUP_ID_NOT_FOUND") == upgrades
    group = Transcript.stable("new", migration_policy=policy)
    assert (group.classic_join("old") != "INCONSISTENT_GROUP_PROTOCOL") == admits_classic
    group.beat("new", member_epoch=-1)
    assert ("g" in group.state.groups) == downgrades


def test_classic_members_left_in_a_consumer_group_are_still_assigned_by_the_broker():
    group = mixed(migration_policy="upgrade")
    group.beat("new", member_epoch=-1)
    assert group.classic_beat("old") == REJOIN
    assert (group.classic_join("old"), group.classic_sync("old")) == ("generation 3", "t0 t1 t2 t3")


def test_an_empty_group_changes_protocol_under_any_policy_and_keeps_its_offsets():
    group = Transcript(migration_policy="disabled")
    group.commit("tool", "t0", -1)
    assert group.join("new") == "epoch 2: t0 t1 t2 t3"
    group.beat("new", member_epoch=-1)
    assert group.classic_join("refused", session_timeout_ms=1) == "INVALID_SESSION_TIMEOUT"
    assert list(group.state.consumer_groups) == ["g"]
    assert group.classic_join("old") == "generation 1, leads"
    group.restart()
    assert (group.group.state, list(group.state.offsets["g"])) == (State.EMPTY, ["t"])


@pytest.mark.parametrize(
    ("join", "user_data"),
    [
        ({"protocol_type": "connect"}, None),
        ({"protocols": [OfferedProtocol("range", b"?")]}, None),
        ({"protocol": "stream"}, b"tasks"),
    ],
)
def test_a_group_that_the_broker_could_not_assign_stays_classic(join, user_data):
    group = Transcript()
    group.classic_join("old", **join)
    group.classic_sync("old", user_data, old="t0")
    assert (group.join("new"), group.classic_beat("old")) == ("GROUP_ID_NOT_FOUND", "NONE")


def test_data_that_a_stock_assignor_passes_along_does_not_hold_a_group_back():
    group = Transcript()
    group.classic_join("old", protocol="cooperative-sticky")
    group.classic_sync("old", b"an echo of the subscription's", old="t0 t1")
    assert group.join("new") == "epoch 2: t2 t3"
