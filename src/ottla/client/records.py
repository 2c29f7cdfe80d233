"""The small records that the clients take and give."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from ottla.protocol.records import Header

T = TypeVar("T")


class TopicPartition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.partition}"


class Position(NamedTuple):
    """The next offset to read, with the leader epoch of the record before it, by which a truncation shows."""

    offset: int
    leader_epoch: int = -1


class RecordMetadata(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int


class ConsumerRecord(NamedTuple):
    topic: str
    partition: int
    offset: int
    leader_epoch: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[Header]


def by_topic(entries: Iterable[tuple[TopicPartition, T]]) -> Iterable[tuple[str, list[T]]]:
    """Groups entries as every request does."""
    grouped: dict[str, list[T]] = {}
    for partition, entry in entries:
        grouped.setdefault(partition.topic, []).append(entry)
    return grouped.items()
