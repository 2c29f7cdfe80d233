"""Lists, describes and deletes groups, under either group protocol."""

from collections.abc import Iterable

from ottla.client.admin import arguments
from ottla.client.admin.brokers import ask_brokers
from ottla.client.admin.descriptions import Broker, GroupDescription, GroupListing, GroupMember, Partitions
from ottla.client.admin.dispatch import change, read
from ottla.client.admin.results import Results, admit, settle
from ottla.client.admin.routes import Coordinators
from ottla.client.cluster import Cluster
from ottla.client.connection import Connection
from ottla.client.errors import UnsupportedBroker, check
from ottla.client.records import TopicPartition
from ottla.errors import OttlaError
from ottla.protocol import apis
from ottla.protocol.codec import READ_ERRORS
from ottla.protocol.consumer_protocol import (
    PROTOCOL_TYPE,
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
    Embedded,
    decode_embedded,
)
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import consumer_group_describe as modern
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from ottla.protocol.messages.describe_groups import DescribedGroup, DescribedMember, DescribeGroupsRequest
from ottla.protocol.messages.list_groups import ListGroupsRequest

_MAY_BE_CLASSIC = (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.UNSUPPORTED_VERSION)


async def list_by_broker(cluster: Cluster, partial: bool) -> Results[int, list[GroupListing]]:
    async def question(connection: Connection, broker_id: int) -> list[GroupListing]:
        response = await connection.call(apis.LIST_GROUPS, ListGroupsRequest())
        check(response.error_code, f"the groups of broker {broker_id}")
        return [
            GroupListing(
                one.group_id, one.group_state, one.group_type.lower() or "classic", one.protocol_type, broker_id
            )
            for one in response.groups
        ]

    return await ask_brokers(cluster, "list the groups", None, question, partial)


async def describe(cluster: Cluster, group_ids: Iterable[str], partial: bool) -> Results[str, GroupDescription]:
    coordinators = Coordinators()

    async def ask(connection: Connection, asked: list[str]) -> Results[str, GroupDescription]:
        results = Results[str, GroupDescription]()
        for new in await _describe_modern(connection, asked):
            name, code = new.group_id, new.error_code
            if code not in _MAY_BE_CLASSIC and admit(results, name, code, f"group {name!r}", new.error_message):
                results[name] = _modern_group(new, coordinators[name])
        if rest := [name for name in asked if name not in results and name not in results.errors]:
            for old in (await connection.call(apis.DESCRIBE_GROUPS, DescribeGroupsRequest(rest))).groups:
                name = old.group_id
                code = old.error_code or (ErrorCode.GROUP_ID_NOT_FOUND if old.group_state == "Dead" else 0)
                message = "Check its name." if code == ErrorCode.GROUP_ID_NOT_FOUND else old.error_message
                if admit(results, name, code, f"group {name!r}", message):
                    results[name] = _classic_group(old, coordinators[name])
        return results

    wanted = arguments.names(group_ids, "a group's id")
    return await read(cluster, "describe groups", wanted, coordinators.locate, ask, partial)


async def delete(cluster: Cluster, group_ids: Iterable[str], partial: bool) -> Results[str, None]:
    advice = {ErrorCode.NON_EMPTY_GROUP: "Stop its members first.", ErrorCode.GROUP_ID_NOT_FOUND: "Check its name."}

    async def ask(connection: Connection, asked: list[str]) -> Results[str, None]:
        results = Results[str, None]()
        for one in (await connection.call(apis.DELETE_GROUPS, DeleteGroupsRequest(asked))).results:
            message = next((text for code, text in advice.items() if code == one.error_code), one.error_message)
            settle(results, one.group_id, one.error_code, f"cannot delete group {one.group_id!r}", message)
        return results

    doomed = arguments.names(group_ids, "a group's id")
    return await change(cluster, "delete groups", doomed, Coordinators().locate, ask, partial)


async def _describe_modern(connection: Connection, asked: list[str]) -> list[modern.DescribedConsumerGroup]:
    try:
        return (await connection.call(apis.CONSUMER_GROUP_DESCRIBE, modern.ConsumerGroupDescribeRequest(asked))).groups
    except UnsupportedBroker:
        return []


def _modern_group(group: modern.DescribedConsumerGroup, coordinator: Broker) -> GroupDescription:
    members = tuple(
        GroupMember(
            one.member_id,
            one.instance_id,
            one.client_id,
            one.client_host,
            tuple(sorted(one.subscribed_topic_names)),
            _flat((each.topic_name, each.partitions) for each in one.assignment.topic_partitions),
            one.subscribed_topic_regex or None,
            one.member_epoch,
            _flat((each.topic_name, each.partitions) for each in one.target_assignment.topic_partitions),
            one.member_type == modern.CLASSIC_MEMBER,
        )
        for one in group.members
    )
    return GroupDescription(
        group.group_id,
        group.group_state,
        "consumer",
        PROTOCOL_TYPE,
        group.assignor_name,
        coordinator,
        members,
        group.group_epoch,
        group.assignment_epoch,
    )


def _classic_group(group: DescribedGroup, coordinator: Broker) -> GroupDescription:
    members = tuple(_classic_member(one, group.protocol_type == PROTOCOL_TYPE) for one in group.members)
    return GroupDescription(
        group.group_id, group.group_state, "classic", group.protocol_type, group.protocol_data, coordinator, members
    )


def _classic_member(member: DescribedMember, is_consumer: bool) -> GroupMember:
    subscription = _embedded(ConsumerProtocolSubscription, member.member_metadata if is_consumer else b"")
    assignment = _embedded(ConsumerProtocolAssignment, member.member_assignment if is_consumer else b"")
    return GroupMember(
        member.member_id,
        member.group_instance_id,
        member.client_id,
        member.client_host,
        tuple(sorted(subscription.topics)),
        _flat((each.topic, each.partitions) for each in assignment.assigned_partitions),
    )


def _embedded(kind: type[Embedded], data: bytes) -> Embedded:
    """Members write these bytes, and no broker checks them. One member's nonsense must not hide the group."""
    try:
        return decode_embedded(kind, data)
    except (OttlaError, *READ_ERRORS):
        return kind()


def _flat(topics: Iterable[tuple[str, list[int]]]) -> Partitions:
    return tuple(sorted(TopicPartition(topic, number) for topic, numbers in topics for number in numbers))
