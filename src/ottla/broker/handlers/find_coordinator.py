"""FindCoordinator: a coordinator is the leader of the key's partition of an internal topic."""

from collections.abc import Awaitable

from ottla.broker.services import Call, Services
from ottla.metadata.image import TopicImage
from ottla.metadata.names import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.find_coordinator import (
    GROUP_KEY,
    TRANSACTION_KEY,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
    FoundCoordinator,
)
from ottla.protocol.offsets_topic import partition_for

_TOPICS = {GROUP_KEY: OFFSETS_TOPIC, TRANSACTION_KEY: TRANSACTIONS_TOPIC}


def handle(
    broker: Services, call: Call, request: FindCoordinatorRequest
) -> FindCoordinatorResponse | Awaitable[FindCoordinatorResponse]:
    keys = request.coordinator_keys if call.version >= 4 else [request.key]
    if (name := _TOPICS.get(request.key_type)) is None:
        # Clients would retry COORDINATOR_NOT_AVAILABLE until they time out, and never say why.
        reason = "This broker coordinates consumer groups and transactions. It does not serve share groups."
        return _respond(call, [_nobody(key, reason, ErrorCode.INVALID_REQUEST) for key in keys])
    if keys and name not in broker.image.topics:
        return _create_and_find(broker, call, name, keys)
    return _respond(call, [_find(broker, call, broker.image.topics[name], key) for key in keys])


async def _create_and_find(broker: Services, call: Call, name: str, keys: list[str]) -> FindCoordinatorResponse:
    try:
        topic = await broker.ensure_internal_topic(name)
    except Refusal as refusal:
        return _respond(call, [_nobody(key, f"Cannot create {name}: {refusal}") for key in keys])
    return _respond(call, [_find(broker, call, topic, key) for key in keys])


def _find(broker: Services, call: Call, topic: TopicImage, key: str) -> FoundCoordinator:
    leader = topic.partitions[partition_for(key, len(topic.partitions))].leader
    endpoint = None if leader < 0 else broker.endpoint(call, leader)
    if endpoint is None:
        return _nobody(key, f"The key's partition of {topic.name} has no leader on this listener.")
    return FoundCoordinator(key, leader, endpoint.host, endpoint.port)


def _nobody(key: str, reason: str, error: ErrorCode = ErrorCode.COORDINATOR_NOT_AVAILABLE) -> FoundCoordinator:
    return FoundCoordinator(key, error_code=error, error_message=reason)


def _respond(call: Call, found: list[FoundCoordinator]) -> FindCoordinatorResponse:
    if call.version >= 4:
        return FindCoordinatorResponse(coordinators=found)
    (one,) = found
    return FindCoordinatorResponse(
        error_code=one.error_code, error_message=one.error_message, node_id=one.node_id, host=one.host, port=one.port
    )
