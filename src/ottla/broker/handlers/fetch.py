"""Fetch."""

import itertools
from collections.abc import Awaitable

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.fetch import FetchRequest, FetchResponse, FetchTopic
from ottla.replication.fetching import Fetch


def handle(broker: Services, call: Call, request: FetchRequest) -> FetchResponse | Awaitable[FetchResponse]:
    # Answering with session 0 declines a session (KIP-227), so no client has one to continue.
    if request.session_epoch not in (-1, 0):
        return FetchResponse(error_code=ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
    if len(request.topics) != 1 or len(request.topics[0].partitions) != 1:
        request.topics = _once_each(request.topics)
    max_bytes = min(request.max_bytes, broker.settings.fetch_max_bytes)
    return Fetch(broker.host.clock, broker.tasks, broker.replicas, request, call.version, max_bytes).start()


def _once_each(topics: list[FetchTopic]) -> list[FetchTopic]:
    """As in Kafka, a partition's last mention counts. A parked fetch is then no larger than what the broker holds."""
    wanted = {(topic.topic, topic.topic_id, entry.partition): entry for topic in topics for entry in topic.partitions}
    if len(wanted) == sum(len(topic.partitions) for topic in topics):
        return [topic for topic in topics if topic.partitions]
    runs = itertools.groupby(wanted, lambda key: key[:2])
    return [FetchTopic(name, topic_id, [wanted[key] for key in keys]) for (name, topic_id), keys in runs]
