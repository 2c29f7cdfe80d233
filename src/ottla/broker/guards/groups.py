"""Guards for the APIs of groups and their members."""

from collections.abc import Callable
from typing import Any

from ottla.broker.guards.permission import DENIED, Permission, Verdict, and_then, needs, partly
from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.consumer_group_describe import (
    ConsumerGroupDescribeRequest,
    ConsumerGroupDescribeResponse,
    DescribedConsumerGroup,
)
from ottla.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from ottla.protocol.messages.delete_groups import DeletedGroup, DeleteGroupsRequest, DeleteGroupsResponse
from ottla.protocol.messages.describe_groups import DescribedGroup, DescribeGroupsRequest, DescribeGroupsResponse
from ottla.protocol.messages.find_coordinator import (
    GROUP_KEY,
    TRANSACTION_KEY,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
    FoundCoordinator,
)
from ottla.protocol.messages.heartbeat import HeartbeatResponse
from ottla.protocol.messages.join_group import JoinGroupResponse
from ottla.protocol.messages.leave_group import LeaveGroupResponse
from ottla.protocol.messages.list_groups import ListGroupsRequest, ListGroupsResponse
from ottla.protocol.messages.sync_group import SyncGroupResponse
from ottla.protocol.operations import GROUP_OPERATIONS, Operation, ResourceType
from ottla.protocol.schema import NOT_ASKED, Message

_GROUP = ResourceType.GROUP
_KEYS = {GROUP_KEY: _GROUP, TRANSACTION_KEY: ResourceType.TRANSACTIONAL_ID}


def _for_members(response: Callable[..., Message]) -> Permission:
    def guard(broker: Services, call: Call, request: Any) -> Message | None:
        code = call.access.check(Operation.READ, _GROUP, request.group_id)
        return response(error_code=code) if code else None

    return Permission("Read on the group", guard)


join_group = _for_members(JoinGroupResponse)
sync_group = _for_members(SyncGroupResponse)
heartbeat = _for_members(HeartbeatResponse)
leave_group = _for_members(LeaveGroupResponse)


@needs("Describe on the group or the transactional id")
def find_coordinator(broker: Services, call: Call, request: FindCoordinatorRequest) -> Verdict[FindCoordinatorResponse]:
    def judge(key: str) -> ErrorCode:
        if request.key_type in _KEYS:
            return call.access.check(Operation.DESCRIBE, _KEYS[request.key_type], key)
        return call.access.check(Operation.CLUSTER_ACTION, ResourceType.CLUSTER)

    if call.version < 4:
        return FindCoordinatorResponse(0, code, DENIED) if (code := judge(request.key)) else None
    return partly(
        request.coordinator_keys,
        judge,
        lambda key, code: FoundCoordinator(key, error_code=code, error_message=DENIED),
        FindCoordinatorResponse,
        lambda response: response.coordinators,
    )


@needs("Read on the group, and Describe on each topic that is named. A pattern matches only such topics")
def consumer_group_heartbeat(
    broker: Services, call: Call, request: ConsumerGroupHeartbeatRequest
) -> Verdict[ConsumerGroupHeartbeatResponse]:
    code = call.access.check(Operation.READ, _GROUP, request.group_id)
    for name in request.subscribed_topic_names or ():
        code = code or call.access.check_topic(Operation.DESCRIBE, name)
    return ConsumerGroupHeartbeatResponse(0, code, DENIED) if code else None


def _show_operations(call: Call, group: DescribedGroup | DescribedConsumerGroup) -> None:
    if group.authorized_operations != NOT_ASKED:
        group.authorized_operations = call.access.operations(GROUP_OPERATIONS, _GROUP, group.group_id)


@needs("Describe on the group")
def describe_groups(broker: Services, call: Call, request: DescribeGroupsRequest) -> Verdict[DescribeGroupsResponse]:
    def finish(response: DescribeGroupsResponse) -> None:
        for group in response.groups:
            _show_operations(call, group)

    verdict = partly(
        request.groups,
        lambda name: call.access.check(Operation.DESCRIBE, _GROUP, name),
        lambda name, code: DescribedGroup(code, DENIED, name),
        DescribeGroupsResponse,
        lambda response: response.groups,
    )
    return and_then(verdict, finish)


@needs("Describe on the group, and on each topic that its members have")
def consumer_group_describe(
    broker: Services, call: Call, request: ConsumerGroupDescribeRequest
) -> Verdict[ConsumerGroupDescribeResponse]:
    def finish(response: ConsumerGroupDescribeResponse) -> None:
        for place, group in enumerate(response.groups):
            _show_operations(call, group)
            shares = [share for member in group.members for share in (member.assignment, member.target_assignment)]
            names = {topic.topic_name for share in shares for topic in share.topic_partitions}
            if any(call.access.check_topic(Operation.DESCRIBE, name) for name in sorted(names)):
                message = "The group has topics that this user may not describe."
                response.groups[place] = DescribedConsumerGroup(
                    ErrorCode.TOPIC_AUTHORIZATION_FAILED, message, group.group_id
                )

    verdict = partly(
        request.group_ids,
        lambda name: call.access.check(Operation.DESCRIBE, _GROUP, name),
        lambda name, code: DescribedConsumerGroup(code, DENIED, name),
        ConsumerGroupDescribeResponse,
        lambda response: response.groups,
    )
    return and_then(verdict, finish)


@needs("Describe on the cluster; or else only the groups with Describe are listed")
def list_groups(broker: Services, call: Call, request: ListGroupsRequest) -> Verdict[ListGroupsResponse]:
    def amend(response: ListGroupsResponse) -> None:
        response.groups = [one for one in response.groups if call.access.may(Operation.DESCRIBE, _GROUP, one.group_id)]

    return None if call.access.may(Operation.DESCRIBE, ResourceType.CLUSTER) else amend


@needs("Delete on the group")
def delete_groups(broker: Services, call: Call, request: DeleteGroupsRequest) -> Verdict[DeleteGroupsResponse]:
    return partly(
        request.groups_names,
        lambda name: call.access.check(Operation.DELETE, _GROUP, name),
        lambda name, code: DeletedGroup(name, code, DENIED),
        DeleteGroupsResponse,
        lambda response: response.results,
    )
