"""ConsumerGroupHeartbeat and ConsumerGroupDescribe over the wire, and how the older APIs see such a group."""

import pytest

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.consumer_group_describe import (
    ConsumerGroupDescribeRequest,
    DescribedAssignment,
    DescribedConsumer,
    DescribedConsumerGroup,
    NamedPartitions,
)
from ottla.protocol.messages.consumer_group_heartbeat import (
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
    TopicPartitions,
)
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from ottla.protocol.messages.list_groups import ListedGroup, ListGroupsRequest
from ottla.protocol.schema import NOT_ASKED
from tests.broker.handlers.group_requests import Group, every_version


def beat(wire, member_id, epoch, version=None, **fields):
    request = ConsumerGroupHeartbeatRequest("g", member_id, epoch, **fields)
    return wire.call(apis.CONSUMER_GROUP_HEARTBEAT, request, version)


def join(wire, member_id="m", version=None, **fields):
    Group(wire)
    everything = {"rebalance_timeout_ms": 60_000, "subscribed_topic_names": ["t"], "topic_partitions": []}
    return beat(wire, member_id, 0, version, **everything, **fields)


def describe(wire, *group_ids, version=None, operations=False):
    request = ConsumerGroupDescribeRequest(list(group_ids), operations)
    return wire.call(apis.CONSUMER_GROUP_DESCRIBE, request, version).groups


@every_version(apis.CONSUMER_GROUP_HEARTBEAT)
def test_a_member_is_given_its_partitions_and_the_brokers_timing(start_broker, version):
    broker = start_broker({"group.consumer.heartbeat.interval.ms": 6000, "group.consumer.session.timeout.ms": 59_000})
    wire = broker.connect()
    given = Assignment([TopicPartitions(wire.create_topic("t", 2), [0, 1])])
    assert join(wire, version=version) == ConsumerGroupHeartbeatResponse(0, 0, None, "m", 2, 6000, given)
    broker.skip_clock(46_000)
    assert beat(wire, "m", 2, version) == ConsumerGroupHeartbeatResponse(0, 0, None, "m", 2, 6000, None)
    broker.advance_clock(59_000)
    assert beat(wire, "m", 2, version).error_code == ErrorCode.UNKNOWN_MEMBER_ID


def test_the_broker_makes_the_member_id_only_in_version_0(wire):
    refused, joined = join(wire, "", 1), join(wire, "", 0)
    assert (refused.error_code, refused.error_message) == (ErrorCode.INVALID_REQUEST, "the member id is empty")
    assert (len(joined.member_id), beat(wire, joined.member_id, 2, 0).error_code) == (22, 0)
    assert wire.describe_topic("t").error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


@every_version(apis.CONSUMER_GROUP_DESCRIBE)
def test_a_member_is_shown_with_what_it_is_still_revoking_and_with_its_target(wire, version):
    topic_id = wire.create_topic("t", 2)
    join(wire, instance_id="instance", rack_id="rack", server_assignor="range")
    join(wire, "other")
    beat(wire, "m", 2)
    held, target = (DescribedAssignment([NamedPartitions(topic_id, "t", indexes)]) for indexes in ([0, 1], [0]))
    member = DescribedConsumer("m", "instance", "rack", 2, "wire", "/127.0.0.1", ["t"], "", held, target, version or -1)
    (described,) = describe(wire, "g", "g", version=version)
    assert described.members.pop().member_id == "other"
    assert described == DescribedConsumerGroup(0, None, "g", "Reconciling", 3, 3, "range", [member])


def test_only_a_consumer_group_is_described_and_has_operations(wire):
    join(wire)
    Group(wire, "classic").join_alone()
    described = describe(wire, "g", "classic", "unknown", "", operations=True)
    expected = [(0, 3400), (69, NOT_ASKED), (69, NOT_ASKED), (24, NOT_ASKED)]
    assert [(group.error_code, group.authorized_operations) for group in described] == expected


def test_it_is_listed_by_its_own_type_and_states_and_is_unknown_to_describe_groups(wire):
    join(wire)
    listed = ListedGroup("g", "consumer", "Stable", "consumer")
    assert wire.call(apis.LIST_GROUPS, ListGroupsRequest(["stable"], ["Consumer"])).groups == [listed]
    assert wire.call(apis.LIST_GROUPS, ListGroupsRequest([], ["classic"])).groups == []
    assert (Group(wire).describe().error_code, Group(wire).describe().group_state) == (69, "Dead")


@pytest.mark.parametrize(("version", "epoch", "error"), [(9, 2, 0), (8, 2, 35), (9, 3, 113)])
def test_a_member_commits_in_its_epoch_from_version_9(wire, version, epoch, error):
    wire.create_topic("t")
    join(wire)
    assert Group(wire).commit("t", 5, generation=epoch, member_id="m", version=version) == error


def test_it_is_deleted_once_it_is_empty_and_stays_so(broker, wire):
    def delete():
        return wire.call(apis.DELETE_GROUPS, DeleteGroupsRequest(["g"])).results[0].error_code

    join(wire)
    assert delete() == ErrorCode.NON_EMPTY_GROUP
    beat(wire, "m", -1)
    assert delete() == ErrorCode.NONE
    wire = Group(broker.restart().connect()).wire
    assert delete() == ErrorCode.GROUP_ID_NOT_FOUND


@pytest.mark.parametrize(("assignors", "used"), [("range,uniform", "range"), ("", "uniform")])
def test_the_default_assignor_is_the_first_that_the_broker_lists(start_broker, assignors, used):
    join(wire := start_broker({"group.consumer.assignors": assignors}).connect())
    assert describe(wire, "g")[0].assignor_name == used
