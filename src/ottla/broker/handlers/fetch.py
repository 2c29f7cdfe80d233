"""Fetch."""

from collections.abc import Awaitable

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.fetch import FetchRequest, FetchResponse
from ottla.replication.fetching import Fetch


def handle(broker: Services, call: Call, request: FetchRequest) -> FetchResponse | Awaitable[FetchResponse]:
    # Answering with session 0 declines a session (KIP-227), so no client has one to continue.
    if request.session_epoch not in (-1, 0):
        return FetchResponse(error_code=ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
    max_bytes = min(request.max_bytes, broker.settings.fetch_max_bytes)
    return Fetch(broker.host.clock, broker.tasks, broker.replicas, request, call.version, max_bytes).start()
