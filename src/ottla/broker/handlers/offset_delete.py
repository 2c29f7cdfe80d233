"""OffsetDelete: removes a group's offsets for topics that none of its members reads."""

from ottla.broker.services import Call, Services
from ottla.groups.answers import Answer
from ottla.protocol.messages.offset_delete import OffsetDeleteRequest, OffsetDeleteResponse


def handle(broker: Services, call: Call, request: OffsetDeleteRequest) -> Answer[OffsetDeleteResponse]:
    return broker.groups.delete_offsets(request)
