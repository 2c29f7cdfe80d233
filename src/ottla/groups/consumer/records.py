"""The records that the rules write. What is deleted goes in the order that Kafka's own replay expects."""

from collections.abc import Iterable

from ottla.groups.consumer.group import ConsumerGroup, Metadata, Standing
from ottla.groups.consumer.partitions import Partition, to_held, to_wire
from ottla.groups.effects import Moment
from ottla.protocol import consumer_group_records as stored
from ottla.protocol.offsets_topic import GroupRecord


def group_epoch(group_id: str, epoch: int, topics_hash: int) -> GroupRecord:
    return stored.ConsumerGroupMetadataKey(group_id), stored.ConsumerGroupMetadataValue(epoch, topics_hash)


def next_epoch(group: ConsumerGroup) -> GroupRecord:
    """Calls for new targets."""
    return group_epoch(group.group_id, group.epoch + 1, group.topics_hash)


def assignment_epoch(group_id: str, epoch: int, now: Moment) -> GroupRecord:
    value = stored.ConsumerGroupTargetAssignmentMetadataValue(epoch, now.timestamp_ms)
    return stored.ConsumerGroupTargetAssignmentMetadataKey(group_id), value


def metadata(group_id: str, member_id: str, value: Metadata) -> GroupRecord:
    return stored.ConsumerGroupMemberMetadataKey(group_id, member_id), value


def target(group_id: str, member_id: str, partitions: Iterable[Partition]) -> GroupRecord:
    value = stored.ConsumerGroupTargetAssignmentMemberValue(to_wire(partitions))
    return stored.ConsumerGroupTargetAssignmentMemberKey(group_id, member_id), value


def standing(group_id: str, member_id: str, new: Standing) -> GroupRecord:
    value = stored.ConsumerGroupCurrentMemberAssignmentValue(
        new.epoch, new.previous_epoch, new.progress, to_held(new.assigned), to_held(new.revoking)
    )
    return stored.ConsumerGroupCurrentMemberAssignmentKey(group_id, member_id), value


def matches(group_id: str, pattern: str, topics: list[str], revision: int, now: Moment) -> GroupRecord:
    value = stored.ConsumerGroupRegularExpressionValue(topics, revision, now.timestamp_ms)
    return stored.ConsumerGroupRegularExpressionKey(group_id, pattern), value


def without_patterns(group_id: str, patterns: Iterable[str]) -> list[GroupRecord]:
    return [(stored.ConsumerGroupRegularExpressionKey(group_id, pattern), None) for pattern in sorted(patterns)]


def without_members(group_id: str, member_ids: Iterable[str]) -> list[GroupRecord]:
    key_types = (
        stored.ConsumerGroupCurrentMemberAssignmentKey,
        stored.ConsumerGroupTargetAssignmentMemberKey,
        stored.ConsumerGroupMemberMetadataKey,
    )
    return [(key_type(group_id, member_id), None) for member_id in member_ids for key_type in key_types]


def without_group(group: ConsumerGroup) -> list[GroupRecord]:
    return [
        *without_members(group.group_id, group.members),
        *without_patterns(group.group_id, group.matches),
        (stored.ConsumerGroupTargetAssignmentMetadataKey(group.group_id), None),
        (stored.ConsumerGroupMetadataKey(group.group_id), None),
    ]
