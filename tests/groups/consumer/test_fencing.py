"""Member epochs in commits, transactional commits and offset fetches."""

import pytest

from ottla.groups import offsets
from ottla.protocol.errors import Refusal
from ottla.protocol.markers import NOBODY, Identity
from ottla.protocol.messages.offset_fetch import WantedGroup
from tests.groups.consumer.transcript import Transcript

PRODUCER = Identity(7, 0)
plain_or_transactional = pytest.mark.parametrize("producer", [NOBODY, PRODUCER], ids=["plain", "transactional"])


@plain_or_transactional
def test_a_commit_must_come_from_a_member_and_not_from_a_later_epoch(producer):
    group = Transcript.stable("a")
    assert group.commit("a", "t0 u1", producer=producer) == "NONE"
    assert group.commit("a", "t0", 3, producer) == "STALE_MEMBER_EPOCH"
    assert group.commit("stranger", "t0", 2, producer) == "UNKNOWN_MEMBER_ID"
    assert (list(group.state.groups), list(group.state.consumer_groups)) == ([], ["g"])


@plain_or_transactional
def test_a_commit_from_an_earlier_epoch_stands_only_for_partitions_held_ever_since(producer):
    group = Transcript.stable("a")
    group.join("b")
    group.beat("a")
    assert group.commit("a", "t0 t3", producer=producer) == "NONE"
    group.confirm("a")
    assert group.commit("a", "t0 t1 t99", 2, producer) == "NONE"
    assert group.commit("a", "t0 t3", 2, producer) == "STALE_MEMBER_EPOCH"
    group.beat("b", member_epoch=-1)
    assert group.beat("a") == "epoch 4: t0 t1 t2 t3"
    group.restart()
    assert group.commit("a", "t0", 2, producer) == "NONE"
    assert group.commit("a", "t3", 3, producer) == "STALE_MEMBER_EPOCH"


def test_a_commit_with_no_epoch_needs_an_empty_group_or_a_transaction():
    group = Transcript.stable("a")
    assert group.commit("tool", "t0", -1) == "UNKNOWN_MEMBER_ID"
    assert group.commit("tool", "t0", -1, PRODUCER) == "NONE"
    group.beat("a", member_epoch=-1)
    assert group.commit("tool", "t0", -1) == "NONE"


def test_only_classic_members_commit_in_old_versions_and_they_hear_of_generations():
    group = Transcript.stable("a")
    group.classic_join("old")
    assert group.commit("a", "t0", has_member_epochs=False) == "UNSUPPORTED_VERSION"
    assert group.commit("old", "t0", has_member_epochs=False) == "NONE"
    assert group.commit("old", "t0", 4) == group.commit("old", "t0", 2) == "ILLEGAL_GENERATION"


@pytest.mark.parametrize(
    ("member_id", "epoch", "error"),
    [
        ("a", 2, "NONE"),
        (None, -1, "NONE"),
        ("a", 1, "STALE_MEMBER_EPOCH"),
        ("a", -1, "STALE_MEMBER_EPOCH"),
        ("b", 2, "UNKNOWN_MEMBER_ID"),
        (None, 2, "UNKNOWN_MEMBER_ID"),
    ],
)
def test_a_member_fetches_offsets_in_its_own_epoch_and_a_tool_in_none(member_id, epoch, error):
    state = Transcript.stable("a").state
    try:
        offsets.fetch(state, state.image, WantedGroup("g", member_id, epoch), by_id=False)
        outcome = "NONE"
    except Refusal as refusal:
        outcome = refusal.code.name
    assert outcome == error
