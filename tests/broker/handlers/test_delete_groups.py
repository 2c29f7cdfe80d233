"""DeleteGroups over the wire."""

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from ottla.protocol.messages.leave_group import LeaveGroupRequest
from tests.broker.handlers.group_requests import Group, every_version


@every_version(apis.DELETE_GROUPS)
def test_only_a_group_without_members_is_deleted(wire, version):
    wire.create_topic("t")
    live, idle = Group(wire, "live"), Group(wire, "idle")
    live.join_alone()
    idle.commit("t", 1)
    response = wire.call(apis.DELETE_GROUPS, DeleteGroupsRequest([live.id, idle.id, "unknown"]), version)
    assert {result.group_id: result.error_code for result in response.results} == {
        live.id: ErrorCode.NON_EMPTY_GROUP,
        idle.id: ErrorCode.NONE,
        "unknown": ErrorCode.GROUP_ID_NOT_FOUND,
    }
    assert (live.describe().group_state, idle.describe().group_state, idle.offsets()) == ("Stable", "Dead", {})


def test_a_deleted_group_stays_deleted_after_a_restart_and_starts_again_at_generation_1(broker, wire):
    wire.create_topic("t")
    group = Group(wire)
    wire.call(apis.LEAVE_GROUP, LeaveGroupRequest(group.id, group.join_alone().member_id), 0)
    assert group.commit("t", 1) == 0
    assert wire.call(apis.DELETE_GROUPS, DeleteGroupsRequest([group.id])).results[0].error_code == 0

    group = Group(broker.restart().connect())
    assert (group.describe().group_state, group.offsets()) == ("Dead", {})
    assert group.join().generation_id == 1
