"""The consumer's part in a transaction: the offsets that commit together with the records."""

from collections.abc import Mapping
from typing import Protocol

from ottla.client.errors import InvalidUse, TransactionAborted
from ottla.client.records import GroupMetadata, Position, TopicPartition

Offsets = Mapping[TopicPartition, Position | int]


class Source(Protocol):
    """A Consumer or an AsyncConsumer."""

    def group_metadata(self) -> GroupMetadata: ...

    def positions(self) -> dict[TopicPartition, Position]: ...

    def rewind(self) -> object: ...


class Reading:
    """A consumer, from the start of a transaction."""

    def __init__(self, consumer: Source) -> None:
        if not all(hasattr(consumer, name) for name in ("group_metadata", "positions", "rewind")):
            raise InvalidUse(f"transaction() takes an ottla consumer, not {type(consumer).__name__}.")
        self._consumer = consumer
        self._member = consumer.group_metadata()
        self._partitions = consumer.positions().keys()

    def offsets(self) -> tuple[dict[TopicPartition, Position], GroupMetadata]:
        """What was read from a partition that has gone meanwhile will be read again, so its results must not count."""
        positions, member = self._consumer.positions(), self._consumer.group_metadata()
        if self._partitions and (member != self._member or not self._partitions <= positions.keys()):
            raise TransactionAborted(
                f"the transaction was aborted, and can be run again: group {member.group_id!r} rebalanced during it."
            )
        return positions, member

    def rewind(self) -> object:
        """The result is the consumer's, which may have to be awaited."""
        return self._consumer.rewind()


def checked(offsets: Offsets, group: GroupMetadata | str) -> tuple[dict[TopicPartition, Position], GroupMetadata]:
    member = GroupMetadata(group) if isinstance(group, str) else group
    if not isinstance(member, GroupMetadata) or not member.group_id:
        raise InvalidUse(f"group is {group!r}. Pass consumer.group_metadata(), or a group's name.")
    try:
        positions = {TopicPartition(*at): Position(to) if isinstance(to, int) else to for at, to in offsets.items()}
        if all(
            isinstance(at.topic, str) and 0 <= at.partition < 2**31 and 0 <= to.offset < 2**63
            for at, to in positions.items()
        ):
            return positions, member
    except (AttributeError, TypeError):
        pass
    raise InvalidUse('offsets must give each partition the next offset to read, like {TopicPartition("t", 0): 7}.')
