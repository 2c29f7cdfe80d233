"""The small records that the clients take and give."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

import msgspec

from ottla.protocol.records import Header

T = TypeVar("T")

if TYPE_CHECKING:  # Defaults reach `typing` in Python 3.13.
    import typing_extensions

    K = typing_extensions.TypeVar("K", default=bytes)
    V = typing_extensions.TypeVar("V", default=bytes)
else:
    K, V = TypeVar("K"), TypeVar("V")

TimestampType = Literal["CreateTime", "LogAppendTime"]


class TopicPartition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.partition}"


class Position(NamedTuple):
    """The next offset to read, with the leader epoch of the record before it, by which a truncation shows."""

    offset: int
    leader_epoch: int = -1
    metadata: str = ""  # Any note, which a commit stores with the offset.


class GroupMetadata(NamedTuple):
    """Who commits. A coordinator refuses the offsets of a member that has been replaced, also in a transaction."""

    group_id: str
    generation_id: int = -1  # The member's epoch, under the consumer protocol.
    member_id: str = ""
    group_instance_id: str | None = None


class RecordMetadata(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int


class ConsumerRecord(msgspec.Struct, Generic[K, V], frozen=True, gc=False):
    """A key or value that was written as null is None, whatever the deserializer."""

    topic: str
    partition: int
    offset: int
    leader_epoch: int
    timestamp: int
    key: K | None
    value: V | None
    headers: Sequence[Header]
    timestamp_type: TimestampType = "CreateTime"

    @property
    def topic_partition(self) -> TopicPartition:
        return TopicPartition(self.topic, self.partition)

    @property
    def next_position(self) -> Position:
        """What to commit once this record has been dealt with."""
        return Position(self.offset + 1, self.leader_epoch)

    def header(self, name: str | bytes) -> bytes | None:
        """The value of the last header of this name."""
        wanted = name.encode() if isinstance(name, str) else name
        return next((value for key, value in reversed(self.headers) if key == wanted), None)


def by_topic(entries: Iterable[tuple[TopicPartition, T]]) -> Iterable[tuple[str, list[T]]]:
    """Groups entries as every request does."""
    grouped: dict[str, list[T]] = {}
    for partition, entry in entries:
        grouped.setdefault(partition.topic, []).append(entry)
    return grouped.items()
