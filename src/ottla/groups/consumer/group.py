"""A group under the consumer protocol: its members, and the replay of its records.

Each record sets one fact and every index only counts, so the records that compaction leaves give the same state in
any order.
"""

import enum
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

import msgspec

from ottla.groups.consumer.partitions import Partition, from_held, from_wire
from ottla.groups.effects import NEVER
from ottla.groups.identity import claimed_member
from ottla.protocol import consumer_group_records as stored
from ottla.protocol.schema import Message

K = TypeVar("K", bound=Hashable)

Sight = Callable[[str], bool]  # Whether a member may know of a topic. An equal one gives the same answers.
Metadata = stored.ConsumerGroupMemberMetadataValue

# As in Kafka, a new group has an empty assignment in this epoch, so a member can join before one is worked out.
FIRST_EPOCH = 1


class Progress(enum.IntEnum):
    """How far a member is towards its target, by the numbers in Kafka's records."""

    STABLE = 0
    UNREVOKED_PARTITIONS = 1  # It has yet to confirm that it has given some up.
    UNRELEASED_PARTITIONS = 2  # Others have yet to give up some that it is to have.


class Standing(msgspec.Struct, frozen=True):
    """What a member may be consuming. Each partition comes with the epoch in which the member was given it."""

    epoch: int = 0
    previous_epoch: int = -1
    progress: int = Progress.STABLE
    assigned: dict[Partition, int] = {}
    revoking: dict[Partition, int] = {}


class Subscription(NamedTuple):
    names: tuple[str, ...]
    pattern: str

    @classmethod
    def of(cls, metadata: Metadata) -> "Subscription":
        return cls(tuple(metadata.subscribed_topic_names), metadata.subscribed_topic_regex or "")


class Member(msgspec.Struct):
    member_id: str
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    standing: Standing = msgspec.field(default_factory=Standing)

    session_deadline_ms: float = NEVER
    # By when it must give up what it is revoking or, if it is a classic member, join or sync.
    rebalance_deadline_ms: float = NEVER
    sight: Sight | None = None  # Of one with a pattern, where topics may be hidden, once it has been heard from.

    @property
    def is_classic(self) -> bool:
        """Whether it speaks JoinGroup, SyncGroup and Heartbeat."""
        return self.metadata.classic_member_metadata is not None

    @property
    def classic(self) -> stored.ClassicMemberMetadata:
        assert self.metadata.classic_member_metadata is not None
        return self.metadata.classic_member_metadata

    @property
    def deadline_ms(self) -> float:
        return min(self.session_deadline_ms, self.rebalance_deadline_ms)


class ConsumerGroup(msgspec.Struct):
    group_id: str
    epoch: int = FIRST_EPOCH
    topics_hash: int = 0  # Of the subscribed topics and their sizes.
    assignment_epoch: int = FIRST_EPOCH  # The group epoch for which the targets were worked out.
    assigned_at_ms: int = 0
    members: dict[str, Member] = {}
    targets: dict[str, frozenset[Partition]] = {}
    matches: dict[str, list[str]] = {}  # The topics that each pattern was last found to match.

    # Indexes of the members.
    instances: dict[str, Member] = {}
    subscribers: dict[Subscription, set[str]] = {}
    pattern_users: Counter[str] = msgspec.field(default_factory=Counter)
    holders: Counter[Partition] = msgspec.field(default_factory=Counter)

    # Which `ShardState.topics_version` the targets, and the matches, have been checked against.
    assigned_for: int = -1
    matched_for: int = -1
    have_sights_changed: bool = False  # Since the matching last began.
    # No deadline is earlier. Heartbeats leave it alone, so they cost no timer work.
    wake_at_ms: float = NEVER

    @property
    def state(self) -> str:
        if not self.members:
            return "Empty"
        if self.epoch > self.assignment_epoch:
            return "Assigning"
        return "Stable" if all(map(self.is_reconciled, self.members.values())) else "Reconciling"

    @property
    def emptied_at_ms(self) -> int:
        """A group is given its empty assignment as its last member goes."""
        return self.assigned_at_ms

    @property
    def knows_its_topics(self) -> bool:
        return self.pattern_users.keys() <= self.matches.keys()

    def is_reconciled(self, member: Member) -> bool:
        return member.standing.progress == Progress.STABLE and member.standing.epoch == self.assignment_epoch

    def member(self, member_id: str, instance_id: str | None) -> Member:
        """The member that a request claims to come from."""
        return claimed_member(self.members, self.instances, member_id, instance_id)

    def topic_names(self, subscription: Subscription) -> list[str]:
        return [*subscription.names, *self.matches.get(subscription.pattern, ())]

    def subscribed_topics(self) -> set[str]:
        return set().union(*map(self.topic_names, self.subscribers))

    def assignor(self, allowed: tuple[str, ...]) -> str:
        """The one that most members ask for. A tie, or silence, goes to the first that the broker allows."""
        votes = Counter(member.metadata.server_assignor for member in self.members.values())
        return max(allowed, key=votes.__getitem__)

    def wake_by(self, deadline_ms: float) -> float:
        """Every deadline passes through here as it is set."""
        self.wake_at_ms = min(self.wake_at_ms, deadline_ms)
        return deadline_ms

    def review_deadlines(self) -> None:
        self.wake_at_ms = min((member.deadline_ms for member in self.members.values()), default=NEVER)

    def replay(self, key: stored.ConsumerGroupKey, value: Message | None) -> None:
        """For any record but the tombstone of the group itself."""
        match key, value:
            case _, stored.ConsumerGroupMetadataValue() as head:
                self.epoch, self.topics_hash = head.epoch, head.metadata_hash
            case _, stored.ConsumerGroupTargetAssignmentMetadataValue() as target:
                self.assignment_epoch, self.assigned_at_ms = target.assignment_epoch, target.assignment_timestamp
            case stored.ConsumerGroupTargetAssignmentMetadataKey(), None:
                self.assignment_epoch, self.assigned_at_ms = FIRST_EPOCH, 0
            case stored.ConsumerGroupMemberMetadataKey(_, member_id), Metadata() as metadata:
                self._set_metadata(self._enter(member_id), metadata)
            case stored.ConsumerGroupMemberMetadataKey(_, member_id), None if member_id in self.members:
                self._set_standing(self.members[member_id], Standing())
                self.have_sights_changed |= self.members[member_id].sight is not None
                self._unindex(self.members.pop(member_id))
            case (
                stored.ConsumerGroupCurrentMemberAssignmentKey(_, member_id),
                stored.ConsumerGroupCurrentMemberAssignmentValue() as current,
            ):
                self._set_standing(self._enter(member_id), _standing_from(current))
            case stored.ConsumerGroupCurrentMemberAssignmentKey(_, member_id), None if member_id in self.members:
                self._set_standing(self.members[member_id], Standing())
            case (
                stored.ConsumerGroupTargetAssignmentMemberKey(_, member_id),
                stored.ConsumerGroupTargetAssignmentMemberValue(topics),
            ):
                self.targets[member_id] = from_wire(topics)
            case stored.ConsumerGroupTargetAssignmentMemberKey(_, member_id), None:
                self.targets.pop(member_id, None)
            case stored.ConsumerGroupRegularExpressionKey(_, text), stored.ConsumerGroupRegularExpressionValue(names):
                self.matches[text] = names
            case stored.ConsumerGroupRegularExpressionKey(_, text), None:
                self.matches.pop(text, None)

    def _enter(self, member_id: str) -> Member:
        if member_id not in self.members:
            self.members[member_id] = Member(member_id)
            self._index(self.members[member_id])
        return self.members[member_id]

    def _set_metadata(self, member: Member, metadata: Metadata) -> None:
        self._unindex(member)
        member.metadata = metadata
        self._index(member)

    def _set_standing(self, member: Member, standing: Standing) -> None:
        _count_down(self.holders, [*member.standing.assigned, *member.standing.revoking])
        member.standing = standing
        self.holders.update([*standing.assigned, *standing.revoking])

    def _index(self, member: Member) -> None:
        subscription = Subscription.of(member.metadata)
        self.subscribers.setdefault(subscription, set()).add(member.member_id)
        if subscription.pattern:
            self.pattern_users[subscription.pattern] += 1
        if member.metadata.instance_id is not None:
            self.instances[member.metadata.instance_id] = member

    def _unindex(self, member: Member) -> None:
        subscription, instance_id = Subscription.of(member.metadata), member.metadata.instance_id
        self.subscribers[subscription].remove(member.member_id)
        if not self.subscribers[subscription]:
            del self.subscribers[subscription]
        if subscription.pattern:
            _count_down(self.pattern_users, [subscription.pattern])
        if instance_id is not None and self.instances.get(instance_id) is member:
            del self.instances[instance_id]


def _count_down(counts: Counter[K], keys: Iterable[K]) -> None:
    for key in keys:
        if (count := counts.pop(key)) > 1:
            counts[key] = count - 1


def _standing_from(value: stored.ConsumerGroupCurrentMemberAssignmentValue) -> Standing:
    assigned = from_held(value.assigned_partitions, value.member_epoch)
    revoking = from_held(value.partitions_pending_revocation, value.member_epoch)
    return Standing(value.member_epoch, value.previous_member_epoch, value.state, assigned, revoking)
