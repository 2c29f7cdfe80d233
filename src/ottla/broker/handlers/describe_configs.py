"""DescribeConfigs."""

from ottla.broker.services import Call, Services
from ottla.broker.settings import Description, describe_broker, describe_broker_overrides, describe_topic
from ottla.host.clock import Pacer
from ottla.metadata.image import NO_BROKER
from ottla.metadata.names import check_topic_name
from ottla.metadata.topics import existing_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.describe_configs import (
    BROKER,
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


async def handle(broker: Services, call: Call, request: DescribeConfigsRequest) -> DescribeConfigsResponse:
    response, pacer = DescribeConfigsResponse(), Pacer(broker.host.clock)
    for resource in request.resources:
        result = DescribedResource(ErrorCode.NONE, "", resource.resource_type, resource.resource_name)
        response.results.append(result)
        try:
            if len(response.results) > _MAX_RESOURCES:
                raise Refusal(ErrorCode.INVALID_REQUEST, f"Ask for at most {_MAX_RESOURCES} resources at a time.")
            keys = set(resource.configuration_keys or ())
            result.configs = [_config(request, d) for d in _describe(broker, resource) if not keys or d.name in keys]
        except Refusal as refusal:
            result.error_code, result.error_message = refusal.code, str(refusal)
        await pacer.breathe()
    return response


def _describe(broker: Services, resource: ConfigResource) -> list[Description]:
    name, image = resource.resource_name, broker.image
    if resource.resource_type == TOPIC:
        check_topic_name(name)
        return describe_topic(broker.settings, existing_topic(image, name).overrides, image.default_policy)
    if resource.resource_type != BROKER:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"Resources of type {resource.resource_type} have no settings here.")
    for_all = image.broker_overrides.get(NO_BROKER, {})
    if not name:
        return describe_broker_overrides({}, for_all)
    if name != str(broker.settings.broker_id):
        raise Refusal(ErrorCode.INVALID_REQUEST, f"This is broker {broker.settings.broker_id}, not {name!r}.")
    own = image.broker_overrides.get(broker.settings.broker_id, {})
    return describe_broker(broker.settings, image.default_policy) + describe_broker_overrides(own, for_all)


def _config(request: DescribeConfigsRequest, entry: Description) -> DescribedConfig:
    synonyms = [ConfigSynonym(s.name, s.value, s.source) for s in entry.synonyms] if request.include_synonyms else []
    documentation = entry.documentation if request.include_documentation else None
    return DescribedConfig(
        entry.name, entry.value, entry.read_only, entry.source, entry.sensitive, synonyms, entry.type, documentation
    )
