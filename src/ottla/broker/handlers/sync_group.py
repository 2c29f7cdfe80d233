"""SyncGroup: parks a member until its leader's assignment is stored."""

from ottla.broker.services import Call, Services
from ottla.groups.answers import Answer
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def handle(broker: Services, call: Call, request: SyncGroupRequest) -> Answer[SyncGroupResponse]:
    return broker.groups.sync(request)
