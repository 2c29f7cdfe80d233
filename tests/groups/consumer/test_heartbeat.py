"""Members of the consumer protocol: joining, handing partitions over, leaving, and being dropped."""

import pytest

from ottla.groups.consumer.membership import DROP_RETRY_MS
from ottla.groups.effects import NEVER
from ottla.protocol.errors import ErrorCode
from tests.groups.consumer.transcript import Transcript
from tests.groups.transcript import REBALANCE_MS, SESSION_MS


def test_the_first_member_gets_everything_at_once_and_then_hears_no_news():
    group = Transcript()
    assert group.join("a", "tu") == "epoch 2: t0 t1 t2 t3 u0 u1"
    written = len(group.batches)
    assert group.confirm("a") == group.beat("a") == "epoch 2"
    assert (len(group.batches), group.group.state) == (written, "Stable")


def test_a_partition_moves_only_once_its_owner_omits_it():
    group = Transcript.stable("a")
    assert group.join("b") == "epoch 3: nothing"
    assert group.beat("a") == "epoch 2: t0 t1"
    assert group.beat("a") == group.beat("a", "t0 t1 t2") == "epoch 2"
    assert (group.beat("b"), group.group.state) == ("epoch 3", "Reconciling")
    assert group.beat("a", "t0 t1") == "epoch 3"
    assert (group.beat("b"), group.group.state) == ("epoch 3: t2 t3", "Stable")


def test_a_member_that_is_not_concerned_keeps_its_partitions_and_each_is_handed_on_as_it_comes_free():
    group = Transcript()
    group.set_topics(t=6, u=2)
    for name, topics in {"a": "t", "b": "t", "other": "u"}.items():
        group.join(name, topics)
    for name in "abab":
        group.confirm(name)
    assert group.join("c") == "epoch 5: nothing"
    assert group.beat("other") == "epoch 5"
    assert (group.beat("a"), group.confirm("a"), group.beat("c")) == ("epoch 4: t0 t1", "epoch 5", "epoch 5: t2")
    assert (group.beat("b"), group.confirm("b"), group.beat("c")) == ("epoch 4: t3 t4", "epoch 5", "epoch 5: t2 t5")


def test_what_a_member_never_took_up_need_not_be_revoked():
    group = Transcript.stable("a")
    group.join("b")
    assert group.beat("a", "t0") == "epoch 3: t0 t1"
    assert group.beat("b") == "epoch 3: t2 t3"


def test_a_member_that_leaves_frees_its_partitions_and_is_then_unknown():
    group = Transcript.stable("a", "b")
    assert group.beat("b", member_epoch=-1) == "epoch -1"
    assert group.beat("b", member_epoch=-1) == group.beat("b", member_epoch=3) == "UNKNOWN_MEMBER_ID"
    assert group.beat("a") == "epoch 4: t0 t1 t2 t3"
    group.beat("a", member_epoch=-1)
    assert (group.group.state, group.group.wake_at_ms, group.group.holders) == ("Empty", NEVER, {})
    assert group.join("c") == "epoch 6: t0 t1 t2 t3"


def test_a_member_that_missed_a_reply_catches_up_if_it_says_what_it_has():
    group = Transcript.stable("a", "b")
    group.beat("b", member_epoch=-1)
    group.beat("a")
    assert group.beat("a", member_epoch=3) == "FENCED_MEMBER_EPOCH"
    assert group.beat("a", "t0 t1 u0", member_epoch=3) == "FENCED_MEMBER_EPOCH"
    assert group.beat("a", "t0 t1", member_epoch=3) == "epoch 4: t0 t1 t2 t3"


@pytest.mark.parametrize("epoch", [1, 4])
def test_a_member_in_any_other_epoch_is_fenced_and_gets_its_place_back_by_joining(epoch):
    group = Transcript.stable("a", "b")
    assert group.beat("a", "t0 t1", member_epoch=epoch) == "FENCED_MEMBER_EPOCH"
    assert group.join("a") == "epoch 3: t0 t1"


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"group_id": ""}, "INVALID_REQUEST"),
        ({"member_id": " "}, "INVALID_REQUEST"),
        ({"instance_id": ""}, "INVALID_REQUEST"),
        ({"rack_id": ""}, "INVALID_REQUEST"),
        ({"rebalance_timeout_ms": -1}, "INVALID_REQUEST"),
        ({"topic_partitions": None}, "INVALID_REQUEST"),
        ({"subscribed_topic_names": None}, "INVALID_REQUEST"),
        ({"member_epoch": -2}, "INVALID_REQUEST"),
        ({"member_epoch": -3}, "INVALID_REQUEST"),
        ({"server_assignor": "sticky"}, "UNSUPPORTED_ASSIGNOR"),
        ({"subscribed_topic_regex": "["}, "INVALID_REGULAR_EXPRESSION"),
        ({"member_epoch": 1}, "GROUP_ID_NOT_FOUND"),
        ({"member_epoch": -1}, "GROUP_ID_NOT_FOUND"),
    ],
    ids=str,
)
def test_a_bad_first_heartbeat_is_refused_and_creates_nothing(fields, error):
    group = Transcript()
    assert (group.join("a", **fields), group.batches) == (error, [])


def test_a_full_group_takes_only_its_own_members_and_their_successors():
    group = Transcript.stable("a", "b", static=True, consumer_max_size=2)
    assert group.join("c") == "GROUP_MAX_SIZE_REACHED"
    assert group.join("a", instance_id="a") == "epoch 3: t0 t1"
    group.beat("b", member_epoch=-2)
    assert group.join("c", instance_id="b") == "epoch 3: t2 t3"


def test_a_static_member_steps_out_and_its_successor_gets_its_partitions_without_a_new_epoch():
    group = Transcript.stable("a", "b", static=True)
    assert group.join("new", instance_id="b") == "UNRELEASED_INSTANCE_ID"
    assert group.beat("b", member_epoch=-2) == "epoch -2"
    assert group.beat("b", member_epoch=3) == "FENCED_MEMBER_EPOCH"
    assert group.beat("a") == "epoch 3"
    group.restart()
    assert group.join("new", instance_id="b") == "epoch 3: t2 t3"
    assert group.beat("b", member_epoch=3) == "FENCED_INSTANCE_ID"
    assert (group.beat("a"), sorted(group.group.members)) == ("epoch 3", ["a", "new"])


def test_a_static_member_may_come_back_under_the_same_id_but_not_under_another_members():
    group = Transcript.stable("a", "b", static=True)
    group.beat("b", member_epoch=-2)
    assert group.join("a", instance_id="b") == "FENCED_INSTANCE_ID"
    assert group.join("b", instance_id="b") == "epoch 3: t2 t3"


def test_a_static_member_that_steps_out_frees_what_it_was_revoking_and_the_rest_when_its_session_ends():
    group = Transcript.stable("a", static=True)
    group.join("b")
    group.beat("a")
    group.beat("a", member_epoch=-2)
    assert group.beat("b") == "epoch 3: t2 t3"
    group.wait(SESSION_MS - 1)
    assert group.beat("b") == "epoch 3"
    group.wait(1)
    assert group.beat("b") == "epoch 4: t0 t1 t2 t3"


def test_a_successor_does_not_inherit_a_subscription():
    group = Transcript()
    group.join("old", "", instance_id="i", subscribed_topic_regex="t")
    group.plan()
    assert group.beat("old") == "epoch 2: t0 t1 t2 t3"
    group.beat("old", member_epoch=-2)
    assert group.join("new", "u", instance_id="i") == "epoch 3: u0 u1"


def test_a_member_that_beats_but_does_not_let_go_is_dropped_at_its_rebalance_timeout():
    group = Transcript.stable("a")
    group.join("b")
    group.beat("a")
    group.wait(REBALANCE_MS - 1, lambda: (group.beat("a"), group.beat("b")))
    assert group.beat("a") == "epoch 2"
    group.wait(1)
    assert (group.beat("a"), group.beat("b")) == ("UNKNOWN_MEMBER_ID", "epoch 4: t0 t1 t2 t3")


def test_members_that_keep_beating_stay_in_their_epoch():
    group = Transcript.stable("a", "b")
    group.wait(3 * REBALANCE_MS, lambda: (group.beat("a"), group.beat("b")))
    assert group.beat("a") == group.beat("b") == "epoch 3"


def test_any_number_of_silent_members_are_dropped():
    group = Transcript()
    for number in range(60):
        group.join(f"m{number}")
    group.wait(SESSION_MS)
    assert (group.group.members, group.group.targets, group.group.wake_at_ms) == ({}, {}, NEVER)


def test_a_removal_that_the_log_refuses_is_tried_again():
    group = Transcript.stable("a")
    group.log_error = ErrorCode.COORDINATOR_NOT_AVAILABLE
    group.wait(SESSION_MS)
    group.log_error = ErrorCode.NONE
    group.wait(DROP_RETRY_MS - 1)
    assert group.group.state == "Stable"
    group.wait(1)
    assert group.group.state == "Empty"


def test_a_restart_writes_nothing_and_gives_each_member_a_fresh_session():
    group = Transcript.stable("a", "b")
    group.wait(SESSION_MS - 1)
    written = len(group.batches)
    group.restart()
    group.plan()
    group.wait(SESSION_MS - 1)
    assert (group.beat("a"), len(group.batches)) == ("epoch 3", written)
    group.wait(1)
    assert group.beat("b") == "UNKNOWN_MEMBER_ID"


def test_a_restart_carries_on_with_a_revocation_and_its_timeout():
    group = Transcript.stable("a")
    group.join("b")
    group.beat("a")
    group.restart()
    group.wait(REBALANCE_MS - 1, lambda: (group.beat("a"), group.beat("b")))
    assert group.beat("b") == "epoch 3"
    group.wait(1)
    assert group.beat("b") == "epoch 4: t0 t1 t2 t3"
