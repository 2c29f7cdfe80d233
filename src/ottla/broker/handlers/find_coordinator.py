"""FindCoordinator: a group's coordinator is the leader of its partition of __consumer_offsets."""

from collections.abc import Awaitable

from ottla.broker.services import Call, Services
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.find_coordinator import (
    GROUP_KEY,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
    FoundCoordinator,
)
from ottla.protocol.offsets_topic import partition_for


def handle(
    broker: Services, call: Call, request: FindCoordinatorRequest
) -> FindCoordinatorResponse | Awaitable[FindCoordinatorResponse]:
    keys = request.coordinator_keys if call.version >= 4 else [request.key]
    if request.key_type != GROUP_KEY:
        # Clients would retry COORDINATOR_NOT_AVAILABLE until they time out, and never say why.
        reason = "This broker coordinates consumer groups only. It does not serve transactions or share groups."
        return _respond(call, [_nobody(key, reason, ErrorCode.INVALID_REQUEST) for key in keys])
    if keys and OFFSETS_TOPIC not in broker.image.topics:
        return _create_and_find(broker, call, keys)
    return _respond(call, [_find(broker, call, key) for key in keys])


async def _create_and_find(broker: Services, call: Call, keys: list[str]) -> FindCoordinatorResponse:
    try:
        await broker.ensure_offsets_topic()
    except Refusal as refusal:
        reason = f"Cannot create {OFFSETS_TOPIC}: {refusal}"
        return _respond(call, [_nobody(key, reason) for key in keys])
    return _respond(call, [_find(broker, call, key) for key in keys])


def _find(broker: Services, call: Call, group_id: str) -> FoundCoordinator:
    topic = broker.image.topics.get(OFFSETS_TOPIC)
    leader = -1 if topic is None else topic.partitions[partition_for(group_id, len(topic.partitions))].leader
    endpoint = None if leader < 0 else broker.endpoint(call, leader)
    if endpoint is None:
        return _nobody(group_id, f"The group's partition of {OFFSETS_TOPIC} has no leader on this listener.")
    return FoundCoordinator(group_id, leader, endpoint.host, endpoint.port)


def _nobody(key: str, reason: str, error: ErrorCode = ErrorCode.COORDINATOR_NOT_AVAILABLE) -> FoundCoordinator:
    return FoundCoordinator(key, error_code=error, error_message=reason)


def _respond(call: Call, found: list[FoundCoordinator]) -> FindCoordinatorResponse:
    if call.version >= 4:
        return FindCoordinatorResponse(coordinators=found)
    (one,) = found
    return FindCoordinatorResponse(
        error_code=one.error_code, error_message=one.error_message, node_id=one.node_id, host=one.host, port=one.port
    )
