"""WriteTxnMarkers: from a coordinator, or from a tool that aborts a hanging transaction."""

from ottla.broker.services import Call, Services
from ottla.protocol.messages.write_txn_markers import WriteTxnMarkersRequest, WriteTxnMarkersResponse


async def handle(broker: Services, call: Call, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse:
    return WriteTxnMarkersResponse([await broker.transactions.write_marker(wanted) for wanted in request.markers])
