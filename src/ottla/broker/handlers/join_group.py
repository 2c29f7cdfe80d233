"""JoinGroup: parks a member until its group has gathered the others."""

from ottla.broker.services import Call, Services
from ottla.groups.answers import Answer
from ottla.groups.coordinator import Joiner
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse


def handle(broker: Services, call: Call, request: JoinGroupRequest) -> Answer[JoinGroupResponse]:
    joiner = Joiner(
        call.client_id,
        f"/{call.client_host}",  # As Java prints an address, which is what tools expect.
        confirms_member_id=call.version >= 4,
        can_skip_assignment=call.version >= 9,
    )
    return broker.groups.join(request, joiner)
