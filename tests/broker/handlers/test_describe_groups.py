"""DescribeGroups over the wire."""

import pytest

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_groups import DescribedGroup, DescribedMember, DescribeGroupsRequest
from ottla.protocol.schema import NOT_ASKED
from tests.broker.handlers.group_requests import Group, every_version


@every_version(apis.DESCRIBE_GROUPS)
def test_a_stable_group_shows_its_protocol_and_its_members_bytes(wire, version):
    group = Group(wire)
    member_id = group.join_alone("instance").member_id
    instance_id = "instance" if version >= 4 else None
    member = DescribedMember(member_id, instance_id, "wire", "/127.0.0.1", b"\xffsubscription", b"work")
    assert group.describe(version) == DescribedGroup(0, None, group.id, "Stable", "consumer", "range", [member])


def test_a_rebalancing_group_shows_its_members_last_assignments_but_no_protocol(wire):
    group = Group(wire)
    member_id = group.join(group.join_alone().member_id).member_id
    member = DescribedMember(member_id, None, "wire", "/127.0.0.1", b"", b"work")
    assert group.describe() == DescribedGroup(0, None, group.id, "CompletingRebalance", "consumer", "", [member])


@pytest.mark.parametrize(("version", "error"), [(5, ErrorCode.NONE), (6, ErrorCode.GROUP_ID_NOT_FOUND)])
def test_an_unknown_group_is_dead(wire, version, error):
    described = Group(wire).describe(version)
    assert (described.error_code, described.group_state, described.members) == (error, "Dead", [])


@pytest.mark.parametrize(("group_id", "version", "operations"), [("g", 6, 3400), ("x", 5, 3400), ("x", 6, NOT_ASKED)])
def test_operations_are_reported_when_asked_for_unless_there_is_an_error(wire, group_id, version, operations):
    Group(wire).join_alone()
    (described,) = wire.call(apis.DESCRIBE_GROUPS, DescribeGroupsRequest([group_id], True), version).groups
    assert described.authorized_operations == operations
