"""OffsetCommit: stores a group's offsets, all in one batch."""

from ottla.broker.services import Call, Services
from ottla.groups.answers import Answer
from ottla.protocol.markers import NOBODY
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitResponse


def handle(broker: Services, call: Call, request: OffsetCommitRequest) -> Answer[OffsetCommitResponse]:
    return broker.groups.commit_offsets(broker.image, request, call.version >= 10, NOBODY, call.version >= 9)
