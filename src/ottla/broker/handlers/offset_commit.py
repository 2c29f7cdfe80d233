"""OffsetCommit: stores a group's offsets, all in one batch."""

from ottla.broker.services import Call, Services
from ottla.groups.answers import Answer, then
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitResponse


def handle(broker: Services, call: Call, request: OffsetCommitRequest) -> Answer[OffsetCommitResponse]:
    answer = broker.groups.commit_offsets(
        broker.image, request, call.version >= 10, has_member_epochs=call.version >= 9
    )
    return answer if call.version >= 9 else then(answer, _with_older_errors)


def _with_older_errors(response: OffsetCommitResponse) -> OffsetCommitResponse:
    for topic in response.topics:
        for partition in topic.partitions:
            if partition.error_code == ErrorCode.GROUP_ID_NOT_FOUND:
                partition.error_code = ErrorCode.ILLEGAL_GENERATION
    return response
