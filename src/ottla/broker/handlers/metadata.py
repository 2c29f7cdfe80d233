"""Metadata, which also creates topics on first use."""

import contextlib
from collections.abc import Awaitable

from ottla.broker.services import Call, Services
from ottla.metadata.changes import Draft
from ottla.metadata.image import NO_BROKER, TopicImage
from ottla.metadata.names import INTERNAL_TOPICS
from ottla.metadata.topics import create_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.ids import is_legal_topic_name
from ottla.protocol.messages.metadata import (
    BrokerMetadata,
    MetadataRequest,
    MetadataResponse,
    PartitionMetadata,
    TopicMetadata,
)
from ottla.protocol.operations import CLUSTER_OPERATIONS, TOPIC_OPERATIONS
from ottla.protocol.schema import NO_UUID


def handle(broker: Services, call: Call, request: MetadataRequest) -> MetadataResponse | Awaitable[MetadataResponse]:
    image = broker.image
    if request.topics is None or (not request.topics and call.version == 0):
        return _respond(broker, call, request, [_describe(broker, call, topic) for topic in image.topics.values()])
    topics, unknown = [], []
    for wanted in dict.fromkeys(
        topic.topic_id if topic.topic_id != NO_UUID else topic.name for topic in request.topics
    ):
        if wanted is None or (isinstance(wanted, bytes) and call.version < 12):  # Declared in 10, served from 12.
            topics.append(TopicMetadata(ErrorCode.INVALID_REQUEST, None, wanted or NO_UUID))
        elif topic := image.topics.get(wanted) if isinstance(wanted, str) else image.topics_by_id.get(wanted):
            topics.append(_describe(broker, call, topic))
        elif isinstance(wanted, bytes):
            topics.append(TopicMetadata(ErrorCode.UNKNOWN_TOPIC_ID, None, wanted))
        elif not is_legal_topic_name(wanted):
            topics.append(TopicMetadata(ErrorCode.INVALID_TOPIC_EXCEPTION, wanted))
        else:
            unknown.append(
                TopicMetadata(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, wanted, NO_UUID, wanted in INTERNAL_TOPICS)
            )
    response = _respond(broker, call, request, topics + unknown)
    if unknown and request.allow_auto_topic_creation and broker.settings.auto_create_topics_enable:
        return _create(broker, unknown, response)
    return response


async def _create(broker: Services, unknown: list[TopicMetadata], response: MetadataResponse) -> MetadataResponse:
    """Like Kafka, it still answers "unknown". The client asks again, and by then the topic is ready."""

    def decide(draft: Draft) -> None:
        for entry in unknown:
            try:
                create_topic(draft, broker.default_plan(entry.name or ""), broker.host.random)
            except Refusal as refusal:
                if refusal.code == ErrorCode.POLICY_VIOLATION:  # The rest are for the next request.
                    return
                if refusal.code != ErrorCode.TOPIC_ALREADY_EXISTS:
                    entry.error_code = refusal.code

    with contextlib.suppress(Refusal):
        await broker.commit(decide)
    return response


def _describe(broker: Services, call: Call, topic: TopicImage) -> TopicMetadata:
    partitions = []
    for index, state in enumerate(topic.partitions):
        leader, offline = broker.leader_and_offline(topic, index)
        error = ErrorCode.LEADER_NOT_AVAILABLE if leader == NO_BROKER else ErrorCode.NONE
        replicas, isr = list(state.replicas), list(state.isr)
        partitions.append(PartitionMetadata(error, index, leader, state.leader_epoch, replicas, isr, offline))
    return TopicMetadata(ErrorCode.NONE, topic.name, topic.topic_id, topic.name in INTERNAL_TOPICS, partitions)


def _respond(broker: Services, call: Call, request: MetadataRequest, topics: list[TopicMetadata]) -> MetadataResponse:
    image = broker.image
    brokers = [
        BrokerMetadata(broker_id, endpoint.host, endpoint.port, registered.rack)
        for broker_id, registered in image.brokers.items()
        if broker.is_listed(broker_id) and (endpoint := broker.endpoint(call, broker_id))
    ]
    response = MetadataResponse(0, brokers, image.cluster_id, broker.controller_id, topics)
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = CLUSTER_OPERATIONS
    if request.include_topic_authorized_operations:
        for topic in topics:
            if topic.name is not None:
                topic.topic_authorized_operations = TOPIC_OPERATIONS
    return response
