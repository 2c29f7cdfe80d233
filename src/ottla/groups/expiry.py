"""The rules for offsets that a group no longer needs: they expire (KIP-211), or an admin deletes them (KIP-496)."""

from ottla.groups import admin
from ottla.groups.classic.group import ClassicGroup, State
from ottla.groups.consumer.group import ConsumerGroup
from ottla.groups.effects import Effects, Moment
from ottla.groups.state import ShardState
from ottla.protocol.consumer_protocol import PROTOCOL_TYPE, ConsumerProtocolSubscription, decode_embedded
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.offset_delete import (
    OffsetDeleteRequest,
    OffsetDeleteResponse,
    PartitionDeleteResult,
    TopicDeleteResult,
)
from ottla.protocol.offsets_topic import OffsetCommitKey, OffsetCommitValue
from ottla.protocol.primitives import MalformedMessage


def expire_offsets(state: ShardState, now: Moment, group_id: str) -> Effects:
    """Drops the old offsets of topics that no member reads, and an empty group that has no others."""
    group, stored = state.any_group(group_id), state.offsets.get(group_id, {})
    if group is None or not _is_settled(group):
        return Effects()
    idle_since_ms = -1 if group.members else group.emptied_at_ms

    def is_old(value: OffsetCommitValue) -> bool:
        if value.expire_timestamp != -1:
            return value.expire_timestamp <= now.timestamp_ms
        return max(value.commit_timestamp, idle_since_ms) + state.config.offsets_retention_ms <= now.timestamp_ms

    old = [(topic, index) for topic, values in stored.items() for index, value in values.items() if is_old(value)]
    if not group.members and len(old) == sum(map(len, stored.values())) and not state.pending.places(group_id):
        return admin.delete(state, group_id)
    if not old or (subscribed := _subscribed_topics(group)) is None:
        return Effects()
    # A tombstone would also cancel what an open transaction is about to commit there.
    expired = [place for place in old if place[0] not in subscribed and not state.pending.has(group_id, place)]
    return Effects([(OffsetCommitKey(group_id, *place), None) for place in expired], is_divisible=True)


def _is_settled(group: ClassicGroup | ConsumerGroup) -> bool:
    """False while it is open who will read what."""
    if isinstance(group, ConsumerGroup):
        return group.knows_its_topics
    return group.state is State.STABLE or (group.state is State.EMPTY and not group.pending)


def _subscribed_topics(group: ClassicGroup | ConsumerGroup) -> set[str] | None:
    """None if the members do not say so in a way that the broker can read."""
    if isinstance(group, ConsumerGroup):
        return group.subscribed_topics()
    if group.members and group.protocol_type != PROTOCOL_TYPE:
        return None
    topics: set[str] = set()
    for member in group.members.values():
        metadata = member.protocols.get(group.protocol or "", next(iter(member.protocols.values())))
        try:
            topics.update(decode_embedded(ConsumerProtocolSubscription, metadata, max_version=0).topics)
        except MalformedMessage:
            return None
    return topics


def delete_offsets(state: ShardState, request: OffsetDeleteRequest) -> tuple[OffsetDeleteResponse, Effects]:
    """It also cancels what an open transaction has committed for those partitions so far."""
    group_id, group = request.group_id, state.any_group(request.group_id)
    if group is None:
        raise Refusal(ErrorCode.GROUP_ID_NOT_FOUND, "there is no such group")
    if isinstance(group, ClassicGroup) and group.members and group.protocol_type != PROTOCOL_TYPE:
        raise Refusal(ErrorCode.NON_EMPTY_GROUP, "the group has members, and they are not consumers")
    subscribed, stored = _subscribed_topics(group), state.offsets.get(group_id, {})
    response, doomed = OffsetDeleteResponse(), []
    for named in request.topics:
        topic = state.image.topics.get(named.name)
        response.topics.append(result := TopicDeleteResult(named.name))
        for index in (partition.partition_index for partition in named.partitions):
            error = ErrorCode.NONE
            if topic is None or not 0 <= index < len(topic.partitions):
                error = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            elif subscribed is None or topic.name in subscribed:
                error = ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC
            elif index in stored.get(topic.name, ()) or state.pending.has(group_id, (topic.name, index)):
                doomed.append((topic.name, index))
            result.partitions.append(PartitionDeleteResult(index, error))
    effects = Effects([(OffsetCommitKey(group_id, *place), None) for place in dict.fromkeys(doomed)], is_divisible=True)
    return response, effects
