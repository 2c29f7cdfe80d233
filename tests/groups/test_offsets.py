"""The rules for offsets that only a stored record or an odd request can reach."""

import msgspec

from ottla.groups import offsets
from ottla.groups.effects import Moment
from ottla.groups.state import ShardState
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_fetch import PartitionOffset, WantedGroup, WantedOffsets
from ottla.protocol.offsets_topic import OffsetCommitKey, OffsetCommitValue
from tests.groups.rig import errors_of, image_of, offsets_of, topic_of
from tests.groups.transcript import CONFIG

NOW = Moment(0, 1234)
TOPIC = topic_of("t", 2)
IMAGE = image_of(TOPIC)
KEY = OffsetCommitKey("g", "t", 1)


def commit(state, partition):
    request = OffsetCommitRequest("g", topics=[TopicCommit("t", partitions=[partition])])
    return offsets.commit(state, NOW, IMAGE, request, by_id=False)


def test_a_commit_changes_nothing_until_its_record_is_replayed():
    state = ShardState(CONFIG)
    _, effects = commit(state, PartitionCommit(1, 42, 7, "note"))
    assert effects.records == [(KEY, OffsetCommitValue(42, 7, "note", 1234, topic_id=TOPIC.topic_id))]
    assert state == ShardState(CONFIG)
    state.replay(effects.records[0], NOW)
    (topic,) = offsets.fetch(state, IMAGE, WantedGroup("g", topics=None), by_id=False).topics
    assert topic.partitions == [PartitionOffset(1, 42, 7, "note")]


def test_metadata_must_fit_a_record_whatever_the_setting_allows():
    state = ShardState(msgspec.structs.replace(CONFIG, offset_metadata_max_bytes=100_000))
    response, effects = commit(state, PartitionCommit(1, 42, committed_metadata="\ufffd" * 11_000))
    assert (errors_of(response), effects.records) == ({ErrorCode.OFFSET_METADATA_TOO_LARGE}, [])


def test_an_offset_stored_without_a_topic_id_belongs_to_the_topic_of_its_name():
    state = ShardState(CONFIG)
    state.replay((KEY, OffsetCommitValue(42)), NOW)
    assert offsets_of(offsets.fetch(state, IMAGE, WantedGroup("g", topics=None), by_id=False)) == {("t", 1): 42}
    assert offsets.drop_deleted_topics(state, IMAGE, "g").records == []
    assert offsets.drop_deleted_topics(state, image_of(), "g").records == [(KEY, None)]


def test_a_partition_asked_for_twice_is_answered_once():
    wanted = WantedGroup(
        "g", topics=[WantedOffsets("t", partition_indexes=[1, 1]), WantedOffsets("t", partition_indexes=[0, 1])]
    )
    (topic,) = offsets.fetch(ShardState(CONFIG), IMAGE, wanted, by_id=False).topics
    assert topic.partitions == [PartitionOffset(1), PartitionOffset(0)]


def test_tombstones_leave_nothing_behind_in_memory():
    state = ShardState(CONFIG)
    for record in [(KEY, None), (KEY, OffsetCommitValue(42)), (KEY, None)]:
        state.replay(record, NOW)
    assert state.offsets == {}
