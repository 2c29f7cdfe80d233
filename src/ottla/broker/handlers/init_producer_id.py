"""InitProducerId."""

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Identity, fenced_before
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse


async def handle(broker: Services, call: Call, request: InitProducerIdRequest) -> InitProducerIdResponse:
    claimed, transactions = Identity(request.producer_id, request.producer_epoch), broker.transactions
    if request.transactional_id == "" or (claimed.producer_id == -1) != (claimed.epoch == -1):
        return InitProducerIdResponse(error_code=ErrorCode.INVALID_REQUEST)
    try:
        if request.transactional_id is None:
            producer = Identity(await transactions.producer_ids.next(), 0)
        else:
            timeout_ms = request.transaction_timeout_ms
            producer = await transactions.init_producer(request.transactional_id, claimed, timeout_ms)
    except Refusal as refusal:
        return InitProducerIdResponse(error_code=fenced_before(4, call.version, refusal.code))
    return InitProducerIdResponse(0, ErrorCode.NONE, *producer)
