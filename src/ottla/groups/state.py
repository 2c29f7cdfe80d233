"""What one partition of __consumer_offsets holds, and the replay that alone changes its durable part."""

import msgspec

from ottla.groups.classic.group import ClassicGroup
from ottla.groups.config import ConsumerTiming, GroupConfig
from ottla.groups.consumer.group import ConsumerGroup
from ottla.groups.effects import Moment
from ottla.groups.pending import PendingOffsets
from ottla.metadata.image import ClusterImage
from ottla.protocol.consumer_group_records import ConsumerGroupKey, ConsumerGroupMetadataKey
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Marker
from ottla.protocol.offsets_topic import GroupMetadataValue, GroupRecord, OffsetCommitKey, OffsetCommitValue
from ottla.protocol.schema import Message


class ShardState(msgspec.Struct):
    """The state at the end of the log, which may be past the high watermark."""

    config: GroupConfig
    image: ClusterImage = msgspec.field(default_factory=ClusterImage)
    topics_version: int = 0  # Rises with each image in which a topic has been created, grown or deleted.
    # A group is in one of these two.
    groups: dict[str, ClassicGroup] = {}
    consumer_groups: dict[str, ConsumerGroup] = {}
    # By group, topic name and partition. Offsets do not depend on the protocol that a group's members speak.
    offsets: dict[str, dict[str, dict[int, OffsetCommitValue]]] = {}
    pending: PendingOffsets = msgspec.field(default_factory=PendingOffsets)

    def consumer_timing(self, group_id: str) -> ConsumerTiming:
        """The only place from which the rules learn a consumer group's session timeout and heartbeat interval."""
        return self.config.consumer_timing.with_overrides(self.image.group_overrides.get(group_id, {}))

    def any_group(self, group_id: str) -> ClassicGroup | ConsumerGroup | None:
        return self.groups.get(group_id) or self.consumer_groups.get(group_id)

    def every_group(self) -> list[ClassicGroup | ConsumerGroup]:
        return [*self.groups.values(), *self.consumer_groups.values()]

    def consumer_group(self, group_id: str) -> ConsumerGroup:
        group = self.consumer_groups.get(group_id)
        if group is None:
            reason = "it is not a consumer group" if group_id in self.groups else "there is no such group"
            raise Refusal(ErrorCode.GROUP_ID_NOT_FOUND, reason)
        return group

    def group_of_member(self, group_id: str) -> ClassicGroup:
        """The classic group that a request claims to come from a member of."""
        group = self.groups.get(group_id)
        if group is None:
            raise Refusal(ErrorCode.UNKNOWN_MEMBER_ID, "there is no such group")
        return group

    def replay(self, record: GroupRecord, now: Moment, producer_id: int = -1) -> None:
        """With a producer id, the record is an offset in that producer's open transaction."""
        key, value = record
        if isinstance(key, OffsetCommitKey):
            if producer_id >= 0 and isinstance(value, OffsetCommitValue):
                self.note_offsets(key.group)
                self.pending.add(producer_id, key, value)
                return
            self.pending.overtake(key)
            if isinstance(value, OffsetCommitValue):
                self._set_offset(key, value)
            else:
                self._delete_offset(key)
        elif isinstance(key, ConsumerGroupKey):
            self._replay_consumer(key, value)
        elif isinstance(value, GroupMetadataValue):
            self.consumer_groups.pop(key.group, None)
            self._group(key.group).replay(value, now)
        else:
            self.groups.pop(key.group, None)

    def replay_marker(self, marker: Marker) -> None:
        for key, value in self.pending.end(marker.producer_id, marker.commits):
            self._set_offset(key, value)

    def note_offsets(self, group_id: str) -> None:
        """Offsets alone make a classic group."""
        if group_id not in self.consumer_groups:
            self._group(group_id).is_stored = True

    def forget_if_unused(self, group: ClassicGroup) -> None:
        """A group that never reached the log lasts only as long as someone is trying to join it."""
        if not (group.is_stored or group.members or group.pending):
            del self.groups[group.group_id]

    def _replay_consumer(self, key: ConsumerGroupKey, value: Message | None) -> None:
        group_id = key.group_id
        if value is not None and group_id not in self.consumer_groups:
            # Compaction may have removed the classic group's tombstone, and offsets alone make a classic group.
            self.groups.pop(group_id, None)
            self.consumer_groups[group_id] = ConsumerGroup(group_id)
        if value is None and isinstance(key, ConsumerGroupMetadataKey):
            self.consumer_groups.pop(group_id, None)
        elif group := self.consumer_groups.get(group_id):
            group.replay(key, value)

    def _group(self, group_id: str) -> ClassicGroup:
        group = self.groups.get(group_id)
        if group is None:
            group = self.groups[group_id] = ClassicGroup(group_id)
        return group

    def _set_offset(self, key: OffsetCommitKey, value: OffsetCommitValue) -> None:
        self.note_offsets(key.group)
        self.offsets.setdefault(key.group, {}).setdefault(key.topic, {})[key.partition] = value

    def _delete_offset(self, key: OffsetCommitKey) -> None:
        topics = self.offsets.get(key.group, {})
        partitions = topics.get(key.topic, {})
        partitions.pop(key.partition, None)
        if not partitions:
            topics.pop(key.topic, None)
        if not topics:
            self.offsets.pop(key.group, None)
