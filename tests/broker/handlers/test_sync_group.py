"""SyncGroup over the wire."""

import msgspec

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.sync_group import SyncGroupResponse
from tests.broker.handlers.group_requests import Group, every_version, sync_request


@every_version(apis.SYNC_GROUP)
def test_the_leader_gets_its_own_assignment_back(wire, version):
    group = Group(wire)
    joined = group.join()
    synced = wire.call(apis.SYNC_GROUP, sync_request(group.id, joined, [(joined.member_id, b"\xffwork")]), version)
    protocol = ("consumer", "range") if version >= 5 else (None, None)
    assert synced == SyncGroupResponse(0, 0, *protocol, b"\xffwork")


def test_version_5_must_name_the_protocol(wire):
    group = Group(wire)
    request = msgspec.structs.replace(sync_request(group.id, group.join()), protocol_name=None)
    assert wire.call(apis.SYNC_GROUP, request, 5).error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL


def test_an_assignment_too_large_for_the_log_is_refused_and_the_group_rebalances(wire):
    group = Group(wire)
    joined = group.join()
    request = sync_request(group.id, joined, [(joined.member_id, bytes(2_000_000))])
    assert wire.call(apis.SYNC_GROUP, request).error_code == ErrorCode.MESSAGE_TOO_LARGE
    assert group.heartbeat(joined) == ErrorCode.REBALANCE_IN_PROGRESS
