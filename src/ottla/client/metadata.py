"""What a client remembers of the cluster. Brokers hear news at different times, so it never steps back an epoch."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from ottla.client.connection import Address
from ottla.client.errors import BrokerError
from ottla.client.records import TopicPartition
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.leaders import LeaderAndEpoch, NodeEndpoint
from ottla.protocol.messages.metadata import MetadataResponse


class Leader(NamedTuple):
    address: Address
    epoch: int
    topic_id: bytes


class _Topic(NamedTuple):
    topic_id: bytes
    leaders: dict[int, tuple[int, int]]  # Each partition's leader epoch and leader.


class MetadataCache:
    def __init__(self) -> None:
        self.brokers: dict[int, Address] = {}
        self.controller_id = -1
        self._topics: dict[str, _Topic] = {}
        self._errors: dict[str, int] = {}
        self.listed: dict[str, bool] = {}  # The topics of the last answer, and whether each is internal.

    def update(self, response: MetadataResponse, in_use: Container[str]) -> None:
        """Takes an answer about every topic that the client uses."""
        self.brokers = {broker.node_id: Address(broker.host, broker.port) for broker in response.brokers}
        self.controller_id = response.controller_id
        self._errors = {topic.name or "": topic.error_code for topic in response.topics if topic.error_code}
        self.listed = {
            topic.name: topic.is_internal for topic in response.topics if topic.name and not topic.error_code
        }
        self._topics = {name: known for name, known in self._topics.items() if name in self.listed or name in in_use}
        for topic in response.topics:
            if topic.error_code or topic.name is None:
                continue
            known = self._topics.get(topic.name)
            if known is None or known.topic_id != topic.topic_id:
                known = self._topics[topic.name] = _Topic(topic.topic_id, {})
            for entry in topic.partitions:
                if entry.leader_epoch >= known.leaders.get(entry.partition_index, (-1, -1))[0]:
                    known.leaders[entry.partition_index] = (entry.leader_epoch, entry.leader_id)

    def take_hint(self, place: TopicPartition, hint: LeaderAndEpoch | None, brokers: Iterable[NodeEndpoint]) -> bool:
        """A refusal may name the new leader (KIP-951). True if that was news."""
        topic = self._topics.get(place.topic)
        if hint is None or hint.leader_id < 0 or topic is None or place.partition not in topic.leaders:
            return False
        if hint.leader_epoch <= topic.leaders[place.partition][0]:
            return False
        self.brokers |= {broker.node_id: Address(broker.host, broker.port) for broker in brokers}
        topic.leaders[place.partition] = (hint.leader_epoch, hint.leader_id)
        return True

    def forget(self, topic: str) -> None:
        self._topics.pop(topic, None)

    def has_heard_of(self, topic: str) -> bool:
        """Whether a broker has said anything about it, if only that it is missing."""
        return topic in self._topics or topic in self._errors

    def topic_names(self) -> dict[bytes, str]:
        """By topic id."""
        return {topic.topic_id: name for name, topic in self._topics.items()}

    def partition_count(self, topic: str) -> int:
        """Raises a BrokerError that says why, if the topic is not known."""
        if topic not in self.listed or topic not in self._topics:
            raise BrokerError(self._errors.get(topic, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION), f"topic {topic!r}")
        return len(self._topics[topic].leaders)

    def leader(self, partition: TopicPartition) -> Leader:
        """Raises a BrokerError that says why, if none is known."""
        if code := self._errors.get(partition.topic):
            raise BrokerError(code, partition)
        topic = self._topics.get(partition.topic)
        if topic is None or partition.partition not in topic.leaders:
            raise BrokerError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, partition)
        epoch, broker_id = topic.leaders[partition.partition]
        if broker_id not in self.brokers:
            raise BrokerError(ErrorCode.LEADER_NOT_AVAILABLE, partition)
        return Leader(self.brokers[broker_id], epoch, topic.topic_id)
