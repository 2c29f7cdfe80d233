"""InitProducerId."""

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse


async def handle(broker: Services, call: Call, request: InitProducerIdRequest) -> InitProducerIdResponse:
    if request.transactional_id is not None or (request.producer_id == -1) != (request.producer_epoch == -1):
        return InitProducerIdResponse(error_code=ErrorCode.INVALID_REQUEST)
    try:
        return InitProducerIdResponse(producer_id=await broker.new_producer_id(), producer_epoch=0)
    except Refusal:
        return InitProducerIdResponse(error_code=ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)  # Clients retry this one.
