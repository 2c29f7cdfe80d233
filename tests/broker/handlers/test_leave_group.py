"""LeaveGroup over the wire."""

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.leave_group import LeaveGroupRequest, LeavingMember, LeftMember
from tests.broker.handlers.group_requests import Group, every_version


@every_version(apis.LEAVE_GROUP)
def test_a_member_leaves_once_and_its_error_moves_to_a_list_in_version_3(wire, version):
    group = Group(wire)
    member_id = group.join_alone().member_id
    request = LeaveGroupRequest(group.id, member_id, [LeavingMember(member_id)])
    for error in (ErrorCode.NONE, ErrorCode.UNKNOWN_MEMBER_ID):
        response = wire.call(apis.LEAVE_GROUP, request, version)
        expected = (0, [LeftMember(member_id, None, error)]) if version >= 3 else (error, [])
        assert (response.error_code, response.members) == expected
    assert group.describe().group_state == "Empty"


def test_a_static_member_is_removed_by_its_instance_id(wire):
    group = Group(wire)
    group.join_alone("instance")
    request = LeaveGroupRequest(group.id, members=[LeavingMember("", "other"), LeavingMember("", "instance")])
    assert wire.call(apis.LEAVE_GROUP, request).members == [
        LeftMember("", "other", ErrorCode.UNKNOWN_MEMBER_ID),
        LeftMember("", "instance", 0),
    ]
    assert group.describe().members == []
