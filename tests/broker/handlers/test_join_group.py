"""JoinGroup over the wire, and whole rebalances."""

import msgspec
import pytest

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.join_group import JoinedMember, JoinGroupResponse
from tests.broker.handlers.group_requests import SESSION_MS, Group, every_version, join_request, sync_request
from tests.support.waiting import wait_until


@every_version(apis.JOIN_GROUP)
def test_a_lone_member_leads_generation_1_after_confirming_its_id_from_version_4(wire, version):
    group = Group(wire)
    joined = group.join(version=version)
    member_id = joined.member_id
    assert member_id.startswith("wire-")
    if version >= 4:
        no_protocol = None if version >= 7 else ""
        assert joined == JoinGroupResponse(0, ErrorCode.MEMBER_ID_REQUIRED, -1, None, no_protocol, member_id=member_id)
        joined = group.join(member_id, version=version)
    protocol_type, members = "consumer" if version >= 7 else None, [JoinedMember(member_id, None, b"\xffsubscription")]
    assert joined == JoinGroupResponse(0, 0, 1, protocol_type, "range", member_id, False, member_id, members)


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"group_id": ""}, ErrorCode.INVALID_GROUP_ID),
        ({"session_timeout_ms": 5999}, ErrorCode.INVALID_SESSION_TIMEOUT),
        ({"member_id": "stranger"}, ErrorCode.UNKNOWN_MEMBER_ID),
        ({"protocol_type": "connect"}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
    ],
)
def test_a_bad_join_is_refused(wire, fields, error):
    group = Group(wire)
    group.join_alone()
    assert wire.call(apis.JOIN_GROUP, msgspec.structs.replace(join_request(group.id), **fields)).error_code == error


def test_two_members_rebalance_and_each_gets_its_own_assignment(broker, wire):
    group, second = Group(wire), broker.connect()
    first = group.join_alone()
    second.send(apis.JOIN_GROUP, join_request(group.id), 3)
    wait_until(lambda: group.heartbeat(first) == ErrorCode.REBALANCE_IN_PROGRESS, "the rebalance")
    leader, follower = group.join(first.member_id), second.receive()
    assert {member.member_id for member in leader.members} == {leader.member_id, follower.member_id}
    assert (follower.generation_id, follower.leader, follower.members) == (2, first.member_id, [])

    second.send(apis.SYNC_GROUP, sync_request(group.id, follower))
    assignments = [(leader.member_id, b"one"), (follower.member_id, b"two")]
    assert wire.call(apis.SYNC_GROUP, sync_request(group.id, leader, assignments)).assignment == b"one"
    assert second.receive().assignment == b"two"


def test_a_join_waits_for_a_dead_member_until_its_session_ends(broker, wire):
    group, second = Group(wire), broker.connect()
    group.join_alone()
    second.send(apis.JOIN_GROUP, join_request(group.id), 3)
    wait_until(lambda: group.describe().group_state == "PreparingRebalance", "the rebalance")
    broker.advance_clock(SESSION_MS)
    joined = second.receive()
    assert (joined.generation_id, [member.member_id for member in joined.members]) == (2, [joined.member_id])


@pytest.mark.parametrize("version", [5, 9])
def test_a_returning_static_leader_keeps_its_generation_and_fences_its_old_id(wire, version):
    group = Group(wire)
    old = group.join_alone("instance")
    new = group.join(instance_id="instance", version=version)
    assert (new.error_code, new.generation_id, new.skip_assignment) == (0, 1, version >= 9)
    assert new.leader == (new.member_id if version >= 9 else old.member_id)
    assert wire.call(apis.SYNC_GROUP, sync_request(group.id, new)).assignment == b"work"
    assert group.heartbeat(old, "instance") == ErrorCode.FENCED_INSTANCE_ID


def test_a_restart_keeps_the_generation_the_assignment_and_the_offsets(broker, wire):
    wire.create_topic("t")
    group = Group(wire)
    joined = group.join_alone()
    assert group.commit("t", 42, generation=1, member_id=joined.member_id) == 0
    before = group.describe()

    group = Group(broker.restart().connect())
    assert group.heartbeat(joined) == 0
    assert group.describe() == before
    assert group.offsets() == {("t", 0): (42, "")}
