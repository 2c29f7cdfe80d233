"""Checks what a caller passes to a consumer's methods, and brings it into one form."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from ottla.client.consumer.subscription import check_topic
from ottla.client.errors import InvalidUse
from ottla.client.records import ConsumerRecord, Position, TopicPartition

Partitions = TopicPartition | Iterable[TopicPartition]
Offsets = Mapping[TopicPartition, Position] | Mapping[TopicPartition, int] | ConsumerRecord[Any, Any]

_MAX_METADATA_BYTES = 2**15 - 1


def as_partition(given: object) -> TopicPartition:
    match given:
        case (str(topic), int(number)) if 0 <= number < 2**31:
            return TopicPartition(check_topic(topic), number)
    raise InvalidUse(f'{given!r} is no partition. Write one like TopicPartition("orders", 0).')


def as_partitions(given: Partitions) -> list[TopicPartition]:
    several = [given] if isinstance(given, TopicPartition | str) or not isinstance(given, Iterable) else given
    return list(dict.fromkeys(map(as_partition, several)))


def as_position(given: object, partition: TopicPartition) -> Position:
    match Position(given) if isinstance(given, int) else given:
        case Position(int(offset), int(epoch), str(note)) if 0 <= offset < 2**63 and -1 <= epoch < 2**31:
            if len(note.encode(errors="replace")) > _MAX_METADATA_BYTES:
                raise InvalidUse(f"the metadata for {partition} is over {_MAX_METADATA_BYTES} bytes. Shorten it.")
            return Position(offset, epoch, note.encode(errors="replace").decode())
    raise InvalidUse(f"{given!r} is no place in {partition}. Pass an offset from 0 up, or a Position.")


def as_positions(given: Offsets) -> dict[TopicPartition, Position]:
    if isinstance(given, ConsumerRecord):
        return {given.topic_partition: given.next_position}
    if not isinstance(given, Mapping):
        raise InvalidUse(f"a {type(given).__name__} names no offsets. Pass a record, or a dict by TopicPartition.")
    return {as_partition(place): as_position(at, place) for place, at in given.items()}


def as_timestamp(given: int | datetime) -> int:
    timestamp = round(given.timestamp() * 1000) if isinstance(given, datetime) else given
    if not isinstance(timestamp, int) or not 0 <= timestamp < 2**63:
        raise InvalidUse(f"{given!r} is no time. Pass a datetime, or whole milliseconds since 1970.")
    return timestamp
