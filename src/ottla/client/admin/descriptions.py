"""The records that the admin client takes and gives."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from ottla.client.connection import Address
from ottla.client.records import TopicPartition

Brokers = tuple[int, ...]
Partitions = tuple[TopicPartition, ...]


class Broker(msgspec.Struct, frozen=True):
    broker_id: int
    host: str
    port: int
    rack: str | None = None

    @property
    def address(self) -> Address:
        return Address(self.host, self.port)


class ClusterDescription(msgspec.Struct, frozen=True):
    cluster_id: str
    controller_id: int | None  # Apache Kafka hides its controllers, and names some broker.
    brokers: tuple[Broker, ...]
    fenced_brokers: tuple[Broker, ...]  # Registered, but out of service. Kafka tells of them from 4.0 on.


class PartitionDescription(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    leader: int | None
    leader_epoch: int
    replicas: Brokers  # The first is the preferred leader.
    isr: Brokers
    offline_replicas: Brokers = ()

    @property
    def topic_partition(self) -> TopicPartition:
        return TopicPartition(self.topic, self.partition)


class TopicDescription(msgspec.Struct, frozen=True):
    name: str
    topic_id: str
    is_internal: bool
    partitions: tuple[PartitionDescription, ...]

    @property
    def replication_factor(self) -> int:
        """The least of any partition: one that is being moved has more for a while."""
        return min((len(partition.replicas) for partition in self.partitions), default=0)


class NewTopic(msgspec.Struct, frozen=True):
    name: str
    partitions: int = -1  # -1 stands for the broker's default.
    replication_factor: int = -1
    configs: Mapping[str, str] = {}
    replicas: Sequence[Sequence[int]] = ()  # Each partition's brokers, in place of the two numbers.


class CreatedTopic(msgspec.Struct, frozen=True):
    name: str
    partitions: int
    replication_factor: int


class ConfigResource(NamedTuple):
    """Something that has settings. Those of the "cluster", which has no name, are the defaults of every broker."""

    kind: Literal["topic", "broker", "cluster", "group"]
    name: str = ""

    def __str__(self) -> str:
        return {"cluster": "the cluster", "broker": f"broker {self.name}"}.get(self.kind, f"{self.kind} {self.name!r}")


# "broker" and "cluster" were set while it ran; "static" comes from a broker's file.
ConfigSource = Literal["topic", "broker", "cluster", "static", "default", "group", "unknown"]


class ConfigSynonym(msgspec.Struct, frozen=True):
    name: str
    value: str | None
    source: ConfigSource


class ConfigEntry(msgspec.Struct, frozen=True):
    name: str
    value: str | None  # None for one that is sensitive, too.
    source: ConfigSource
    is_read_only: bool
    is_sensitive: bool
    synonyms: tuple[ConfigSynonym, ...]  # Every place that has a value for it, the one in force first.
    documentation: str | None


class GroupListing(msgspec.Struct, frozen=True):
    group_id: str
    state: str
    type: str  # "classic" or "consumer", after the group protocol. Apache Kafka has more.
    protocol_type: str  # "consumer", "connect", or "" for a group that only keeps offsets.
    coordinator: int


class GroupMember(msgspec.Struct, frozen=True):
    member_id: str
    instance_id: str | None
    client_id: str
    host: str
    topics: tuple[str, ...]  # What it subscribes to. A classic group tells only while it is stable.
    assignment: Partitions
    # The rest are known only under the consumer protocol.
    pattern: str | None = None
    epoch: int | None = None
    target_assignment: Partitions | None = None
    is_classic: bool = True


class GroupDescription(msgspec.Struct, frozen=True):
    group_id: str
    state: str
    type: str
    protocol_type: str
    assignor: str
    coordinator: Broker
    members: tuple[GroupMember, ...]
    epoch: int | None = None
    target_assignment_epoch: int | None = None


class CommittedOffset(msgspec.Struct, frozen=True):
    offset: int
    leader_epoch: int = -1
    metadata: str = ""


class Reassignment(msgspec.Struct, frozen=True):
    replicas: Brokers  # The old and the new together.
    adding: Brokers
    removing: Brokers


class EligibleLeaders(msgspec.Struct, frozen=True):
    """Replicas that are out of the ISR, but hold every committed record (KIP-966)."""

    replicas: Brokers
    last_known: Brokers  # They did, before an unclean shutdown.


class StoredReplica(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    size_bytes: int
    offset_lag: int
    is_future: bool  # A copy on its way from another folder of the same broker.


class LogDir(msgspec.Struct, frozen=True):
    path: str
    is_online: bool
    total_bytes: int | None
    usable_bytes: int | None
    replicas: tuple[StoredReplica, ...]


class TransactionListing(msgspec.Struct, frozen=True):
    transactional_id: str
    state: str
    producer_id: int
    coordinator: int


class TransactionDescription(msgspec.Struct, frozen=True):
    transactional_id: str
    state: str
    producer_id: int
    producer_epoch: int
    coordinator: int
    timeout_ms: int
    started_ms: int | None
    partitions: Partitions


class ProducerState(msgspec.Struct, frozen=True):
    """What one partition remembers of a producer."""

    producer_id: int
    producer_epoch: int
    last_sequence: int
    last_timestamp_ms: int
    coordinator_epoch: int
    transaction_start_offset: int | None  # None unless a transaction is open.
