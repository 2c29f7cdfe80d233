"""DescribeTopicPartitions. Topics come in the order of their names, and a cursor says where the next page starts."""

from ottla.broker.services import Call, Services
from ottla.metadata.image import TopicImage
from ottla.metadata.names import INTERNAL_TOPICS
from ottla.protocol.errors import ErrorCode
from ottla.protocol.ids import is_legal_topic_name
from ottla.protocol.messages.describe_topic_partitions import (
    Cursor,
    DescribedPartition,
    DescribedTopic,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
)
from ottla.protocol.operations import TOPIC_OPERATIONS

_MAX_PAGE_PARTITIONS = 2000


def handle(broker: Services, call: Call, request: DescribeTopicPartitionsRequest) -> DescribeTopicPartitionsResponse:
    topics, named, cursor = broker.image.topics, {topic.name for topic in request.topics}, request.cursor or Cursor()
    if cursor.partition_index < 0 or (request.cursor and named and cursor.topic_name not in named):
        refused = [DescribedTopic(ErrorCode.INVALID_REQUEST, topic.name) for topic in request.topics]
        return DescribeTopicPartitionsResponse(topics=refused)
    response = DescribeTopicPartitionsResponse()
    room = max(min(request.response_partition_limit, _MAX_PAGE_PARTITIONS), 1)
    for name in sorted(name for name in named or topics if name >= cursor.topic_name):
        if not room:
            response.next_cursor = Cursor(name, 0)
            break
        entry = DescribedTopic(ErrorCode.NONE, name, is_internal=name in INTERNAL_TOPICS)
        entry.topic_authorized_operations = TOPIC_OPERATIONS
        response.topics.append(entry)
        if (topic := topics.get(name)) is None:
            is_legal = is_legal_topic_name(name)
            entry.error_code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION if is_legal else ErrorCode.INVALID_TOPIC_EXCEPTION
            continue
        left = range(cursor.partition_index if name == cursor.topic_name else 0, len(topic.partitions))
        entry.topic_id, entry.partitions = topic.topic_id, [_describe(broker, topic, index) for index in left[:room]]
        if len(left) > room:
            response.next_cursor = Cursor(name, left[room])
            break
        room -= len(left)
    return response


def _describe(broker: Services, topic: TopicImage, index: int) -> DescribedPartition:
    state = topic.partitions[index]
    leader, offline = broker.leader_and_offline(topic, index)
    return DescribedPartition(
        partition_index=index,
        leader_id=leader,
        leader_epoch=state.leader_epoch,
        replica_nodes=list(state.replicas),
        isr_nodes=list(state.isr),
        eligible_leader_replicas=list(state.eligible),
        last_known_elr=list(state.last_known),
        offline_replicas=offline,
    )
