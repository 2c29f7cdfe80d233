"""EndTxn."""

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Identity, fenced_before
from ottla.protocol.messages.end_txn import EndTxnRequest, EndTxnResponse


async def handle(broker: Services, call: Call, request: EndTxnRequest) -> EndTxnResponse:
    producer = Identity(request.producer_id, request.producer_epoch)
    try:
        producer = await broker.transactions.end(
            request.transactional_id, producer, request.committed, renews_epoch=call.version >= 5
        )
    except Refusal as refusal:
        return EndTxnResponse(error_code=fenced_before(2, call.version, refusal.code))
    return EndTxnResponse(0, ErrorCode.NONE, *producer)
