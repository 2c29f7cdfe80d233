"""ConsumerGroupDescribe: the state, members and assignments of each consumer group that is named, once."""

from ottla.broker.in_turn import asked_in_turn
from ottla.broker.services import Call, Services
from ottla.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse
from ottla.protocol.operations import GROUP_OPERATIONS


async def handle(broker: Services, call: Call, request: ConsumerGroupDescribeRequest) -> ConsumerGroupDescribeResponse:
    groups = await asked_in_turn(broker, broker.groups.describe_consumer_group, dict.fromkeys(request.group_ids))
    for group in groups:
        if request.include_authorized_operations and not group.error_code:
            group.authorized_operations = GROUP_OPERATIONS
    return ConsumerGroupDescribeResponse(groups=groups)
