"""WriteTxnMarkers: from a coordinator, or from a tool that aborts a hanging transaction."""

from ottla.broker.in_turn import in_turn
from ottla.broker.services import Call, Services
from ottla.protocol.messages.write_txn_markers import WriteTxnMarkersRequest, WriteTxnMarkersResponse


async def handle(broker: Services, call: Call, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse:
    return WriteTxnMarkersResponse(await in_turn(broker, broker.transactions.marking.write, request.markers))
