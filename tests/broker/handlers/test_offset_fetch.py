"""OffsetFetch over the wire."""

import pytest

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, PartitionOffset, WantedGroup, WantedOffsets
from tests.broker.handlers.group_requests import Group, every_version


def fetch(wire, group_id, topics, version):
    """The group's error, and its partitions by topic name or id."""
    request = OffsetFetchRequest(group_id, topics, [WantedGroup(group_id, topics=topics)])
    response = wire.call(apis.OFFSET_FETCH, request, version)
    found = response.groups[0] if version >= 8 else response
    return found.error_code, {topic.name or topic.topic_id: topic.partitions for topic in found.topics}


@every_version(apis.OFFSET_FETCH)
def test_what_was_never_committed_reads_as_minus_one(wire, version):
    topic_id, group = wire.create_topic("t", 2), Group(wire)
    group.commit("t", 42, metadata="note")
    wanted = [WantedOffsets("t", topic_id, [0, 1, 9]), WantedOffsets("unknown", b"?" * 16, [0])]
    known, unknown, error = (topic_id, b"?" * 16, 100) if version >= 10 else ("t", "unknown", 0)
    assert fetch(wire, group.id, wanted, version) == (
        0,
        {
            known: [PartitionOffset(0, 42, -1, "note"), PartitionOffset(1, -1, -1, ""), PartitionOffset(9, -1, -1, "")],
            unknown: [PartitionOffset(0, -1, -1, "", error)],
        },
    )
    assert fetch(wire, "unknown", [WantedOffsets("t", topic_id, [0])], version) == (0, {known: [PartitionOffset(0)]})


@pytest.mark.parametrize("version", range(2, 11))
def test_null_asks_for_every_offset_and_an_empty_list_for_none(wire, version):
    topic_id, group = wire.create_topic("t", 2), Group(wire)
    group.commit("t", 42, partition=1)
    assert fetch(wire, group.id, None, version) == (0, {topic_id if version >= 10 else "t": [PartitionOffset(1, 42)]})
    assert fetch(wire, group.id, [], version) == (0, {})


def test_version_1_carries_the_groups_error_in_each_partition(wire):
    wanted = [WantedOffsets("t", partition_indexes=[0])]
    assert fetch(wire, "g", wanted, 1) == (0, {"t": [PartitionOffset(0, error_code=ErrorCode.NOT_COORDINATOR)]})
    assert fetch(wire, "g", wanted, 2) == fetch(wire, "g", wanted, 8) == (ErrorCode.NOT_COORDINATOR, {})


def test_several_groups_are_read_at_once_but_none_twice(wire):
    wire.create_topic("t")
    Group(wire, "a").commit("t", 1)
    Group(wire, "b").commit("t", 2)
    request = OffsetFetchRequest(groups=[WantedGroup(group_id, topics=None) for group_id in "aba"])
    a, b, again = wire.call(apis.OFFSET_FETCH, request).groups
    assert [(one.group_id, one.topics[0].partitions[0].committed_offset) for one in (a, b)] == [("a", 1), ("b", 2)]
    assert (again.error_code, again.topics) == (ErrorCode.INVALID_REQUEST, [])
