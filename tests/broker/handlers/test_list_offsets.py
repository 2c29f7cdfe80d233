"""ListOffsets and OffsetForLeaderEpoch."""

import pytest

from ottla.protocol import apis
from ottla.protocol.batch import Record, build_batch
from ottla.protocol.compression import Compression
from ottla.protocol.messages.list_offsets import ListOffsetsRequest, PartitionQuery, TopicQuery
from ottla.protocol.messages.offset_for_leader_epoch import EpochQuery, OffsetForLeaderEpochRequest, TopicEpochQuery
from tests.support.wire import batch_of

NOTHING = (0, -1, -1, -1)


def look_up(wire, timestamp, **options):
    found = wire.list_offset("t", timestamp, **options)
    return found.error_code, found.offset, found.timestamp, found.leader_epoch


def end_of_epoch(wire, epoch, current=-1, topic="t", version=None):
    request = OffsetForLeaderEpochRequest(topics=[TopicEpochQuery(topic, [EpochQuery(0, current, epoch)])])
    (end,) = wire.call(apis.OFFSET_FOR_LEADER_EPOCH, request, version).topics[0].partitions
    return end.error_code, end.leader_epoch, end.end_offset


def test_a_new_topic_starts_and_ends_at_zero_and_has_no_times(wire):
    wire.create_topic("t")
    assert [look_up(wire, place) for place in (-1, -2, -4)] == [(0, 0, -1, 0)] * 3
    assert [look_up(wire, place) for place in (0, -3, -5, -6)] == [NOTHING] * 4


def test_each_place_is_served_from_the_version_that_brought_it(wire):
    wire.create_topic("t")
    wire.produce("t", batch_of(b"a", b"b", timestamp=100))
    for version in apis.LIST_OFFSETS.versions:
        epoch = 0 if version >= 4 else -1
        assert look_up(wire, -1, version=version) == (0, 2, -1, epoch)
        assert look_up(wire, -2, version=version) == (0, 0, -1, epoch)
        assert look_up(wire, 50, version=version) == (0, 0, 100, epoch)
        for place, first_version in {-3: 7, -4: 8, -5: 9, -6: 11, -7: 99}.items():
            assert look_up(wire, place, version=version)[0] == (0 if version >= first_version else 35)


@pytest.mark.parametrize("codec", Compression)
def test_a_time_finds_the_first_record_in_offset_order(wire, codec):
    wire.create_topic("t")
    for times in ([100, 300, 200], [150, 500, 500], [500, 400]):
        wire.produce("t", build_batch([Record(None, b"v", time) for time in times], codec))
    expected = {0: (0, 0, 100, 0), 150: (0, 1, 300, 0), 300: (0, 1, 300, 0), 301: (0, 4, 500, 0), 501: NOTHING}
    assert {time: look_up(wire, time) for time in expected} == expected
    assert look_up(wire, -3) == (0, 4, 500, 0)


def test_read_committed_sees_the_same_end_and_a_partition_named_twice_is_refused(wire):
    wire.create_topic("t", 2)
    wire.produce("t", batch_of(b"a"), 1)
    queries = [PartitionQuery(index, timestamp=-1) for index in (0, 1, 0, 2)]
    (topic,) = wire.call(apis.LIST_OFFSETS, ListOffsetsRequest(-1, 1, [TopicQuery("t", queries)])).topics
    assert [(p.partition_index, p.error_code, p.offset) for p in topic.partitions] == [
        (0, 42, -1),
        (1, 0, 1),
        (2, 3, -1),
    ]


@pytest.mark.parametrize("version", apis.OFFSET_FOR_LEADER_EPOCH.versions)
def test_the_current_epoch_ends_at_the_log_end_and_a_later_one_nowhere(wire, version):
    wire.create_topic("t")
    wire.produce("t", batch_of(b"a", b"b"))
    assert [end_of_epoch(wire, epoch, version=version) for epoch in (0, 1, -1)] == [(0, 0, 2), (0, -1, -1), (0, -1, -1)]
    assert end_of_epoch(wire, 0, current=1, version=version) == (75, -1, -1)
    assert end_of_epoch(wire, 0, topic="unknown", version=version) == (3, -1, -1)


def test_a_restart_begins_an_epoch_and_fences_the_old_one(broker, wire):
    wire.create_topic("t")
    wire.produce("t", batch_of(b"a", timestamp=100))
    wire = broker.restart().connect()
    wire.produce("t", batch_of(b"b", timestamp=200))
    epoch = wire.describe_topic("t").partitions[0].leader_epoch
    assert epoch > 0
    assert [end_of_epoch(wire, 0), end_of_epoch(wire, epoch)] == [(0, 0, 1), (0, epoch, 2)]
    assert [look_up(wire, place)[3] for place in (-2, 100, 200, -1)] == [0, 0, epoch, epoch]
    assert [look_up(wire, -1, current_leader_epoch=known)[0] for known in (0, epoch, epoch + 1)] == [74, 0, 75]
