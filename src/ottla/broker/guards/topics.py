"""Guards for the APIs that show, create and delete topics. A name is refused alike whether it exists or not."""

from ottla.broker.guards.cluster import cluster_operations
from ottla.broker.guards.permission import DENIED, Verdict, and_then, needs, partly, sift
from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsResponse, GrownTopic
from ottla.protocol.messages.create_topics import CreatedTopic, CreateTopicsRequest, CreateTopicsResponse
from ottla.protocol.messages.delete_topics import DeletedTopic, DeleteTopicsRequest, DeleteTopicsResponse, TopicToDelete
from ottla.protocol.messages.describe_topic_partitions import (
    Cursor,
    DescribedTopic,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
    NamedTopic,
)
from ottla.protocol.messages.metadata import MetadataRequest, MetadataResponse, TopicMetadata, WantedTopic
from ottla.protocol.operations import TOPIC_OPERATIONS, Operation, ResourceType
from ottla.protocol.schema import NO_UUID, NOT_ASKED

_TOPIC = ResourceType.TOPIC


def _check_creation(call: Call, name: str) -> ErrorCode:
    may_create_any = call.access.may(Operation.CREATE, ResourceType.CLUSTER)
    return ErrorCode.NONE if may_create_any else call.access.check(Operation.CREATE, _TOPIC, name)


@needs("Describe on the topic; others are left out of a list. To create it, Create on it or on the cluster")
def metadata(broker: Services, call: Call, request: MetadataRequest) -> Verdict[MetadataResponse]:
    access, sees = call.access, call.access.sight
    creates = request.allow_auto_topic_creation and broker.settings.auto_create_topics_enable

    def judge(topic: WantedTopic) -> ErrorCode:
        if topic.topic_id != NO_UUID or topic.name is None:
            is_valid = topic.topic_id != NO_UUID and call.version >= 12  # The handler refuses the others.
            return access.check_topic(Operation.DESCRIBE, "", topic.topic_id) if is_valid else ErrorCode.NONE
        if code := access.check(Operation.DESCRIBE, _TOPIC, topic.name):
            return code
        is_new = creates and topic.name not in broker.image.topics
        return _check_creation(call, topic.name) if is_new else ErrorCode.NONE

    refused = {
        (one.name if one.topic_id == NO_UUID else None, one.topic_id): code
        for one, code in sift(request.topics or [], judge)
    }
    is_emptied = bool(refused) and not request.topics  # Which version 0 takes for every topic.

    def amend(response: MetadataResponse) -> None:
        response.topics = [one for one in response.topics if not is_emptied and (one.name is None or sees(one.name))]
        for topic in response.topics:
            if topic.name is not None and topic.topic_authorized_operations != NOT_ASKED:
                topic.topic_authorized_operations = access.operations(TOPIC_OPERATIONS, _TOPIC, topic.name)
        response.topics += (TopicMetadata(code, *identity) for identity, code in refused.items())
        response.cluster_authorized_operations = cluster_operations(call, response.cluster_authorized_operations)

    return amend


@needs("Describe on the topic; others are left out of a list")
def describe_topic_partitions(
    broker: Services, call: Call, request: DescribeTopicPartitionsRequest
) -> Verdict[DescribeTopicPartitionsResponse]:
    """The handler is given the names, so that no page's cursor is a hidden topic's."""
    access, named = call.access, bool(request.topics)
    if not named:
        request.topics = [NamedTopic(name) for name in filter(access.sight, broker.image.topics)]
    verdict = partly(
        request.topics,
        lambda topic: access.check(Operation.DESCRIBE, _TOPIC, topic.name),
        lambda topic, code: DescribedTopic(code, topic.name),
        DescribeTopicPartitionsResponse,
        lambda response: response.topics,
    )
    if not named:
        start = request.cursor.topic_name if request.cursor else ""
        if (first := min((one.name for one in request.topics if one.name >= start), default=None)) is None:
            return DescribeTopicPartitionsResponse()
        request.cursor = request.cursor if first == start else Cursor(first, 0)

    def finish(response: DescribeTopicPartitionsResponse) -> None:
        for topic in response.topics:
            if topic.topic_authorized_operations != NOT_ASKED:
                topic.topic_authorized_operations = access.operations(TOPIC_OPERATIONS, _TOPIC, topic.name or "")

    return and_then(verdict, finish)


@needs("Create on the topic or on the cluster. To be told its settings, DescribeConfigs on it")
def create_topics(broker: Services, call: Call, request: CreateTopicsRequest) -> Verdict[CreateTopicsResponse]:
    def finish(response: CreateTopicsResponse) -> None:
        for topic in response.topics:
            if not topic.error_code and not call.access.may(Operation.DESCRIBE_CONFIGS, _TOPIC, topic.name):
                topic.topic_config_error_code, topic.configs = ErrorCode.TOPIC_AUTHORIZATION_FAILED, []
                topic.num_partitions = topic.replication_factor = -1

    verdict = partly(
        request.topics,
        lambda topic: _check_creation(call, topic.name),
        lambda topic, code: CreatedTopic(topic.name, error_code=code, error_message=DENIED),
        CreateTopicsResponse,
        lambda response: response.topics,
    )
    return and_then(verdict, finish)


@needs("Delete on the topic or on the cluster")
def delete_topics(broker: Services, call: Call, request: DeleteTopicsRequest) -> Verdict[DeleteTopicsResponse]:
    access = call.access
    if access.may(Operation.DELETE, ResourceType.CLUSTER):
        return None

    def judge(topic: TopicToDelete) -> ErrorCode:
        if topic.name is None:
            is_named = topic.topic_id != NO_UUID  # The handler refuses one that is not.
            return access.check_topic(Operation.DELETE, "", topic.topic_id) if is_named else ErrorCode.NONE
        code = access.check_topic(Operation.DELETE, topic.name)
        is_known_to_be_missing = code and access.sight(topic.name) and topic.name not in broker.image.topics
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION if is_known_to_be_missing else code

    def refuse(topic: TopicToDelete, code: ErrorCode) -> DeletedTopic:
        name = access.name_of(topic.topic_id)
        message = DENIED if code == ErrorCode.TOPIC_AUTHORIZATION_FAILED else "There is no such topic."
        return DeletedTopic(name if name and access.sight(name) else topic.name, topic.topic_id, code, message)

    request.topics, request.topic_names = [*request.topics, *map(TopicToDelete, request.topic_names)], []
    return partly(request.topics, judge, refuse, DeleteTopicsResponse, lambda response: response.responses)


@needs("Alter on the topic")
def create_partitions(
    broker: Services, call: Call, request: CreatePartitionsRequest
) -> Verdict[CreatePartitionsResponse]:
    return partly(
        request.topics,
        lambda topic: call.access.check_topic(Operation.ALTER, topic.name),
        lambda topic, code: GrownTopic(topic.name, code, DENIED),
        CreatePartitionsResponse,
        lambda response: response.results,
    )
