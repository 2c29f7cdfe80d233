"""IncrementalAlterConfigs."""

from ottla.broker.alterations import alter
from ottla.broker.services import Call, Services
from ottla.protocol.messages.incremental_alter_configs import (
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
)


async def handle(
    broker: Services, call: Call, request: IncrementalAlterConfigsRequest
) -> IncrementalAlterConfigsResponse:
    responses = await alter(broker, request.resources, keeps_others=True, validate_only=request.validate_only)
    return IncrementalAlterConfigsResponse(responses=responses)
