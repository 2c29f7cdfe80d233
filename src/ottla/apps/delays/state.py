"""The records of a state topic. Each value is a byte for the format's version, and then a MessagePack array."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec

from ottla.errors import OttlaError
from ottla.protocol.records import Header

T = TypeVar("T")

VERSION = 1
PROGRESS_KEY = b"progress"
OWNER_KEY = b"owner"  # A worker writes this as it takes over, and replays up to it. Other keys are entries' numbers.

Write = tuple[bytes, bytes | None]  # A key, and its value or tombstone.

_PREFIX = bytes([VERSION])


class UnreadableState(OttlaError):
    """A state topic has a record that this release did not write."""


class Progress(msgspec.Struct, frozen=True, array_like=True):
    """How far a partition of the delayed topic has been taken in."""

    topic_id: str = ""  # A topic that is made again starts its offsets anew.
    offset: int = 0
    leader_epoch: int = -1  # By which a log that has lost its end shows.
    next_number: int = 0


class Heading(msgspec.Struct, array_like=True, gc=False):
    """As much of an entry as it takes to file it."""

    due_ms: int
    delay_id: bytes | None
    problem: str | None  # Why it is a dead letter.


class Entry(Heading, array_like=True, gc=False):
    """A pending record, as it was in the delayed topic."""

    offset: int
    timestamp: int
    partition_count: int  # Of the delayed topic, which tells how the writer chooses partitions.
    key: bytes | None
    value: bytes | None
    headers: Sequence[Header]


_encode = msgspec.msgpack.Encoder().encode

HEADING = msgspec.msgpack.Decoder(Heading)
ENTRY = msgspec.msgpack.Decoder(Entry)
PROGRESS = msgspec.msgpack.Decoder(Progress)
OWNER = msgspec.msgpack.Decoder(tuple[()])


def encode(value: Entry | Progress | tuple[()]) -> bytes:
    return _PREFIX + _encode(value)


def decode(decoder: msgspec.msgpack.Decoder[T], data: bytes) -> T:
    if data[:1] != _PREFIX:
        raise UnreadableState(
            f"it has a record of format {data[0] if data else 0}, and this release knows format {VERSION}. "
            "Run the release that wrote it, or a later one."
        )
    try:
        return decoder.decode(data[1:])
    except msgspec.DecodeError as error:
        raise foreign(str(error)) from None


def foreign(cause: str) -> UnreadableState:
    return UnreadableState(f"it has a record that no scheduler wrote ({cause}). Keep other producers away from it.")


def key_of(number: int) -> bytes:
    return b"%d" % number
