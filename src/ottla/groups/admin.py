"""The rules for listing, describing and deleting groups."""

from ottla.groups.classic.group import State
from ottla.groups.effects import Effects
from ottla.groups.state import ShardState
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.describe_groups import DescribedGroup, DescribedMember
from ottla.protocol.messages.list_groups import ListedGroup
from ottla.protocol.offsets_topic import GroupMetadataKey, OffsetCommitKey


def list_groups(state: ShardState) -> list[ListedGroup]:
    return [
        ListedGroup(group.group_id, group.protocol_type, group.state.value, "classic")
        for group in state.groups.values()
    ]


def describe(state: ShardState, group_id: str) -> DescribedGroup:
    group = state.groups.get(group_id)
    if group is None:
        return DescribedGroup(ErrorCode.GROUP_ID_NOT_FOUND, "There is no such group.", group_id, "Dead")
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


def delete(state: ShardState, group_id: str) -> Effects:
    group = state.groups.get(group_id)
    if group is None:
        raise Refusal(ErrorCode.GROUP_ID_NOT_FOUND, "there is no such group")
    if group.state is not State.EMPTY:
        raise Refusal(ErrorCode.NON_EMPTY_GROUP, "the group has members")
    effects = Effects()
    for topic, offsets in state.offsets.get(group_id, {}).items():
        effects.records += [(OffsetCommitKey(group_id, topic, index), None) for index in offsets]
    effects.records += [(OffsetCommitKey(group_id, *place), None) for place in state.pending.places(group_id)]
    # Last, so that a deletion that is cut short leaves a group that can be deleted again.
    effects.records.append((GroupMetadataKey(group_id), None))
    return effects
