"""Fetch."""

import functools
from typing import cast

from ottla.broker.guards.permission import amended
from ottla.broker.quotas import Charge
from ottla.broker.services import Call, Services
from ottla.host.agenda import Promise
from ottla.protocol.errors import Refusal
from ottla.protocol.messages.fetch import FetchRequest, FetchResponse
from ottla.replication.fetching import Fetch
from ottla.replication.racks import FIRST_VERSION_WITH_RACKS, RackAwareFetch
from ottla.replication.sessions import CLOSING_EPOCH, NO_SESSION, Session


def handle(broker: Services, call: Call, request: FetchRequest) -> FetchResponse | Promise[FetchResponse]:
    try:
        session = broker.fetch_sessions.for_request(request, call.version)
    except Refusal as refusal:
        return FetchResponse(error_code=refusal.code)
    max_bytes = min(request.max_bytes, broker.memory.fetch_bytes)
    kind = RackAwareFetch if broker.reads_from_followers and call.version >= FIRST_VERSION_WITH_RACKS else Fetch
    if (charge := call.charge) is None or session.is_follower:
        return kind(broker.replicas, session, request, call, max_bytes).start()
    answer = kind(broker.replicas, session, request, call, min(max_bytes, charge.max_fetch_bytes)).start()
    keep_within_quota = functools.partial(_keep_within_quota, broker, charge, session, request)
    return cast("FetchResponse | Promise[FetchResponse]", amended(broker, answer, keep_within_quota))


def _keep_within_quota(
    broker: Services, charge: Charge, session: Session, request: FetchRequest, response: FetchResponse
) -> None:
    """A response that would pass the quota is emptied (KIP-219), and its session forgets that it was ever made."""
    size = sum(len(one.records or b"") for topic in response.responses for one in topic.partitions)
    is_sent = charge.take(size, may_refuse=True)
    response.throttle_time_ms = charge.throttle_ms
    if is_sent:
        return
    if request.session_epoch > 0:
        for topic in response.responses:
            for one in topic.partitions:
                if entry := session.entries.get(
                    (topic.topic_id if session.by_id else topic.topic, one.partition_index)
                ):
                    entry.sent = session.unsettled[entry] = None
    elif session.id != NO_SESSION:  # Clients take no session from an empty response.
        broker.fetch_sessions.for_request(FetchRequest(session_id=session.id, session_epoch=CLOSING_EPOCH), 0)
        response.session_id = NO_SESSION
    response.responses = []
