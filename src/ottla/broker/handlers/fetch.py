"""Fetch."""

from ottla.broker.services import Call, Services
from ottla.host.agenda import Promise
from ottla.protocol.errors import Refusal
from ottla.protocol.messages.fetch import FetchRequest, FetchResponse
from ottla.replication.fetching import Fetch
from ottla.replication.racks import FIRST_VERSION_WITH_RACKS, RackAwareFetch


def handle(broker: Services, call: Call, request: FetchRequest) -> FetchResponse | Promise[FetchResponse]:
    try:
        session = broker.fetch_sessions.for_request(request, call.version)
    except Refusal as refusal:
        return FetchResponse(error_code=refusal.code)
    max_bytes = min(request.max_bytes, broker.settings.fetch_max_bytes)
    if broker.reads_from_followers and call.version >= FIRST_VERSION_WITH_RACKS:
        return RackAwareFetch(broker.replicas, session, request, call, max_bytes).start()
    return Fetch(broker.replicas, session, request, call, max_bytes).start()
