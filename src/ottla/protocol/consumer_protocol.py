"""What consumers put in the bytes of JoinGroup and SyncGroup: an int16 version, and a subscription or an assignment."""

from __future__ import annotations

import contextlib
from typing import Annotated, TypeVar

from ottla.protocol import codec
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.schema import Int32, Message, since

PROTOCOL_TYPE = "consumer"
LATEST_VERSION = 3


class PartitionsOfTopic(Message):
    topic: str = ""
    partitions: list[Int32] = []


class ConsumerProtocolSubscription(Message):
    topics: list[str] = []
    user_data: bytes | None = None
    owned_partitions: Annotated[list[PartitionsOfTopic], since(1)] = []
    generation_id: Annotated[Int32, since(2)] = -1
    rack_id: Annotated[str | None, since(3)] = None


class ConsumerProtocolAssignment(Message):
    assigned_partitions: list[PartitionsOfTopic] = []
    user_data: bytes | None = None


class StickyUserData(Message):
    """The `user_data` of a sticky member. No version precedes it: the older form just ends sooner."""

    previous_assignment: list[PartitionsOfTopic] = []
    generation: Annotated[Int32, since(1)] = -1


Embedded = TypeVar("Embedded", ConsumerProtocolSubscription, ConsumerProtocolAssignment)


def version_of(data: bytes) -> int:
    """A later version only adds fields at the end, so it reads as the latest that is known."""
    if len(data) < 2 or data[0] & 0x80:
        raise MalformedMessage("a consumer's subscription or assignment does not start with a version")
    return min(int.from_bytes(data[:2]), LATEST_VERSION)


def decode_embedded(message: type[Embedded], data: bytes, max_version: int = LATEST_VERSION) -> Embedded:
    return codec.decode(message, min(version_of(data), max_version), False, data, 2)


def encode_embedded(message: Embedded, version: int = LATEST_VERSION) -> bytes:
    return version.to_bytes(2) + codec.encode(message, version, False)


def decode_sticky(data: bytes) -> StickyUserData:
    """What is neither form counts as empty, as it only steers an assignment."""
    for version in (1, 0):
        with contextlib.suppress(*codec.READ_ERRORS):
            return codec.decode(StickyUserData, version, False, data, 0)
    return StickyUserData()


def encode_sticky(data: StickyUserData) -> bytes:
    return bytes(codec.encode(data, 1, False))
