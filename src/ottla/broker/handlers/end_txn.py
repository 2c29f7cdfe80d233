"""EndTxn."""

from collections.abc import Awaitable

from ottla.broker.services import Call, Services
from ottla.protocol.errors import Refusal
from ottla.protocol.markers import Identity, fenced_before, identify
from ottla.protocol.messages.end_txn import EndTxnRequest, EndTxnResponse


def handle(broker: Services, call: Call, request: EndTxnRequest) -> EndTxnResponse | Awaitable[EndTxnResponse]:
    producer = identify(request.producer_id, request.producer_epoch)
    ending = (request.transactional_id, producer, request.committed, call.version >= 5)
    if (successor := broker.transactions.end_at_once(*ending)) is None:
        return _answer(call, broker, ending)
    return EndTxnResponse(0, 0, successor.producer_id, successor.epoch)


async def _answer(call: Call, broker: Services, ending: tuple[str, Identity, bool, bool]) -> EndTxnResponse:
    try:
        return EndTxnResponse(0, 0, *await broker.transactions.end(*ending))
    except Refusal as refusal:
        return EndTxnResponse(error_code=fenced_before(2, call.version, refusal.code))
