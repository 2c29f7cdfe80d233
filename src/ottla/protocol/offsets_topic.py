"""The records of __consumer_offsets, in Kafka's formats, and which partition holds a group's.

A key starts with an int16 that says what it names, and a value with an int16 version. A null value deletes the key.
"""

from __future__ import annotations

import functools
import struct
from typing import Annotated, Any, NamedTuple

from ottla.protocol import codec
from ottla.protocol import consumer_group_records as consumer
from ottla.protocol.primitives import MAX_STRING_BYTES, MalformedMessage
from ottla.protocol.schema import NO_UUID, Int32, Int64, Message, Uuid, since, tag, until


class OffsetCommitKey(Message):
    group: str = ""
    topic: str = ""
    partition: Int32 = 0


class OffsetCommitValue(Message):
    offset: Int64 = 0
    leader_epoch: Annotated[Int32, since(3)] = -1
    metadata: str = ""
    commit_timestamp: Int64 = 0
    expire_timestamp: Annotated[Int64, since(1), until(1)] = -1
    topic_id: Annotated[Uuid, since(4), tag(0)] = NO_UUID


class GroupMetadataKey(Message):
    group: str = ""


class MemberMetadata(Message):
    member_id: str = ""
    group_instance_id: Annotated[str | None, since(3)] = None
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout: Annotated[Int32, since(1)] = -1
    session_timeout: Int32 = 0
    subscription: bytes = b""
    assignment: bytes = b""


class GroupMetadataValue(Message):
    protocol_type: str = ""
    generation: Int32 = 0
    protocol: str | None = None
    leader: str | None = None
    current_state_timestamp: Annotated[Int64, since(2)] = -1
    members: list[MemberMetadata] = []


GroupRecord = (
    tuple[OffsetCommitKey, OffsetCommitValue | None]
    | tuple[GroupMetadataKey, GroupMetadataValue | None]
    | tuple[consumer.ConsumerGroupKey, consumer.ConsumerGroupValue | None]
)


class _Format(NamedTuple):
    number: int  # What the key starts with.
    key: type[Message]
    value: type[Message]
    written_version: int = 0
    # Later versions of a value only add tagged fields, so they read as this one does (KIP-915).
    flexible_version: int = 0


_INT16, _INT32 = struct.Struct(">h"), struct.Struct(">i")
_FORMATS = (
    _Format(1, OffsetCommitKey, OffsetCommitValue, 4, 4),
    _Format(2, GroupMetadataKey, GroupMetadataValue, 3, 4),
    _Format(3, consumer.ConsumerGroupMetadataKey, consumer.ConsumerGroupMetadataValue),
    _Format(5, consumer.ConsumerGroupMemberMetadataKey, consumer.ConsumerGroupMemberMetadataValue),
    _Format(6, consumer.ConsumerGroupTargetAssignmentMetadataKey, consumer.ConsumerGroupTargetAssignmentMetadataValue),
    _Format(7, consumer.ConsumerGroupTargetAssignmentMemberKey, consumer.ConsumerGroupTargetAssignmentMemberValue),
    _Format(8, consumer.ConsumerGroupCurrentMemberAssignmentKey, consumer.ConsumerGroupCurrentMemberAssignmentValue),
    _Format(16, consumer.ConsumerGroupRegularExpressionKey, consumer.ConsumerGroupRegularExpressionValue),
)
_BY_KEY = {one.key: one for one in _FORMATS}
# Offsets were once written under 0, in the same layout.
_BY_NUMBER = {0: _BY_KEY[OffsetCommitKey]} | {one.number: one for one in _FORMATS}
# The only version of an offset that has room for an expiry time of the client's choosing.
_EXPIRING_OFFSET_VERSION = 1

# Nearly every record is an offset with a topic id and no metadata, and these take it past the codec.
OFFSET_KEY_START = _INT16.pack(_BY_KEY[OffsetCommitKey].number)
USUAL_OFFSET = struct.Struct(">hqibq3s16s")
# Its fields that never vary: the version, the size of no metadata, and what leads up to the one tagged field.
USUAL_OFFSET_MARKS = (4, 1, b"\1\0\x10")


def partition_for(group_id: str, partition_count: int) -> int:
    """Kafka's choice: the magnitude of Java's string hash, which runs over UTF-16 units."""
    return (_remembered_hash if len(group_id) <= _MAX_REMEMBERED_CHARACTERS else _hash)(group_id) % partition_count


def _hash(group_id: str) -> int:
    units = group_id.encode() if group_id.isascii() else memoryview(group_id.encode("utf-16")).cast("H")[1:]
    code = 0
    for unit in units:
        code = (code * 31 + unit) & 0xFFFFFFFF
    # The least int32 has no magnitude in Java, and Kafka takes it as zero.
    return min(code, 2**32 - code) % 2**31


_remembered_hash = functools.lru_cache(4096)(_hash)  # Every request to a coordinator needs it.
_MAX_REMEMBERED_CHARACTERS = 256


def is_storable(text: str) -> bool:
    """Whether a string fits a record. One from a request may not: each byte that was not UTF-8 has become three."""
    return len(text) <= MAX_STRING_BYTES // 4 or len(text.encode()) <= MAX_STRING_BYTES


def encode_record(record: GroupRecord) -> tuple[bytes, bytes | None]:
    key, value = record
    if type(key) is OffsetCommitKey and type(value) is OffsetCommitValue and _is_usual(key, value):
        version, no_metadata, tag_start = USUAL_OFFSET_MARKS
        return _start_of_key(key.group, key.topic) + _INT32.pack(key.partition), USUAL_OFFSET.pack(
            version, value.offset, value.leader_epoch, no_metadata, value.commit_timestamp, tag_start, value.topic_id
        )
    number, _, _, version, flexible_version = _BY_KEY[type(key)]
    key_bytes = _INT16.pack(number) + codec.encode(key, 0, False)
    if value is None:
        return key_bytes, None
    if isinstance(value, OffsetCommitValue) and value.expire_timestamp != -1:
        version = _EXPIRING_OFFSET_VERSION
    return key_bytes, _INT16.pack(version) + codec.encode(value, version, version >= flexible_version)


def _is_usual(key: OffsetCommitKey, value: OffsetCommitValue) -> bool:
    is_plain = not value.metadata and value.expire_timestamp == -1 and value.topic_id != NO_UUID
    return is_plain and len(key.group) <= _MAX_REMEMBERED_CHARACTERS


@functools.lru_cache(4096)
def _start_of_key(group_id: str, topic: str) -> bytes:
    return encode_record((OffsetCommitKey(group_id, topic), None))[0][: -_INT32.size]


def decode_record(key: bytes, value: bytes | None) -> GroupRecord | None:
    """None for a kind of record that is not declared here."""
    known = _BY_NUMBER.get(_leading_number(key))
    if known is None:
        return None
    decoded_key: Any = codec.decode(known.key, 0, False, key, _INT16.size)
    if value is None:
        return decoded_key, None
    version = min(_leading_number(value), known.flexible_version)
    decoded_value: Any = codec.decode(known.value, version, version == known.flexible_version, value, _INT16.size)
    return decoded_key, decoded_value


def _leading_number(data: bytes) -> int:
    if len(data) < _INT16.size or data[0] & 0x80:
        raise MalformedMessage("a key or value of __consumer_offsets does not start with a version")
    return int.from_bytes(data[: _INT16.size])
