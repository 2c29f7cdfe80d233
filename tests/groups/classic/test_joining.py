"""Who may join a classic group, and what a join sets off."""

import pytest

from ottla.groups.classic import joining
from ottla.groups.classic.group import State
from tests.groups.transcript import SESSION_MS, Transcript


def test_a_lone_member_leads_the_first_generation_at_once():
    group = Transcript()
    assert group.join("a") == ["a: generation 1, leads a-1"]
    assert group.sync("a", a="A") == ["log: generation 1, a-1=A", "a: assigned A"]
    assert group.group.state is State.STABLE


def test_from_version_4_a_member_is_given_its_id_before_it_joins():
    group = Transcript()
    assert group.join("a", version=4) == ["a: MEMBER_ID_REQUIRED, a-1"]
    assert (group.group.state, group.group.members) == (State.EMPTY, {})
    assert group.join("a", version=4) == ["a: generation 1, leads a-1"]


def test_a_newcomer_waits_until_the_others_have_joined_again():
    group = Transcript.stable("a", "b")
    assert group.join("c") == []
    assert group.heartbeat("a") == "REBALANCE_IN_PROGRESS"
    assert group.join("b") == []
    assert group.join("a") == [
        "a: generation 2, leads a-1 b-2 c-3",
        "b: generation 2, follows a-1",
        "c: generation 2, follows a-1",
    ]


def test_a_rebalance_waits_for_a_member_that_has_been_given_an_id():
    group = Transcript.stable("a")
    group.join("b", version=4)
    assert group.heartbeat("a") == "NONE"
    assert group.join("a") == []
    assert group.join("b", version=4) == ["a: generation 2, leads a-1 b-2", "b: generation 2, follows a-1"]


def test_the_leader_joining_again_starts_a_generation_and_a_follower_does_not():
    group = Transcript.stable("a", "b")
    assert group.join("b") == ["b: generation 1, follows a-1"]
    assert group.heartbeat("a") == "NONE"
    assert group.join("a") == []
    assert group.heartbeat("b") == "REBALANCE_IN_PROGRESS"


def test_a_follower_with_new_metadata_starts_a_rebalance_as_a_cooperative_assignor_needs():
    group = Transcript.stable("a", "b")
    assert group.join("b", metadata=" owning less") == []
    group.join("a")
    assert [member.metadata for member in group.replies[-2].members] == [b"range", b"range owning less"]


def test_a_join_whose_reply_was_lost_is_answered_again_before_the_sync():
    group = Transcript()
    group.join("a")
    assert group.join("a") == ["a: generation 1, leads a-1"]
    assert group.join("a", metadata="new") == ["a: generation 2, leads a-1"]


def test_a_repeated_join_displaces_the_parked_one():
    group = Transcript.stable("a", "b")
    group.join("a")
    assert group.join("a") == ["a: REBALANCE_IN_PROGRESS"]
    assert group.join("b") == ["a: generation 2, leads a-1 b-2", "b: generation 2, follows a-1"]


@pytest.mark.parametrize(
    ("offers", "elected"),
    [
        (["xy", "yx", "yx"], "y"),
        (["xy", "yx"], "x"),
        (["xy", "xy", "y"], "y"),
        (["zxy", "zyx", "yx"], "y"),
    ],
)
def test_members_elect_the_favourite_among_the_protocols_that_all_offer(offers, elected):
    group = Transcript(initial_rebalance_delay_ms=1)
    for name, protocols in zip("abc", offers, strict=False):
        group.join(name, protocols)
    group.wait(1)
    assert {reply.protocol_name for reply in group.replies} == {elected}
    assert {member.metadata for member in group.replies[0].members} == {elected.encode()}


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"session_timeout_ms": 5999}, "INVALID_SESSION_TIMEOUT"),
        ({"session_timeout_ms": 60_001}, "INVALID_SESSION_TIMEOUT"),
        ({"member_id": "stranger"}, "UNKNOWN_MEMBER_ID"),
        ({"protocol_type": ""}, "INCONSISTENT_GROUP_PROTOCOL"),
        ({"protocols": []}, "INCONSISTENT_GROUP_PROTOCOL"),
        ({"protocols": ["range", *map(str, range(100))]}, "INVALID_REQUEST"),
        ({"protocols": ["range", "\ufffd" * 11_000]}, "INVALID_REQUEST"),
        ({"instance": "\ufffd" * 11_000}, "INVALID_REQUEST"),
    ],
)
def test_a_refused_join_creates_no_group_and_disturbs_none(fields, error):
    unborn, stable = Transcript(), Transcript.stable("a")
    assert unborn.join("b", **fields) == stable.join("b", **fields) == [f"b: {error}"]
    assert unborn.state.groups == {}
    assert stable.heartbeat("a") == "NONE"


def test_only_an_empty_group_takes_another_protocol_or_protocol_type():
    group = Transcript.stable("a")
    assert group.join("b", ["sticky"]) == ["b: INCONSISTENT_GROUP_PROTOCOL"]
    assert group.join("b", protocol_type="connect") == ["b: INCONSISTENT_GROUP_PROTOCOL"]
    group.leave("a")
    assert group.join("b", ["sticky"], protocol_type="connect") == ["b: generation 3, leads b-4"]
    assert group.replies[-1].protocol_type == "connect"


def test_the_longest_client_id_still_gets_a_member_id_that_can_be_stored():
    group, name = Transcript(), "x" * 32767
    group.join(name)
    group.sync(name)
    group.restart()
    assert [(member.member_id, member.client_id) for member in group.group.members.values()] == [
        ("x" * 255 + "-1", name)
    ]


def test_a_full_group_refuses_a_newcomer_without_rebalancing():
    group = Transcript.stable("a", "b", max_size=2)
    assert group.join("c") == ["c: GROUP_MAX_SIZE_REACHED"]
    assert group.heartbeat("a") == "NONE"


def test_in_a_rebalance_the_places_of_a_full_group_go_to_those_who_come_first():
    group = Transcript.stable("a", "b", max_size=2)
    assert group.join("a") == group.join("c") == []
    assert group.join("b") == [
        "b: GROUP_MAX_SIZE_REACHED",
        "a: generation 2, leads a-1 c-3",
        "c: generation 2, follows a-1",
    ]


def test_the_oldest_pending_id_makes_way_at_the_limit(monkeypatch):
    monkeypatch.setattr(joining, "MAX_PENDING_MEMBERS", 2)
    group = Transcript()
    for name in "abc":
        group.join(name, version=4)
    assert list(group.group.pending) == ["b-2", "c-3"]
    assert group.join("a", version=4) == ["a: UNKNOWN_MEMBER_ID"]


def test_a_static_member_joins_without_asking_for_an_id():
    assert Transcript().join("a", version=9, instance="i") == ["a: generation 1, leads i-1"]


def test_a_returning_static_member_keeps_generation_and_assignment_and_fences_its_old_id():
    group = Transcript.stable("a", "b", static=True)
    assert group.join("new", instance="b") == ["log: generation 1, a-1=A b-3=B", "new: generation 1, follows a-1"]
    assert group.sync("new") == ["new: assigned B"]
    assert group.heartbeat("a") == "NONE"
    assert group.heartbeat("b") == group.commit("b") == "FENCED_INSTANCE_ID"
    assert group.join("b") == group.sync("b") == ["b: FENCED_INSTANCE_ID"]


@pytest.mark.parametrize(
    ("version", "told"), [(9, "leads b-2 a-3, skips assignment"), (8, "follows a-1")], ids=["v9", "v8"]
)
def test_a_returning_static_leader_is_kept_from_assigning(version, told):
    group = Transcript.stable("a", "b", static=True)
    assert group.join("new", instance="a", version=version)[-1] == f"new: generation 1, {told}"
    assert group.sync("new") == ["new: assigned A"]
    assert group.group.leader == "a-3"


def test_a_static_member_that_returns_between_join_and_sync_starts_the_rebalance_over():
    group = Transcript.stable("a", "b", static=True)
    group.join("a")
    group.join("b")
    assert group.sync("b") == []
    assert group.join("new", instance="b") == ["b: FENCED_INSTANCE_ID"]
    assert group.sync("a", a="A", b="B") == ["a: REBALANCE_IN_PROGRESS"]
    assert group.join("a") == ["a: generation 3, leads a-1 b-3", "new: generation 3, follows a-1"]


def test_a_static_member_that_returns_with_a_new_favourite_protocol_starts_a_rebalance():
    group = Transcript.stable("a", static=True)
    assert group.join("new", ["sticky", "range"], instance="a") == ["new: generation 2, leads a-2"]
    assert group.replies[-1].protocol_name == "sticky"


def test_a_static_member_may_return_to_a_full_group():
    group = Transcript.stable("a", static=True, max_size=1)
    group.wait(SESSION_MS - 1)
    assert group.join("new", instance="a")[-1] == "new: generation 1, follows a-1"
    assert group.wait(SESSION_MS - 1) == []
