"""AlterConfigs. What a request does not name returns to its default."""

from ottla.broker.alterations import alter
from ottla.broker.services import Call, Services
from ottla.protocol.messages.alter_configs import AlterConfigsRequest, AlterConfigsResponse
from ottla.protocol.messages.incremental_alter_configs import SET, ConfigChange, ResourceToAlter


async def handle(broker: Services, call: Call, request: AlterConfigsRequest) -> AlterConfigsResponse:
    resources = [
        ResourceToAlter(one.resource_type, one.resource_name, [ConfigChange(c.name, SET, c.value) for c in one.configs])
        for one in request.resources
    ]
    responses = await alter(broker, resources, keeps_others=False, validate_only=request.validate_only)
    return AlterConfigsResponse(responses=responses)
