"""CreateTopics."""

import functools

from ottla.broker.admin import commit_each
from ottla.broker.services import Call, Services
from ottla.broker.settings import SettingsError, check_topic_overrides, describe_topic
from ottla.host.clock import Pacer
from ottla.metadata.changes import Draft
from ottla.metadata.image import TopicImage
from ottla.metadata.topics import TopicPlan, check_name_is_free, create_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.create_topics import (
    CreatedTopic,
    CreatedTopicConfig,
    CreateTopicsRequest,
    CreateTopicsResponse,
    NewTopic,
)


async def handle(broker: Services, call: Call, request: CreateTopicsRequest) -> CreateTopicsResponse:
    def create(draft: Draft, wanted: NewTopic) -> TopicImage:
        check_name_is_free(draft.image, wanted.name)  # First: clients that create if absent look for this code.
        return create_topic(draft, _plan(broker, wanted), broker.host.random)

    verdicts = await commit_each(
        broker,
        request.topics,
        lambda t: t.name,
        create,
        timeout_ms=request.timeout_ms,
        validate_only=request.validate_only,
    )

    @functools.cache  # Describing takes far longer than creating, and a request's topics mostly share their settings.
    def configs_of(overrides: frozenset[tuple[str, str]]) -> list[CreatedTopicConfig]:
        return [
            CreatedTopicConfig(entry.name, entry.value, entry.read_only, entry.source, entry.sensitive)
            for entry in describe_topic(broker.settings, dict(overrides), broker.image)
        ]

    response, pacer = CreateTopicsResponse(), Pacer(broker.host.clock)
    for wanted, topic in verdicts:
        await pacer.breathe()
        if isinstance(topic, Refusal):
            response.topics.append(CreatedTopic(wanted.name, error_code=topic.code, error_message=str(topic)))
            continue
        response.topics.append(
            CreatedTopic(
                topic.name,
                topic.topic_id,
                num_partitions=len(topic.partitions),
                replication_factor=len(topic.partitions[0].replicas),
                configs=configs_of(frozenset(topic.overrides.items())),
            )
        )
    return response


def _plan(broker: Services, wanted: NewTopic) -> TopicPlan:
    default = broker.default_plan(wanted.name)
    try:
        overrides = check_topic_overrides({config.name: config.value for config in wanted.configs})
    except SettingsError as error:
        raise Refusal(ErrorCode.INVALID_CONFIG, str(error)) from error
    overrides = broker.with_internal_defaults(wanted.name, overrides)
    if not wanted.assignments:
        partition_count = default.partition_count if wanted.num_partitions == -1 else wanted.num_partitions
        factor = default.replication_factor if wanted.replication_factor == -1 else wanted.replication_factor
        return TopicPlan(wanted.name, partition_count, factor, overrides)
    if (wanted.num_partitions, wanted.replication_factor) != (-1, -1):
        raise Refusal(ErrorCode.INVALID_REQUEST, "With replicas given for each partition, both counts must be -1.")
    assignments = sorted(wanted.assignments, key=lambda placement: placement.partition_index)
    if [placement.partition_index for placement in assignments] != list(range(len(assignments))):
        raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, "Partitions must be numbered from 0, each once.")
    placements = [tuple(placement.broker_ids) for placement in assignments]
    return TopicPlan(wanted.name, len(placements), len(placements[0]) or 1, overrides, placements)
