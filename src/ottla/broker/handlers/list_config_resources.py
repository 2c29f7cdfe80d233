"""ListConfigResources."""

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_configs import BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC
from ottla.protocol.messages.list_config_resources import (
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
    ListedResource,
)


def handle(broker: Services, call: Call, request: ListConfigResourcesRequest) -> ListConfigResourcesResponse:
    image = broker.image
    brokers = [str(broker_id) for broker_id in image.brokers if broker.is_listed(broker_id)]
    names = {
        GROUP: list(image.group_overrides),
        CLIENT_METRICS: [],
        BROKER_LOGGER: brokers,
        BROKER: brokers,
        TOPIC: list(image.topics),
    }
    wanted = set(request.resource_types or names) if call.version >= 1 else {CLIENT_METRICS}
    if not wanted <= names.keys():
        return ListConfigResourcesResponse(error_code=ErrorCode.UNSUPPORTED_VERSION)
    return ListConfigResourcesResponse(
        config_resources=[ListedResource(name, kind) for kind in names if kind in wanted for name in names[kind]]
    )
