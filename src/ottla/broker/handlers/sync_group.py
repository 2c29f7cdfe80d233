"""SyncGroup: parks a member until its leader's assignment is stored."""

from ottla.broker.services import Call, Services
from ottla.groups.answers import Answer
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def handle(broker: Services, call: Call, request: SyncGroupRequest) -> Answer[SyncGroupResponse]:
    if call.version >= 5 and None in (request.protocol_type, request.protocol_name):  # KIP-559 demands both.
        return SyncGroupResponse(error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    return broker.groups.sync(request)
