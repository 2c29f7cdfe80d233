"""Where a group's records go, and how their keys and values are versioned."""

import pytest

from ottla.protocol import codec
from ottla.protocol.offsets_topic import (
    GroupMetadataKey,
    GroupMetadataValue,
    MemberMetadata,
    OffsetCommitKey,
    OffsetCommitValue,
    decode_record,
    encode_record,
    is_storable,
    partition_for,
)
from ottla.protocol.primitives import MalformedMessage

OFFSET_KEY = b"\0\1" + b"\0\1g" + b"\0\1t" + b"\0\0\0\7"
GROUP_KEY = b"\0\2" + b"\0\1g"


@pytest.mark.parametrize(
    ("group_id", "partition"),
    [
        ("console-consumer-46965", 11),
        ("", 0),
        ("é", 0xE9 % 50),
        ("😀", (0xD83D * 31 + 0xDE00) % 50),
        ("polygenelubricants", 0),  # Its hash is the least int32.
    ],
)
def test_a_group_lands_in_the_partition_that_kafka_picks(group_id, partition):
    assert partition_for(group_id, 50) == partition


def test_offsets_are_written_in_version_4_and_groups_in_version_3():
    offset = OffsetCommitKey("g", "t", 7), OffsetCommitValue(5, 2, "note", 99, topic_id=b"i" * 16)
    group = GroupMetadataKey("g"), GroupMetadataValue("consumer", 3, "range", "m", 99, [MemberMetadata("m", "i")])
    for record, expected in ((offset, (OFFSET_KEY, b"\0\4")), (group, (GROUP_KEY, b"\0\3"))):
        key, value = encode_record(record)
        assert (key, value[:2]) == expected
        assert decode_record(key, value) == record


def test_a_tombstone_has_no_value():
    assert encode_record((GroupMetadataKey("g"), None)) == (GROUP_KEY, None)
    assert decode_record(OFFSET_KEY, None) == (OffsetCommitKey("g", "t", 7), None)


@pytest.mark.parametrize("version", range(6))
def test_every_version_of_a_value_is_read_and_a_later_one_as_the_latest(version):
    offset, group = OffsetCommitValue(5, metadata="note"), GroupMetadataValue("consumer", members=[MemberMetadata("m")])
    for key, value in ((OFFSET_KEY, offset), (b"\0\0" + OFFSET_KEY[2:], offset), (GROUP_KEY, group)):
        assert decode_record(key, version.to_bytes(2) + codec.encode(value, min(version, 4), version >= 4))[1] == value


def test_another_kind_of_record_is_passed_over():
    assert decode_record(b"\0\x63whatever", b"whatever") is None


@pytest.mark.parametrize(
    ("key", "value"), [(b"", None), (GROUP_KEY[:-1], None), (GROUP_KEY, b"\xff\xff"), (GROUP_KEY, b"\0\3")]
)
def test_a_damaged_record_is_reported(key, value):
    with pytest.raises(MalformedMessage):
        decode_record(key, value)


def test_a_string_is_storable_up_to_32767_bytes():
    assert is_storable("x" * 32767)
    assert not is_storable("😀" * 8192)
