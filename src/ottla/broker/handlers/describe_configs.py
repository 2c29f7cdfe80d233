"""DescribeConfigs."""

import logging
from collections import Counter

from ottla.broker.services import Call, Services
from ottla.broker.settings import (
    Description,
    Source,
    describe_broker,
    describe_cluster_defaults,
    describe_group,
    describe_topic,
)
from ottla.host.clock import Pacer
from ottla.metadata.names import check_topic_name
from ottla.metadata.topics import existing_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.describe_configs import (
    BROKER,
    BROKER_LOGGER,
    CLIENT_METRICS,
    GROUP,
    TOPIC,
    ConfigResource,
    ConfigSynonym,
    DescribeConfigsRequest,
    DescribeConfigsResponse,
    DescribedConfig,
    DescribedResource,
)

# Each answer is a hundred times the size of its question.
_MAX_RESOURCES = 20_000
_MAX_MENTIONS = 2


async def handle(broker: Services, call: Call, request: DescribeConfigsRequest) -> DescribeConfigsResponse:
    response, pacer = DescribeConfigsResponse(), Pacer(broker.host.clock)
    mentions: Counter[tuple[int, str]] = Counter()
    for resource in request.resources:
        mentions[identity := (resource.resource_type, resource.resource_name)] += 1
        result = DescribedResource(ErrorCode.NONE, "", resource.resource_type, resource.resource_name)
        response.results.append(result)
        try:
            if len(response.results) > _MAX_RESOURCES:
                raise Refusal(ErrorCode.INVALID_REQUEST, f"Ask for at most {_MAX_RESOURCES} resources at a time.")
            if mentions[identity] > _MAX_MENTIONS:
                raise Refusal(ErrorCode.INVALID_REQUEST, "The request names this resource over and over.")
            keys = set(resource.configuration_keys or ())
            result.configs = [_config(request, d) for d in _describe(broker, resource) if not keys or d.name in keys]
        except Refusal as refusal:
            result.error_code, result.error_message = refusal.code, str(refusal)
        await pacer.breathe()
    return response


def _describe(broker: Services, resource: ConfigResource) -> list[Description]:
    kind, name, settings, image = resource.resource_type, resource.resource_name, broker.settings, broker.image
    if kind == TOPIC:
        check_topic_name(name)
        return describe_topic(settings, existing_topic(image, name).overrides, image)
    if kind == BROKER and not name:
        return describe_cluster_defaults(settings, image)
    if kind in (BROKER, BROKER_LOGGER):
        if name != str(settings.broker_id):
            raise Refusal(ErrorCode.INVALID_REQUEST, f"This is broker {settings.broker_id}, not {name!r}.")
        return describe_broker(settings, image) if kind == BROKER else [_describe_logger()]
    if kind not in (GROUP, CLIENT_METRICS):
        raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no resource type {kind}.")
    if not name:
        raise Refusal(ErrorCode.INVALID_REQUEST, "The resource has no name.")
    return describe_group(settings, image.group_overrides.get(name, {})) if kind == GROUP else []


def _describe_logger() -> Description:
    level = logging.getLevelName(logging.getLogger("ottla").getEffectiveLevel())
    return Description(
        name="root",
        value={"NOTSET": "TRACE", "WARNING": "WARN", "CRITICAL": "FATAL"}.get(level, level),
        source=Source.BROKER_LOGGER,
        read_only=True,
        type=0,
        documentation="The level of the broker's log.",
        synonyms=(),
    )


def _config(request: DescribeConfigsRequest, entry: Description) -> DescribedConfig:
    synonyms = [ConfigSynonym(s.name, s.value, s.source) for s in entry.synonyms] if request.include_synonyms else []
    documentation = entry.documentation if request.include_documentation else None
    return DescribedConfig(
        entry.name, entry.value, entry.read_only, entry.source, entry.sensitive, synonyms, entry.type, documentation
    )
