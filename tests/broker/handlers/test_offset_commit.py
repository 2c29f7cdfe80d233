"""OffsetCommit over the wire."""

import pytest

from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest
from ottla.protocol.messages.leave_group import LeaveGroupRequest
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, PartitionOffset
from ottla.protocol.offsets_topic import OffsetCommitKey, decode_record
from tests.broker.handlers.group_requests import Group, every_version


@every_version(apis.OFFSET_COMMIT)
def test_partitions_that_exist_are_stored_and_the_others_refused(wire, version):
    group, topic_id = Group(wire), wire.create_topic("t", 2)
    partitions = [PartitionCommit(1, 42, 7, "note"), PartitionCommit(2, 1), PartitionCommit(-1, 1)]
    topics = [TopicCommit("t", topic_id, partitions), TopicCommit("unknown", b"?" * 16, [PartitionCommit(0, 1)])]
    response = wire.call(apis.OFFSET_COMMIT, OffsetCommitRequest(group.id, topics=topics), version)
    errors = {
        (topic.name or topic.topic_id, partition.partition_index): partition.error_code
        for topic in response.topics
        for partition in topic.partitions
    }
    known, unknown, error = (topic_id, b"?" * 16, 100) if version >= 10 else ("t", "unknown", 3)
    assert errors == {(known, 1): 0, (known, 2): 3, (known, -1): 3, (unknown, 0): error}
    (topic,) = wire.call(apis.OFFSET_FETCH, OffsetFetchRequest(group.id, None), 7).topics
    assert topic.partitions == [PartitionOffset(1, 42, 7 if version >= 6 else -1, "note")]


@pytest.mark.parametrize("group_id", ["g", ""])
def test_a_commit_from_outside_creates_an_empty_group_and_may_go_anywhere(wire, group_id):
    wire.create_topic("t")
    group = Group(wire, group_id)
    assert group.commit("t", 10**12) == group.commit("t", 3, metadata=None) == 0
    assert group.offsets() == {("t", 0): (3, "")}
    assert (group.describe().group_state, group.describe().protocol_type) == ("Empty", "")


@pytest.mark.parametrize(("version", "error"), [(8, ErrorCode.ILLEGAL_GENERATION), (9, ErrorCode.GROUP_ID_NOT_FOUND)])
def test_a_generation_of_an_unknown_group_is_refused(wire, version, error):
    wire.create_topic("t")
    group = Group(wire)
    assert group.commit("t", 1, generation=1, member_id="m", version=version) == error
    assert group.commit("unknown", 1, generation=1, version=version) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert group.describe().group_state == "Dead"


def test_a_live_group_takes_commits_only_from_its_current_members(wire):
    wire.create_topic("t")
    group = Group(wire)
    member_id = group.join_alone().member_id
    assert group.commit("t", 1, generation=1, member_id=member_id) == 0
    assert group.commit("t", 2, generation=0, member_id=member_id) == ErrorCode.ILLEGAL_GENERATION
    assert group.commit("t", 3) == ErrorCode.UNKNOWN_MEMBER_ID
    group.join(member_id)
    assert group.commit("t", 4, generation=2, member_id=member_id) == ErrorCode.REBALANCE_IN_PROGRESS
    assert group.offsets() == {("t", 0): (1, "")}


def test_metadata_is_limited_to_4096_characters(wire):
    wire.create_topic("t")
    group = Group(wire)
    assert group.commit("t", 1, metadata="é" * 4096) == 0
    assert group.commit("t", 2, metadata="x" * 4097) == ErrorCode.OFFSET_METADATA_TOO_LARGE
    assert group.offsets() == {("t", 0): (1, "é" * 4096)}


def test_a_commit_lands_in_kafkas_partition_with_its_topics_id(wire):
    topic_id, group = wire.create_topic("t"), Group(wire, "console-consumer-46965")
    group.commit("t", 42)
    (record,) = wire.read_all(OFFSETS_TOPIC, 11)
    key, value = decode_record(record.key, record.value)
    assert key == OffsetCommitKey("console-consumer-46965", "t", 0)
    assert (value.offset, value.topic_id, value.commit_timestamp) == (42, topic_id, record.timestamp)


def test_requests_that_wait_for_a_flush_are_answered_after_it(start_broker):
    wire = start_broker({"log.flush.interval.messages": 1}).connect()
    wire.create_topic("t")
    group = Group(wire)
    member_id = group.join_alone().member_id
    assert group.commit("t", 42, generation=1, member_id=member_id, version=2) == 0
    assert wire.call(apis.LEAVE_GROUP, LeaveGroupRequest(group.id, member_id), 0).error_code == 0
    assert group.offsets() == {("t", 0): (42, "")}


def test_a_deleted_topics_offsets_do_not_pass_to_a_new_one_of_its_name(wire):
    wire.create_topic("t")
    wire.create_topic("kept")
    group = Group(wire)
    assert group.commit("t", 1) == group.commit("kept", 2) == 0
    assert wire.call(apis.DELETE_TOPICS, DeleteTopicsRequest(topic_names=["t"]), 5).responses[0].error_code == 0
    wire.create_topic("t")
    assert group.offsets() == {("kept", 0): (2, "")}
