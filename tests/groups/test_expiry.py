"""Offsets that expire, and offsets that an admin deletes."""

import pytest

from ottla.groups import admin, expiry, offsets
from ottla.groups.effects import Moment
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Identity, Marker
from ottla.protocol.messages.join_group import OfferedProtocol
from ottla.protocol.messages.leave_group import LeavingMember
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_delete import OffsetDeleteRequest, PartitionToDelete, TopicToDelete
from tests.groups.consumer.transcript import Transcript
from tests.groups.rig import offsets_of, with_rig
from tests.groups.transcript import CHECK_INTERVAL_MS, RETENTION_MS

PRODUCER = Identity(7, 0)
either_protocol = pytest.mark.parametrize("protocol", ["classic", "consumer"])


def reading_t(protocol):
    """Member "a" reads t, and has committed t0 and u0."""
    group = Transcript.classic(a="t0 t1 t2 t3") if protocol == "classic" else Transcript.stable("a")
    assert group.commit("a", "t0 u0") == "NONE"
    return group


def leave(group):
    group.classic_leave(LeavingMember(group.client("a").member_id))


def kept(group):
    stored = group.state.offsets.get("g", {})
    names = " ".join(f"{topic}{index}" for topic in sorted(stored) for index in sorted(stored[topic]))
    return names if names or group.group else "no group"


def after(group, duration_ms):
    """Moves the date alone, so that no session ends, and looks for expired offsets."""
    group.now = Moment(group.now.monotonic_ms, group.now.timestamp_ms + duration_ms)
    group.carry_out(expiry.expire_offsets(group.state, group.now, "g"))
    return kept(group)


def end_transaction(group, commits):
    group.state.replay_marker(Marker(*PRODUCER, coordinator_epoch=0, commits=commits))


def delete(group, *names):
    topics = [TopicToDelete(name[0], [PartitionToDelete(int(name[1:]))]) for name in names]
    try:
        response, effects = expiry.delete_offsets(group.state, OffsetDeleteRequest("g", topics))
    except Refusal as refusal:
        return refusal.code.name
    group.carry_out(effects)
    return [ErrorCode(topic.partitions[0].error_code).name for topic in response.topics]


def test_a_standalone_committers_offsets_expire_one_by_one_and_the_group_with_the_last():
    group = Transcript()
    group.commit("alone", "t0 t1", -1)
    assert after(group, 1000) == "t0 t1"
    group.commit("alone", "t1", -1)
    assert after(group, RETENTION_MS - 1001) == "t0 t1"
    assert after(group, 1) == "t1"
    assert after(group, 1000) == "no group"


@either_protocol
def test_a_live_group_loses_only_the_offsets_of_topics_that_it_no_longer_reads(protocol):
    group = reading_t(protocol)
    assert after(group, RETENTION_MS - 1) == "t0 u0"
    group.restart()
    assert after(group, 1) == after(group, 10 * RETENTION_MS) == "t0"


@either_protocol
def test_an_empty_groups_offsets_are_kept_for_the_whole_period_from_when_it_emptied(protocol):
    group = reading_t(protocol)
    after(group, 3 * RETENTION_MS)
    leave(group)
    group.restart()
    assert after(group, RETENTION_MS - 1) == "t0"
    assert after(group, 1) == "no group"
    assert [value for value in dict(group.log).values() if value is not None] == []


@either_protocol
def test_an_offset_that_is_reset_in_a_long_empty_group_gets_the_whole_period(protocol):
    group = reading_t(protocol)
    leave(group)
    after(group, RETENTION_MS - 1)
    group.commit("tool", "t1", -1)
    assert after(group, RETENTION_MS - 1) == "t1"


@either_protocol
def test_an_empty_group_without_offsets_goes_at_the_next_check(protocol):
    group = Transcript.classic(a="t0") if protocol == "classic" else Transcript.stable("a")
    assert after(group, RETENTION_MS) == ""
    leave(group)
    assert after(group, 0) == "no group"


@pytest.mark.parametrize("state", ["rebalancing", "being joined", "matching", "connect", "unreadable"])
def test_nothing_expires_while_it_is_unknown_what_the_members_read(state):
    group = Transcript()
    group.commit("tool", "u0", -1)
    match state:
        case "rebalancing":
            group.classic_join("a")
        case "being joined":
            group.classic_join("a", version=4)
        case "matching":
            group.join("a", "", subscribed_topic_regex="u")
        case _:
            odd = {"protocol_type": "connect"} if state == "connect" else {"protocols": [OfferedProtocol("p", b"?")]}
            group.classic_join("a", **odd)
            group.classic_sync("a")
    assert after(group, 2 * RETENTION_MS) == "u0"


def test_a_topic_that_a_pattern_matches_counts_as_read():
    group = Transcript()
    group.commit("tool", "t0 u0", -1)
    group.join("a", "", subscribed_topic_regex="u")
    group.plan()
    assert delete(group, "u0") == ["GROUP_SUBSCRIBED_TO_TOPIC"]
    assert after(group, RETENTION_MS) == "u0"


@pytest.mark.parametrize("retention_ms", [5, 3 * RETENTION_MS])
def test_an_old_client_may_name_its_own_retention(retention_ms):
    group = Transcript()
    request = OffsetCommitRequest("g", -1, "", None, retention_ms, [TopicCommit("t", partitions=[PartitionCommit(0)])])
    group.carry_out(offsets.commit(group.state, group.now, group.state.image, request, by_id=False)[1])
    group.restart()
    assert (after(group, retention_ms - 1), after(group, 1)) == ("t0", "no group")


@pytest.mark.parametrize(("commits", "left"), [(True, "t0"), (False, "no group")])
def test_an_open_transaction_keeps_its_partitions_offset_and_the_group(commits, left):
    group = Transcript()
    group.commit("alone", "t0 t1", -1)
    after(group, RETENTION_MS - 1)
    group.commit("alone", "t0", -1, PRODUCER)
    assert after(group, 1) == "t0"
    end_transaction(group, commits)
    assert after(group, 0) == left


def test_a_group_that_has_only_pending_offsets_does_not_expire():
    group = Transcript()
    group.commit("alone", "t0", -1, PRODUCER)
    assert after(group, 2 * RETENTION_MS) == ""


@either_protocol
def test_an_offset_can_be_deleted_unless_a_member_reads_its_topic(protocol):
    group = reading_t(protocol)
    unknown = "UNKNOWN_TOPIC_OR_PARTITION"
    assert delete(group, "t0", "u0", "u1", "u2", "v0") == [
        "GROUP_SUBSCRIBED_TO_TOPIC",
        "NONE",
        "NONE",
        unknown,
        unknown,
    ]
    assert (kept(group), len(group.batches[-1])) == ("t0", 1)
    leave(group)
    assert (delete(group, "t0"), kept(group)) == (["NONE"], "")


def test_offsets_cannot_be_deleted_from_no_group_or_from_under_members_that_are_not_understood():
    assert delete(Transcript(), "t0") == "GROUP_ID_NOT_FOUND"
    connect, unreadable = Transcript(), Transcript()
    connect.classic_join("a", protocol_type="connect")
    unreadable.classic_join("a", protocols=[OfferedProtocol("p", b"?")])
    assert (delete(connect, "u0"), delete(unreadable, "u0")) == ("NON_EMPTY_GROUP", ["GROUP_SUBSCRIBED_TO_TOPIC"])


@either_protocol
@pytest.mark.parametrize(("deleted", "left"), [("offset", "t0 u0"), ("group", "no group")])
def test_a_deletion_also_cancels_an_offset_that_is_pending(protocol, deleted, left):
    group = reading_t(protocol)
    group.commit("a", "u1", producer=PRODUCER)
    leave(group)
    if deleted == "offset":
        delete(group, "u1")
    else:
        group.carry_out(admin.delete(group.state, "g"))
    end_transaction(group, commits=True)
    assert kept(group) == left


@with_rig
async def test_the_coordinator_looks_for_expired_offsets_at_its_interval_and_again_after_a_refusal(rig):
    async def next_check():
        await rig.settle()
        rig.clock.advance(CHECK_INTERVAL_MS)
        await rig.settle()

    rig.commit({0: 5})
    for _ in range(RETENTION_MS // CHECK_INTERVAL_MS - 1):
        await next_check()
    rig.partition.error = ErrorCode.NOT_ENOUGH_REPLICAS
    await next_check()
    assert offsets_of(rig.fetch()) == {("t", 0): 5}
    rig.partition.error = ErrorCode.NONE
    await next_check()
    assert (offsets_of(rig.fetch()), (await rig.groups.list_groups()).groups) == ({}, [])
