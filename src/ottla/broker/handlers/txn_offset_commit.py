"""TxnOffsetCommit: an offset commit that is also a transactional write to the group's partition."""

from ottla.broker.services import Call, Services
from ottla.groups import offsets
from ottla.groups.answers import settle
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Identity
from ottla.protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitResponse,
    PartitionCommit,
    TopicCommit,
)
from ottla.protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
    TxnPartitionCommitResult,
    TxnTopicCommit,
    TxnTopicCommitResult,
)

# What a client is told instead, if its version is below the number.
_STAND_INS: dict[int, tuple[int, ErrorCode]] = {
    ErrorCode.TRANSACTION_ABORTABLE: (4, ErrorCode.INVALID_TXN_STATE),
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS: (2, ErrorCode.COORDINATOR_NOT_AVAILABLE),
    ErrorCode.GROUP_ID_NOT_FOUND: (6, ErrorCode.ILLEGAL_GENERATION),
    ErrorCode.STALE_MEMBER_EPOCH: (6, ErrorCode.ILLEGAL_GENERATION),
}


async def handle(broker: Services, call: Call, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse:
    member = (request.generation_id_or_member_epoch, request.member_id, request.group_instance_id)
    commit = OffsetCommitRequest(request.group_id, *member, topics=[_as_plain(topic) for topic in request.topics])
    producer, by_id = Identity(request.producer_id, request.producer_epoch), call.version >= 6
    screened = offsets.failed_commit(broker.image, commit, by_id, ErrorCode.NONE)
    if all(one.error_code for topic in screened.topics for one in topic.partitions):
        return _respond(call, screened)  # With nothing to write, no transaction begins.
    try:
        partition = broker.groups.partition_of(request.group_id)
        admit = broker.transactions.admission.admit
        for refusal in (await admit(request.transactional_id, producer, [partition], adds=call.version >= 5)).values():
            raise _for_a_committer(refusal)
    except Refusal as refusal:
        return _respond(call, offsets.failed_commit(broker.image, commit, by_id, refusal.code))
    (response,) = await settle([broker.groups.commit_offsets(broker.image, commit, by_id, producer)])
    return _respond(call, response)


def _as_plain(topic: TxnTopicCommit) -> TopicCommit:
    partitions = [
        PartitionCommit(one.partition_index, one.committed_offset, one.committed_leader_epoch, one.committed_metadata)
        for one in topic.partitions
    ]
    return TopicCommit(topic.name, topic.topic_id, partitions)


def _for_a_committer(refusal: Refusal) -> Refusal:
    match refusal.code:
        case ErrorCode.NOT_LEADER_OR_FOLLOWER | ErrorCode.KAFKA_STORAGE_ERROR:
            return Refusal(ErrorCode.NOT_COORDINATOR, str(refusal))
        case ErrorCode.COORDINATOR_NOT_AVAILABLE:  # It is the other coordinator, so this one need not be sought again.
            return Refusal(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, str(refusal))
    return refusal


def _respond(call: Call, plain: OffsetCommitResponse) -> TxnOffsetCommitResponse:
    response = TxnOffsetCommitResponse()
    for topic in plain.topics:
        response.topics.append(result := TxnTopicCommitResult(topic.name, topic.topic_id))
        for partition in topic.partitions:
            known_from, stand_in = _STAND_INS.get(partition.error_code, (0, ErrorCode.NONE))
            code = partition.error_code if call.version >= known_from else stand_in
            result.partitions.append(TxnPartitionCommitResult(partition.partition_index, code))
    return response
