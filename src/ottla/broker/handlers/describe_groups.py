"""DescribeGroups: the state and members of each group that is named, once."""

from ottla.broker.in_turn import asked_in_turn
from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_groups import DescribeGroupsRequest, DescribeGroupsResponse
from ottla.protocol.operations import GROUP_OPERATIONS


async def handle(broker: Services, call: Call, request: DescribeGroupsRequest) -> DescribeGroupsResponse:
    groups = await asked_in_turn(broker, broker.groups.describe, dict.fromkeys(request.groups))
    for group in groups:
        if group.error_code == ErrorCode.GROUP_ID_NOT_FOUND and call.version < 6:
            group.error_code = ErrorCode.NONE  # Its state, "Dead", is all that older clients are told.
        if request.include_authorized_operations and not group.error_code:
            group.authorized_operations = GROUP_OPERATIONS
    return DescribeGroupsResponse(groups=groups)
