"""The cluster's metadata at one revision. Nothing in an image changes; what a commit left alone is shared."""

import msgspec

NO_BROKER = -1


class Endpoint(msgspec.Struct, frozen=True):
    host: str  # Empty: whichever address the client dialled.
    port: int


class BrokerImage(msgspec.Struct, frozen=True):
    broker_id: int
    epoch: int  # The revision at which this run of the broker registered.
    endpoints: dict[str, Endpoint]  # By listener name.
    rack: str | None = None


class PartitionState(msgspec.Struct, frozen=True, array_like=True, gc=False):
    replicas: tuple[int, ...]  # The preferred leader first.
    isr: tuple[int, ...]
    leader: int
    leader_epoch: int = 0  # Rises with each election.
    partition_epoch: int = 0  # Rises with each change.


class TopicImage(msgspec.Struct, frozen=True):
    name: str
    topic_id: bytes
    partitions: tuple[PartitionState, ...]
    overrides: dict[str, str] = {}  # The settings that were set on this topic.


class ClusterImage(msgspec.Struct, frozen=True):
    revision: int = 0
    cluster_id: str = ""
    controller_id: int = NO_BROKER
    controller_epoch: int = 0
    next_producer_id: int = 0
    brokers: dict[int, BrokerImage] = {}
    topics: dict[str, TopicImage] = {}
    topics_by_id: dict[bytes, TopicImage] = {}
