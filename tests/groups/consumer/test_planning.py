"""Targets follow subscriptions, patterns and topics, also while they are being worked out."""

import pytest

from ottla.groups.consumer import planning
from tests.groups.consumer.transcript import Transcript, spelled
from tests.groups.rig import image_of, topic_of


@pytest.fixture
def large(monkeypatch):
    """From here on, every group counts as large."""
    return lambda: monkeypatch.setattr(planning, "MAX_SIZE_AT_ONCE", 0)


def test_a_topic_is_assigned_once_it_exists_and_followed_as_it_grows_and_goes():
    group = Transcript()
    assert group.join("a", "v") == "epoch 2: nothing"
    group.set_topics(v=1)
    assert group.beat("a") == "epoch 3: v0"
    group.set_topics(v=2)
    assert group.beat("a") == "epoch 4: v0 v1"
    group.set_topics(v=2, unrelated=1)
    assert group.beat("a") == "epoch 4"
    group.set_topics()
    assert (group.beat("a"), group.confirm("a")) == ("epoch 4: nothing", "epoch 5")


def test_a_topic_that_was_replaced_while_nobody_coordinated_is_another_topic():
    group, replacement = Transcript.stable("a"), topic_of("t", 4, id_byte=b"2")
    group.state.image = image_of(replacement)
    group.restart()
    assert (group.beat("a"), group.confirm("a")) == ("epoch 2: nothing", "epoch 3: t0 t1 t2 t3")
    assert {topic_id for topic_id, _ in group.client("a").told} == {replacement.topic_id}


def test_only_a_real_change_of_subscription_raises_the_epoch():
    group = Transcript()
    group.join("a", "tu")
    assert group.beat("a", subscribed_topic_names=["u", "t", "u"], rack_id="rack") == "epoch 2"
    assert (group.beat("a", subscribed_topic_names=["u"]), group.confirm("a")) == ("epoch 2: u0 u1", "epoch 3")


def test_the_assignor_is_the_one_that_most_members_ask_for():
    group = Transcript()
    group.set_topics(t=3, u=3)
    group.join("a", "tu")
    group.join("b", "tu")
    assert [len(group.group.targets[name]) for name in "ab"] == [3, 3]
    group.beat("b", server_assignor="range")
    assert [spelled(group.group.targets[name]) for name in "ab"] == ["t0 t1 u0 u1", "t2 u2"]


def test_ranges_go_by_instance_id_so_that_they_outlast_member_ids():
    group = Transcript(consumer_assignors=("range",))
    for name, instance_id in {"a": None, "b": "second", "c": "first"}.items():
        group.join(name, instance_id=instance_id)
    assert [spelled(group.group.targets[name]) for name in "cba"] == ["t0 t1", "t2", "t3"]
    assert group.join("d", server_assignor="uniform") == "UNSUPPORTED_ASSIGNOR"


def test_a_pattern_is_matched_outside_the_request_and_again_when_topics_change():
    group = Transcript()
    assert group.join("a", "u", subscribed_topic_regex="[tv]") == "epoch 1: nothing"
    assert group.group.state == "Assigning"
    group.plan()
    assert group.beat("a") == "epoch 2: t0 t1 t2 t3 u0 u1"
    group.set_topics(t=4, u=2, v=1, vv=1)
    assert planning.needs_matching(group.state, group.group)
    group.plan()
    assert group.beat("a") == "epoch 3: t0 t1 t2 t3 u0 u1 v0"
    group.restart()
    group.plan()
    assert group.beat("a") == "epoch 3"
    assert not planning.needs_matching(group.state, group.group)


def test_a_pattern_is_forgotten_with_its_last_user():
    group = Transcript()
    for name, pattern in {"a": "t", "b": "t", "c": "u"}.items():
        group.join(name, "", subscribed_topic_regex=pattern)
    group.plan()
    group.beat("a", member_epoch=-1)
    group.beat("c", subscribed_topic_regex="")
    group.plan()
    assert group.group.matches == {"t": ["t"]}
    for name in "cb":
        group.beat(name, member_epoch=-1)
    assert group.group.matches == {}


def test_a_large_group_keeps_to_its_old_targets_until_it_is_planned_but_drops_what_nobody_wants(large):
    group = Transcript()
    group.join("a", "tu")
    large()
    assert group.join("b") == "epoch 2: nothing"
    assert group.beat("a", subscribed_topic_names=["t"]) == "epoch 2: t0 t1 t2 t3"
    assert (group.confirm("a"), group.group.state) == ("epoch 2", "Assigning")
    group.plan()
    assert (group.beat("a"), group.confirm("a"), group.beat("b")) == ("epoch 2: t0 t1", "epoch 4", "epoch 4: t2 t3")


def test_targets_that_were_overtaken_as_they_were_worked_out_are_used_and_then_replaced(large):
    large()
    group = Transcript()
    group.join("a")
    group.join("b")
    next(steps := group.planning())
    group.beat("b", member_epoch=-1)
    group.run(steps)
    assert (group.beat("a"), group.group.state, list(group.group.targets)) == ("epoch 3: t0 t2", "Assigning", ["a"])
    group.plan()
    assert group.beat("a") == "epoch 4: t0 t1 t2 t3"


def test_a_static_member_that_restarts_while_its_target_is_worked_out_still_gets_it(large):
    large()
    group = Transcript()
    group.join("old", instance_id="i")
    next(steps := group.planning())
    group.beat("old", member_epoch=-2)
    group.join("new", instance_id="i")
    group.run(steps)
    assert (group.beat("new"), group.group.state) == ("epoch 2: t0 t1 t2 t3", "Stable")
