"""LeaveGroup: removes the sender or, from version 3, any members that it names."""

from ottla.broker.services import Call, Services
from ottla.groups.answers import Answer, then
from ottla.protocol.messages.leave_group import LeaveGroupRequest, LeaveGroupResponse, LeavingMember


def handle(broker: Services, call: Call, request: LeaveGroupRequest) -> Answer[LeaveGroupResponse]:
    if call.version >= 3:
        return broker.groups.leave(request.group_id, request.members)
    return then(broker.groups.leave(request.group_id, [LeavingMember(request.member_id)]), _for_one_member)


def _for_one_member(response: LeaveGroupResponse) -> LeaveGroupResponse:
    return LeaveGroupResponse(error_code=response.error_code or response.members[0].error_code)
