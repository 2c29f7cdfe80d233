"""OffsetDelete over the wire, and the expiry of offsets by the broker's settings."""

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_delete import (
    OffsetDeleteRequest,
    OffsetDeleteResponse,
    PartitionDeleteResult,
    PartitionToDelete,
    TopicDeleteResult,
    TopicToDelete,
)
from tests.broker.handlers.group_requests import Group
from tests.support.waiting import wait_until


def delete(wire, group_id):
    topics = [TopicToDelete("t", [PartitionToDelete(0), PartitionToDelete(2)])]
    return wire.call(apis.OFFSET_DELETE, OffsetDeleteRequest(group_id, topics))


def test_the_offsets_that_are_named_go_for_good(broker, wire):
    wire.create_topic("t", 2)
    group = Group(wire)
    assert delete(wire, "g") == OffsetDeleteResponse(ErrorCode.GROUP_ID_NOT_FOUND)
    assert delete(wire, "") == OffsetDeleteResponse(ErrorCode.INVALID_GROUP_ID)
    group.commit("t", 5)
    group.commit("t", 6, partition=1)
    results = [PartitionDeleteResult(0), PartitionDeleteResult(2, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)]
    assert delete(wire, "g") == OffsetDeleteResponse(topics=[TopicDeleteResult("t", results)])
    assert Group(broker.restart().connect()).offsets() == {("t", 1): (6, "")}


def test_an_idle_group_goes_after_offsets_retention_minutes(start_broker):
    broker = start_broker({"offsets.retention.minutes": 5, "offsets.retention.check.interval.ms": 30_000})
    group = Group(broker.connect())
    group.wire.create_topic("t")
    group.commit("t", 5)
    broker.skip_clock(4 * 60_000)
    assert group.offsets() == {("t", 0): (5, "")}
    broker.skip_clock(60_000)
    wait_until(lambda: group.describe().group_state == "Dead", "the group to expire")
    assert group.offsets() == {}
