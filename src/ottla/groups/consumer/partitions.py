"""Sets of partitions as the rules hold them, to and from the lists by topic that messages and records have."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from ottla.metadata.image import ClusterImage, TopicImage
from ottla.protocol.consumer_group_records import HeldPartitions
from ottla.protocol.consumer_protocol import PartitionsOfTopic
from ottla.protocol.messages.consumer_group_heartbeat import TopicPartitions

Partition: TypeAlias = tuple[bytes, int]  # A topic's id and an index.


def to_wire(partitions: Iterable[Partition]) -> list[TopicPartitions]:
    indexes: dict[bytes, list[int]] = {}
    for topic_id, index in partitions:
        indexes.setdefault(topic_id, []).append(index)
    return [TopicPartitions(topic_id, sorted(indexes[topic_id])) for topic_id in sorted(indexes)]


def from_wire(topics: list[TopicPartitions]) -> frozenset[Partition]:
    return frozenset((topic.topic_id, index) for topic in topics for index in topic.partitions)


def to_held(epochs: Mapping[Partition, int]) -> list[HeldPartitions]:
    return [
        HeldPartitions(topic.topic_id, topic.partitions, [epochs[topic.topic_id, index] for index in topic.partitions])
        for topic in to_wire(epochs)
    ]


def from_held(topics: list[HeldPartitions], member_epoch: int) -> dict[Partition, int]:
    """In a record that has no epochs for them, the partitions count as given in the member's epoch."""
    held = {}
    for topic in topics:
        epochs = dict(zip(topic.partitions, topic.assignment_epochs or (), strict=False))
        held.update({(topic.topic_id, index): epochs.get(index, member_epoch) for index in topic.partitions})
    return held


def by_topic(image: ClusterImage, partitions: Iterable[Partition]) -> Iterator[tuple[TopicImage, list[int]]]:
    """Leaves out deleted topics."""
    for listed in to_wire(partitions):
        if topic := image.topics_by_id.get(listed.topic_id):
            yield topic, listed.partitions


def from_named(image: ClusterImage, topics: list[PartitionsOfTopic]) -> frozenset[Partition]:
    """Leaves out deleted topics."""
    known = ((image.topics[named.topic], named.partitions) for named in topics if named.topic in image.topics)
    return frozenset((topic.topic_id, index) for topic, indexes in known for index in indexes)
