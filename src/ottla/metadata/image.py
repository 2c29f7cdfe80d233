"""The cluster's metadata at one revision. Nothing in an image changes; what a commit left alone is shared."""

import operator
from itertools import compress, filterfalse
from typing import NamedTuple

import msgspec

NO_BROKER = -1
DEFAULT_ENTITY = ""  # In a quota, every user or client id that has none of its own.
MIN_INSYNC_REPLICAS = "min.insync.replicas"
UNCLEAN_ELECTION = "unclean.leader.election.enable"

Brokers = tuple[int, ...]


class Endpoint(msgspec.Struct, frozen=True):
    host: str  # Empty: whichever address the client dialled.
    port: int


class BrokerImage(msgspec.Struct, frozen=True):
    broker_id: int
    epoch: int  # The revision at which this run of the broker registered.
    endpoints: dict[str, Endpoint]  # By listener name.
    rack: str | None = None
    is_fenced: bool = False  # Starting, stopped or unheard: it leads nothing and is in no ISR.


class LogPosition(msgspec.Struct, frozen=True, array_like=True, order=True, gc=False):
    """How far one replica's log goes: the epoch of its last record, and its end."""

    last_epoch: int
    end_offset: int
    broker_id: int


class Reassignment(msgspec.Struct, frozen=True, array_like=True, gc=False):
    original: Brokers
    target: Brokers

    @property
    def adding(self) -> Brokers:
        return tuple(broker_id for broker_id in self.target if broker_id not in self.original)

    @property
    def removing(self) -> Brokers:
        return tuple(broker_id for broker_id in self.original if broker_id not in self.target)


class PartitionState(msgspec.Struct, frozen=True, array_like=True, gc=False):
    replicas: Brokers  # The preferred leader first.
    isr: Brokers
    leader: int
    leader_epoch: int = 0  # Rises with each election, and when a replica is removed or gives up its log.
    partition_epoch: int = 0  # Rises with each change.
    # The high watermark stands still while the ISR is too small, so those that left it then still hold all that is
    # committed (KIP-966). They are `eligible` to lead; once they have crashed, they are only `last_known`.
    eligible: Brokers = ()
    last_known: Brokers = ()
    positions: tuple[LogPosition, ...] = ()  # Reported by the replicas while there is nobody to elect for sure.
    reassignment: Reassignment | None = None

    @property
    def needs_positions(self) -> bool:
        return not self.isr and not self.eligible


class TopicImage(msgspec.Struct, frozen=True):
    name: str
    topic_id: bytes
    partitions: tuple[PartitionState, ...]
    overrides: dict[str, str] = {}  # The settings that were set on this topic.


class Policy(msgspec.Struct, frozen=True):
    """The settings on which elections and leaders must agree, so they come from the metadata, not from a file."""

    min_insync_replicas: int = 1
    allows_unclean_election: bool = False

    def min_isr(self, state: PartitionState) -> int:
        """Never more than the partition has replicas, not counting those that are being added."""
        return min(self.min_insync_replicas, len(state.reassignment.original if state.reassignment else state.replicas))

    def with_overrides(self, overrides: dict[str, str]) -> "Policy":
        """A topic and a broker have the same keys for these."""
        unclean = overrides.get(UNCLEAN_ELECTION)
        return Policy(
            int(overrides.get(MIN_INSYNC_REPLICAS, self.min_insync_replicas)),
            self.allows_unclean_election if unclean is None else unclean == "true",
        )


class Acl(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """In the order of the fields on the wire. `protocol/operations.py` names the numbers."""

    resource_type: int
    resource_name: str
    pattern_type: int
    principal: str
    host: str
    operation: int
    permission_type: int


class Credential(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What SCRAM keeps of a password."""

    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes

    def __repr__(self) -> str:
        return f"Credential(iterations={self.iterations})"


class QuotaEntity(NamedTuple):
    """Whom a quota is for. None: that part does not matter."""

    user: str | None
    client_id: str | None


class ClusterImage(msgspec.Struct, frozen=True):
    revision: int = 0
    cluster_id: str = ""
    controller_id: int = NO_BROKER
    controller_epoch: int = 0
    next_producer_id: int = 0
    default_policy: Policy = Policy()  # From the controller's file.
    brokers: dict[int, BrokerImage] = {}
    broker_overrides: dict[int, dict[str, str]] = {}  # Set at run time. Under NO_BROKER, for every broker.
    group_overrides: dict[str, dict[str, str]] = {}  # By group id, for the groups that have any.
    topics: dict[str, TopicImage] = {}
    topics_by_id: dict[bytes, TopicImage] = {}
    names_by_spelling: dict[str, str] = {}  # Of the topics: see `spelling_of`.
    partition_count: int = 0  # Internal topics aside.
    acls: dict[Acl, None] = {}  # The same object from one revision to the next, unless they have changed.
    users: dict[str, dict[int, Credential]] = {}  # By name, and then by the mechanism's number.
    decoy_key: bytes = b""  # A secret from which every broker makes up the same salt for a user that does not exist.
    quotas: dict[QuotaEntity, dict[str, int]] = {}  # Rates by key. Like `acls`, the same object until it changes.

    def is_active(self, broker_id: int) -> bool:
        return broker_id in self.brokers and not self.brokers[broker_id].is_fenced

    @property
    def active_brokers(self) -> list[BrokerImage]:
        return [self.brokers[broker_id] for broker_id in sorted(self.brokers) if self.is_active(broker_id)]

    def overrides_of(self, broker_id: int) -> dict[str, str]:
        return self.broker_overrides.get(NO_BROKER, {}) | self.broker_overrides.get(broker_id, {})

    @property
    def cluster_policy(self) -> Policy:
        """As in Kafka, of the settings that single brokers have, the controller's count."""
        return self.default_policy.with_overrides(self.overrides_of(self.controller_id))

    def policy(self, topic: TopicImage) -> Policy:
        return self.cluster_policy.with_overrides(topic.overrides)

    def topic_changes_since(self, before: "ClusterImage") -> tuple[list[TopicImage], list[TopicImage]]:
        """The topics that are new or changed, which after a snapshot is all, and those that are deleted.

        Every commit asks, so the loop over all topics is left to C.
        """
        topics, earlier = self.topics_by_id, before.topics_by_id
        changed = list(compress(topics.values(), map(operator.is_not, topics.values(), map(earlier.get, topics))))
        if len(topics) == len(earlier) + sum(topic.topic_id not in earlier for topic in changed):
            return changed, []
        return changed, [earlier[topic_id] for topic_id in filterfalse(topics.__contains__, earlier)]


def spelling_of(topic: str) -> str:
    """A topic's name in metrics, which have one character for both. No two topics may share it."""
    return topic.replace(".", "_")
