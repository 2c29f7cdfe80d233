"""What one partition of __consumer_offsets holds, and the replay that alone changes its durable part."""

import msgspec

from ottla.groups.classic.group import ClassicGroup
from ottla.groups.config import GroupConfig
from ottla.groups.effects import Moment
from ottla.groups.pending import PendingOffsets
from ottla.protocol.consumer_group_records import ConsumerGroupKey
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Marker
from ottla.protocol.offsets_topic import GroupMetadataValue, GroupRecord, OffsetCommitKey, OffsetCommitValue


class ShardState(msgspec.Struct):
    """The state at the end of the log, which may be past the high watermark."""

    config: GroupConfig
    groups: dict[str, ClassicGroup] = {}
    # By group, topic name and partition. Offsets do not depend on the protocol that a group's members speak.
    offsets: dict[str, dict[str, dict[int, OffsetCommitValue]]] = {}
    pending: PendingOffsets = msgspec.field(default_factory=PendingOffsets)

    def group_of_member(self, group_id: str) -> ClassicGroup:
        """The group that a request claims to come from a member of."""
        group = self.groups.get(group_id)
        if group is None:
            raise Refusal(ErrorCode.UNKNOWN_MEMBER_ID, "there is no such group")
        return group

    def replay(self, record: GroupRecord, now: Moment, producer_id: int = -1) -> None:
        """With a producer id, the record is an offset in that producer's open transaction."""
        key, value = record
        if isinstance(key, OffsetCommitKey):
            if producer_id >= 0 and isinstance(value, OffsetCommitValue):
                self._group(key.group).is_stored = True
                self.pending.add(producer_id, key, value)
                return
            self.pending.overtake(key)
            if isinstance(value, OffsetCommitValue):
                self._set_offset(key, value)
            else:
                self._delete_offset(key)
        elif isinstance(key, ConsumerGroupKey):
            return  # The consumer protocol is not served.
        elif isinstance(value, GroupMetadataValue):
            self._group(key.group).replay(value, now)
        else:
            self.groups.pop(key.group, None)

    def replay_marker(self, marker: Marker) -> None:
        for key, value in self.pending.end(marker.producer_id, marker.commits):
            self._set_offset(key, value)

    def forget_if_unused(self, group: ClassicGroup) -> None:
        """A group that never reached the log lasts only as long as someone is trying to join it."""
        if not (group.is_stored or group.members or group.pending):
            del self.groups[group.group_id]

    def _group(self, group_id: str) -> ClassicGroup:
        group = self.groups.get(group_id)
        if group is None:
            group = self.groups[group_id] = ClassicGroup(group_id)
        return group

    def _set_offset(self, key: OffsetCommitKey, value: OffsetCommitValue) -> None:
        self._group(key.group).is_stored = True
        self.offsets.setdefault(key.group, {}).setdefault(key.topic, {})[key.partition] = value

    def _delete_offset(self, key: OffsetCommitKey) -> None:
        topics = self.offsets.get(key.group, {})
        partitions = topics.get(key.topic, {})
        partitions.pop(key.partition, None)
        if not partitions:
            topics.pop(key.topic, None)
        if not topics:
            self.offsets.pop(key.group, None)
