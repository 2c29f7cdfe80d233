"""The changes that the store keeps, and the one place where they are applied to an image."""

import math

import msgspec
from msgspec.structs import replace

from ottla.errors import OttlaError
from ottla.metadata.image import (
    Acl,
    BrokerImage,
    ClusterImage,
    Credential,
    PartitionState,
    Policy,
    QuotaEntity,
    TopicImage,
    spelling_of,
)
from ottla.metadata.names import INTERNAL_TOPICS

FORMAT = 3  # A commit is written in the oldest format that has all of its changes: see _FIRST_FORMATS.


class _Change(msgspec.Struct, frozen=True, tag=True):
    """The class and field names are the stored format."""


class ClusterCreated(_Change, frozen=True):
    cluster_id: str


class BrokerChanged(_Change, frozen=True):
    broker: BrokerImage


class ControllerElected(_Change, frozen=True):
    broker_id: int
    epoch: int


class DefaultPolicyChanged(_Change, frozen=True):
    policy: Policy


class BrokerOverridesChanged(_Change, frozen=True):
    broker_id: int
    overrides: dict[str, str]


class GroupOverridesChanged(_Change, frozen=True):
    group_id: str
    overrides: dict[str, str]


class TopicOverridesChanged(_Change, frozen=True):
    topic_id: bytes
    overrides: dict[str, str]


class TopicCreated(_Change, frozen=True):
    topic: TopicImage


class TopicDeleted(_Change, frozen=True):
    topic_id: bytes


class PartitionsChanged(_Change, frozen=True):
    topic_id: bytes
    states: dict[int, PartitionState]  # Numbers past the last add partitions.


class ProducerIdsTaken(_Change, frozen=True):
    next_producer_id: int


class AclsChanged(_Change, frozen=True):
    added: tuple[Acl, ...] = ()
    removed: tuple[Acl, ...] = ()


class UsersChanged(_Change, frozen=True):
    users: dict[str, dict[int, Credential]]  # All the credentials of each. One with none is deleted.


class DecoyKeyChosen(_Change, frozen=True):
    key: bytes


class QuotasChanged(_Change, frozen=True):
    quotas: dict[QuotaEntity, dict[str, int]]  # All the rates of each. One with none is deleted.


Change = (
    ClusterCreated
    | BrokerChanged
    | ControllerElected
    | DefaultPolicyChanged
    | BrokerOverridesChanged
    | GroupOverridesChanged
    | TopicOverridesChanged
    | TopicCreated
    | TopicDeleted
    | PartitionsChanged
    | ProducerIdsTaken
    | AclsChanged
    | UsersChanged
    | DecoyKeyChosen
    | QuotasChanged
)
_FIRST_FORMATS: dict[type[Change], int] = {
    GroupOverridesChanged: 2,
    AclsChanged: 3,
    UsersChanged: 3,
    DecoyKeyChosen: 3,
    QuotasChanged: 3,
}


class Draft:
    """The image of the next revision while changes are added to it. Rules read `image` and call `add`."""

    def __init__(self, base: ClusterImage) -> None:
        self.changes: list[Change] = []
        self.new_partitions = 0
        self.max_partitions = math.inf  # Of the whole cluster, internal topics aside.
        self.image = replace(
            base,
            revision=base.revision + 1,
            brokers=base.brokers.copy(),
            group_overrides=base.group_overrides.copy(),
            topics=base.topics.copy(),
            topics_by_id=base.topics_by_id.copy(),
            names_by_spelling=base.names_by_spelling.copy(),
        )

    def add(self, change: Change) -> None:
        self.changes.append(change)
        image = self.image
        match change:
            case ClusterCreated(cluster_id):
                self.image = replace(image, cluster_id=cluster_id)
            case BrokerChanged(broker):
                image.brokers[broker.broker_id] = broker
            case ControllerElected(broker_id, epoch):
                self.image = replace(image, controller_id=broker_id, controller_epoch=epoch)
            case DefaultPolicyChanged(policy):
                self.image = replace(image, default_policy=policy)
            case BrokerOverridesChanged(broker_id, overrides):
                self.image = replace(image, broker_overrides=image.broker_overrides | {broker_id: overrides})
            case GroupOverridesChanged(group_id, overrides):
                image.group_overrides[group_id] = overrides
                if not overrides:
                    del image.group_overrides[group_id]
            case TopicOverridesChanged(topic_id, overrides):
                self._put(replace(image.topics_by_id[topic_id], overrides=overrides))
            case TopicCreated(topic):
                self._put(topic)
            case TopicDeleted(topic_id):
                self._remove(image.topics_by_id[topic_id])
            case PartitionsChanged(topic_id, states):
                self._put(_with_partitions(image.topics_by_id[topic_id], states))
            case ProducerIdsTaken(next_producer_id):
                self.image = replace(image, next_producer_id=next_producer_id)
            case AclsChanged(added, removed):
                acls = image.acls | dict.fromkeys(added)
                for acl in removed:
                    del acls[acl]
                self.image = replace(image, acls=acls)
            case UsersChanged(users):
                self.image = replace(image, users={name: own for name, own in (image.users | users).items() if own})
            case DecoyKeyChosen(key):
                self.image = replace(image, decoy_key=key)
            case QuotasChanged(quotas):
                self.image = replace(image, quotas={who: own for who, own in (image.quotas | quotas).items() if own})

    def _put(self, topic: TopicImage) -> None:
        image = self.image
        before = image.topics.get(topic.name)
        image.topics[topic.name] = image.topics_by_id[topic.topic_id] = topic
        image.names_by_spelling[spelling_of(topic.name)] = topic.name
        self._count(topic.name, len(topic.partitions) - (len(before.partitions) if before else 0))

    def _remove(self, topic: TopicImage) -> None:
        del self.image.topics[topic.name], self.image.topics_by_id[topic.topic_id]
        self.image.names_by_spelling.pop(spelling_of(topic.name), None)
        self._count(topic.name, -len(topic.partitions))

    def _count(self, topic: str, more_partitions: int) -> None:
        if more_partitions and topic not in INTERNAL_TOPICS:
            self.image = replace(self.image, partition_count=self.image.partition_count + more_partitions)


def _with_partitions(topic: TopicImage, states: dict[int, PartitionState]) -> TopicImage:
    partitions = list(topic.partitions)
    for number in sorted(states):
        if number < len(partitions):
            partitions[number] = states[number]
        else:
            assert number == len(partitions), "partitions are numbered without gaps"
            partitions.append(states[number])
    return replace(topic, partitions=tuple(partitions))


def changes_to_build(image: ClusterImage) -> list[Change]:
    """A snapshot: the changes that lead from nothing to this image."""
    changes: list[Change] = [
        ClusterCreated(image.cluster_id),
        ControllerElected(image.controller_id, image.controller_epoch),
        ProducerIdsTaken(image.next_producer_id),
        DefaultPolicyChanged(image.default_policy),
        *(BrokerOverridesChanged(*entry) for entry in image.broker_overrides.items()),
        *(GroupOverridesChanged(*entry) for entry in image.group_overrides.items()),
        *map(BrokerChanged, image.brokers.values()),
        *map(TopicCreated, image.topics.values()),
    ]
    if image.acls:
        changes.append(AclsChanged(tuple(image.acls)))
    if image.decoy_key:
        changes += (DecoyKeyChosen(image.decoy_key), UsersChanged(image.users))
    if image.quotas:
        changes.append(QuotasChanged(image.quotas))
    return changes


class UnreadableMetadata(OttlaError):
    """The store holds something that this version cannot apply."""


COMMIT_ID_BYTES = 8


def encode_changes(changes: list[Change], commit_id: bytes = bytes(COMMIT_ID_BYTES)) -> bytes:
    """By its id a broker knows its own commit, when the store's reply was lost."""
    needed_format = max((_FIRST_FORMATS.get(type(change), 1) for change in changes), default=1)
    return bytes([needed_format]) + commit_id + msgspec.msgpack.encode(changes)


def decode_changes(payload: bytes) -> list[Change]:
    if payload and payload[0] > FORMAT:
        raise UnreadableMetadata(
            f"the metadata has format {payload[0]}, and this Ottla reads up to {FORMAT}. Upgrade Ottla."
        )
    try:
        return msgspec.msgpack.decode(payload[1 + COMMIT_ID_BYTES :], type=list[Change])
    except msgspec.DecodeError as error:
        raise UnreadableMetadata(f"the metadata store is damaged ({error}). Restore it from a backup.") from error
