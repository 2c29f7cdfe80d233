"""Heartbeat: renews a member's session."""

from ottla.broker.services import Call, Services
from ottla.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse


def handle(broker: Services, call: Call, request: HeartbeatRequest) -> HeartbeatResponse:
    return HeartbeatResponse(error_code=broker.groups.heartbeat(request))
