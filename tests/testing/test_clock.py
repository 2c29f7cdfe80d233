"""What a jump of the brokers' clock ends, and what it leaves alone."""

import pytest

from ottla.protocol import apis
from ottla.protocol.batch import Record, build_batch
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_groups import DescribeGroupsRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, OfferedProtocol
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest
from ottla.protocol.messages.sync_group import SyncGroupRequest
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, now_ms, produce_request, values_in
from tests.testing.rig import connect, values, write

HOUR_MS = 3_600_000


def test_retention_has_been_applied_by_the_end_of_even_a_short_jump(kafka_broker):
    kafka_broker.create_topic("t", retention_ms=200_000)
    write(kafka_broker, b"a")
    kafka_broker.advance_clock(seconds=1)
    assert values(kafka_broker) == [b"a"]
    kafka_broker.advance_clock(minutes=3, seconds=20)
    assert values(kafka_broker) == []


def test_what_is_written_after_a_jump_is_new_and_a_chosen_time_is_kept(one):
    one.advance_clock(days=30)
    before_ms = one.now_ms()
    write(one, b"now")
    write(one, b"long ago", timestamp=5)
    write(one, b"by the brokers' clock", timestamp=before_ms)
    now, long_ago, chosen = (record.timestamp for record in one.records("t"))
    assert before_ms <= now <= one.now_ms()
    assert (long_ago, chosen) == (5, before_ms)
    one.advance_clock(days=6)
    assert len(values(one)) == 3


def test_a_damaged_batch_is_not_mended_by_moving_its_time(one, wire):
    one.advance_clock(days=1)
    batch = batch_of(b"value")
    batch[-2] ^= 1
    assert wire.produce("t", batch).error_code == ErrorCode.CORRUPT_MESSAGE


def test_a_jump_compacts(kafka_broker):
    kafka_broker.create_topic("t", cleanup_policy="compact", segment_ms=HOUR_MS)
    with connect(kafka_broker) as wire:
        for key, value, hours in (b"k", b"old", 0), (b"k", b"new", 2), (b"other", b"last", 0):
            wire.produce("t", build_batch([Record(key, value, now_ms())]))
            kafka_broker.advance_clock(hours=hours)
    assert values(kafka_broker) == [b"new", b"last"]


def test_a_week_fences_nobody_and_ends_no_connection_or_wait(three):
    bridge, nodes = three._parts()
    write(three, b"a")
    three.cut(1, 3, silent=True)  # So that a follower is behind while the week passes.
    revision = nodes.world.memory.revision
    with connect(three, 1) as writer, connect(three, 1) as reader:
        reader.send(apis.FETCH, fetch_request("t", 1, max_wait_ms=60_000), 12)
        writer.send(apis.PRODUCE, produce_request("t", batch_of(b"b")), 12)
        three.records("t", at_least=2)
        bridge.run(lambda: nodes.world.calendar.advance(7 * 24 * HOUR_MS))
        three.heal()
        assert writer.receive().responses[0].partition_responses[0].error_code == 0
        assert values_in(reader.receive().responses[0].partitions[0].records) == [b"b"]
        three.advance_clock(days=7)
        assert writer.produce("t", batch_of(b"c")).error_code == 0
    assert nodes.world.memory.revision == revision


def test_the_clock_outlasts_a_crash(one):
    write(one, b"a")
    one.kill()
    one.advance_clock(days=8)
    one.restart()
    one.advance_clock()
    assert values(one) == []


@pytest.fixture
def member(one, wire):
    """Of the group `g`, with a session of 20 minutes. It has committed an offset."""
    one.coordinator("g")
    request = JoinGroupRequest("g", 1_200_000, 1_200_000, protocol_type="other", protocols=[OfferedProtocol("p")])
    joined = wait_until(lambda: (got := wire.call(apis.JOIN_GROUP, request, 3)).error_code == 0 and got, "a join")
    assert wire.call(apis.SYNC_GROUP, SyncGroupRequest("g", 1, joined.member_id), 3).error_code == 0
    topics = [TopicCommit("t", partitions=[PartitionCommit(0, 7)])]
    wire.call(apis.OFFSET_COMMIT, OffsetCommitRequest("g", 1, joined.member_id, topics=topics), 7)


@pytest.mark.usefixtures("member")
def test_a_session_ends_when_its_time_is_up_and_not_before(one, wire):
    for minutes, count in (15, 1), (6, 0):
        one.advance_clock(minutes=minutes)
        assert len(wire.call(apis.DESCRIBE_GROUPS, DescribeGroupsRequest(["g"])).groups[0].members) == count


@pytest.mark.usefixtures("member")
@pytest.mark.parametrize(("days", "count"), [(6, 1), (8, 0)])
def test_one_jump_ends_a_session_on_time_and_then_the_offsets_that_it_left(one, wire, days, count):
    one.advance_clock(days=days)
    assert len(wire.call(apis.OFFSET_FETCH, OffsetFetchRequest("g", None), 7).topics) == count
