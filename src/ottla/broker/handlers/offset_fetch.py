"""OffsetFetch: reads the offsets of one group or, from version 8, of several."""

from collections.abc import Awaitable

from ottla.broker.in_turn import asked_in_turn
from ottla.broker.services import Call, Services
from ottla.groups.answers import Answer, then
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_fetch import (
    GroupOffsets,
    OffsetFetchRequest,
    OffsetFetchResponse,
    PartitionOffset,
    TopicOffsets,
    WantedGroup,
)


def handle(
    broker: Services, call: Call, request: OffsetFetchRequest
) -> OffsetFetchResponse | Awaitable[OffsetFetchResponse]:
    if call.version >= 8:
        return _fetch_groups(broker, call, request)
    wanted = WantedGroup(request.group_id, topics=request.topics)
    answer = broker.groups.fetch_offsets(broker.image, wanted, False, request.require_stable)
    return then(answer, lambda found: _for_one_group(call, request, found))


async def _fetch_groups(broker: Services, call: Call, request: OffsetFetchRequest) -> OffsetFetchResponse:
    seen = set()

    def ask(wanted: WantedGroup) -> Answer[GroupOffsets]:
        if wanted.group_id in seen:  # Or a small request could ask for a large group's offsets a million times.
            return GroupOffsets(wanted.group_id, error_code=ErrorCode.INVALID_REQUEST)
        seen.add(wanted.group_id)
        return broker.groups.fetch_offsets(broker.image, wanted, call.version >= 10, request.require_stable)

    return OffsetFetchResponse(groups=await asked_in_turn(broker, ask, request.groups))


def _for_one_group(call: Call, request: OffsetFetchRequest, found: GroupOffsets) -> OffsetFetchResponse:
    if call.version >= 2 or not found.error_code:
        return OffsetFetchResponse(topics=found.topics, error_code=found.error_code)
    # Version 1 has no place for the group's error but the partitions.
    response = OffsetFetchResponse()
    for topic in request.topics or []:
        partitions = [PartitionOffset(index, error_code=found.error_code) for index in topic.partition_indexes]
        response.topics.append(TopicOffsets(topic.name, partitions=partitions))
    return response
