"""Guards for the APIs of groups' offsets."""

from ottla.broker.guards.permission import Verdict, and_then, needs, partly
from ottla.broker.services import Call, Services
from ottla.protocol.messages import offset_commit as commits
from ottla.protocol.messages import offset_delete as deletions
from ottla.protocol.messages import txn_offset_commit as pending
from ottla.protocol.messages.offset_fetch import (
    GroupOffsets,
    OffsetFetchRequest,
    OffsetFetchResponse,
    PartitionOffset,
    TopicOffsets,
)
from ottla.protocol.operations import Operation, ResourceType
from ottla.protocol.schema import NO_UUID

_GROUP = ResourceType.GROUP


@needs("Read on the group and on the topic")
def offset_commit(
    broker: Services, call: Call, request: commits.OffsetCommitRequest
) -> Verdict[commits.OffsetCommitResponse]:
    return partly(
        request.topics,
        lambda topic: call.access.check_topic(Operation.READ, topic.name, topic.topic_id),
        lambda topic, code: commits.TopicCommitResult(
            topic.name,
            topic.topic_id,
            [commits.PartitionCommitResult(one.partition_index, code) for one in topic.partitions],
        ),
        commits.OffsetCommitResponse,
        lambda response: response.topics,
        call.access.check(Operation.READ, _GROUP, request.group_id),
    )


@needs("Write on the transactional id, and Read on the group and on the topic")
def txn_offset_commit(
    broker: Services, call: Call, request: pending.TxnOffsetCommitRequest
) -> Verdict[pending.TxnOffsetCommitResponse]:
    return partly(
        request.topics,
        lambda topic: call.access.check_topic(Operation.READ, topic.name, topic.topic_id),
        lambda topic, code: pending.TxnTopicCommitResult(
            topic.name,
            topic.topic_id,
            [pending.TxnPartitionCommitResult(one.partition_index, code) for one in topic.partitions],
        ),
        pending.TxnOffsetCommitResponse,
        lambda response: response.topics,
        call.access.check(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, request.transactional_id)
        or call.access.check(Operation.READ, _GROUP, request.group_id),
    )


@needs("Delete on the group, and Read on the topic")
def offset_delete(
    broker: Services, call: Call, request: deletions.OffsetDeleteRequest
) -> Verdict[deletions.OffsetDeleteResponse]:
    if code := call.access.check(Operation.DELETE, _GROUP, request.group_id):
        return deletions.OffsetDeleteResponse(code)
    return partly(
        request.topics,
        lambda topic: call.access.check_topic(Operation.READ, topic.name),
        lambda topic, code: deletions.TopicDeleteResult(
            topic.name, [deletions.PartitionDeleteResult(one.partition_index, code) for one in topic.partitions]
        ),
        deletions.OffsetDeleteResponse,
        lambda response: response.topics,
    )


@needs("Describe on the group and on the topic; other topics are left out of a list")
def offset_fetch(broker: Services, call: Call, request: OffsetFetchRequest) -> Verdict[OffsetFetchResponse]:
    """It changes nothing, so the topics are judged in the response."""
    access = call.access
    if call.version >= 8:
        wanting_all = {group.group_id for group in request.groups if group.topics is None}

        def finish(response: OffsetFetchResponse) -> None:
            for group in response.groups:
                group.topics = _visible(call, group.topics, were_named=group.group_id not in wanting_all)

        verdict = partly(
            request.groups,
            lambda group: access.check(Operation.DESCRIBE, _GROUP, group.group_id),
            lambda group, code: GroupOffsets(group.group_id, error_code=code),
            OffsetFetchResponse,
            lambda response: response.groups,
        )
        return and_then(verdict, finish)
    if code := access.check(Operation.DESCRIBE, _GROUP, request.group_id):
        topics = [
            TopicOffsets(one.name, partitions=[PartitionOffset(i, error_code=code) for i in one.partition_indexes])
            for one in request.topics or ()
        ]
        return OffsetFetchResponse(error_code=code, topics=topics if call.version < 2 else [])

    def amend(response: OffsetFetchResponse) -> None:
        response.topics = _visible(call, response.topics, were_named=request.topics is not None)

    return amend


def _visible(call: Call, topics: list[TopicOffsets], *, were_named: bool) -> list[TopicOffsets]:
    access, by_id = call.access, call.version >= 10
    if not were_named:
        sees = access.sight
        return [one for one in topics if (name := access.name_of(one.topic_id) if by_id else one.name) and sees(name)]
    for topic in topics:
        if code := access.check_topic(Operation.DESCRIBE, topic.name, topic.topic_id if by_id else NO_UUID):
            topic.partitions = [PartitionOffset(one.partition_index, error_code=code) for one in topic.partitions]
    return topics
