"""The rules for listing, describing and deleting groups."""

from collections.abc import Iterable

from ottla.groups.classic.group import ClassicGroup, State
from ottla.groups.consumer.partitions import Partition, by_topic
from ottla.groups.consumer.records import without_group
from ottla.groups.effects import Effects
from ottla.groups.state import ShardState
from ottla.protocol.consumer_protocol import PROTOCOL_TYPE
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.consumer_group_describe import (
    CLASSIC_MEMBER,
    CONSUMER_MEMBER,
    DescribedAssignment,
    DescribedConsumer,
    DescribedConsumerGroup,
    NamedPartitions,
)
from ottla.protocol.messages.describe_groups import DescribedGroup, DescribedMember
from ottla.protocol.messages.list_groups import ListedGroup
from ottla.protocol.offsets_topic import GroupMetadataKey, OffsetCommitKey


def list_groups(state: ShardState) -> list[ListedGroup]:
    classic = [ListedGroup(key, one.protocol_type, one.state.value, "classic") for key, one in state.groups.items()]
    return classic + [
        ListedGroup(key, PROTOCOL_TYPE, one.state, "consumer") for key, one in state.consumer_groups.items()
    ]


def describe(state: ShardState, group_id: str) -> DescribedGroup:
    group = state.groups.get(group_id)
    if group is None:
        reason = "It is not a classic group." if group_id in state.consumer_groups else "There is no such group."
        return DescribedGroup(ErrorCode.GROUP_ID_NOT_FOUND, reason, group_id, "Dead")
    described = DescribedGroup(group_id=group_id, group_state=group.state.value, protocol_type=group.protocol_type)
    # During a rebalance the protocol is open, and so is which metadata counts. Assignments are the last stored.
    is_stable = group.state is State.STABLE
    if is_stable:
        described.protocol_data = group.protocol or ""
    for member in group.members.values():
        shown = DescribedMember(member.member_id, member.instance_id, member.client_id, member.client_host)
        shown.member_metadata = group.metadata_of(member) if is_stable else b""
        shown.member_assignment = member.assignment
        described.members.append(shown)
    return described


def describe_consumer_group(state: ShardState, group_id: str) -> DescribedConsumerGroup:
    group = state.consumer_group(group_id)

    def shown(partitions: Iterable[Partition]) -> DescribedAssignment:
        topics = by_topic(state.image, partitions)
        return DescribedAssignment([NamedPartitions(topic.topic_id, topic.name, indexes) for topic, indexes in topics])

    members = [
        DescribedConsumer(
            member_id,
            member.metadata.instance_id,
            member.metadata.rack_id,
            member.standing.epoch,
            member.metadata.client_id,
            member.metadata.client_host,
            member.metadata.subscribed_topic_names,
            member.metadata.subscribed_topic_regex,
            shown(member.standing.assigned | member.standing.revoking),
            shown(group.targets.get(member_id, ())),
            CLASSIC_MEMBER if member.is_classic else CONSUMER_MEMBER,
        )
        for member_id, member in sorted(group.members.items())
    ]
    epochs, assignor = (group.epoch, group.assignment_epoch), group.assignor(state.config.consumer_assignors)
    return DescribedConsumerGroup(ErrorCode.NONE, None, group_id, group.state, *epochs, assignor, members)


def delete(state: ShardState, group_id: str) -> Effects:
    group = state.any_group(group_id)
    if group is None:
        raise Refusal(ErrorCode.GROUP_ID_NOT_FOUND, "there is no such group")
    if group.members or (isinstance(group, ClassicGroup) and group.state is not State.EMPTY):
        raise Refusal(ErrorCode.NON_EMPTY_GROUP, "the group has members")
    effects = Effects(is_divisible=True)
    for topic, offsets in state.offsets.get(group_id, {}).items():
        effects.records += [(OffsetCommitKey(group_id, topic, index), None) for index in offsets]
    effects.records += [(OffsetCommitKey(group_id, *place), None) for place in state.pending.places(group_id)]
    # Last, so that a deletion that is cut short leaves a group that can be deleted again.
    effects.records += [(GroupMetadataKey(group_id), None)] if isinstance(group, ClassicGroup) else without_group(group)
    return effects
