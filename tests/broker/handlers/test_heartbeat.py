"""Heartbeat over the wire."""

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from tests.broker.handlers.group_requests import SESSION_MS, Group, every_version


@every_version(apis.HEARTBEAT)
def test_only_a_member_of_the_current_generation_is_heard(wire, version):
    group = Group(wire)
    joined = group.join_alone()

    def heartbeat(group_id=group.id, generation=1, member_id=joined.member_id):
        return wire.call(apis.HEARTBEAT, HeartbeatRequest(group_id, generation, member_id), version).error_code

    assert heartbeat() == 0
    assert heartbeat(generation=2) == ErrorCode.ILLEGAL_GENERATION
    assert heartbeat(member_id="stranger") == heartbeat("unknown") == ErrorCode.UNKNOWN_MEMBER_ID
    assert heartbeat("") == ErrorCode.INVALID_GROUP_ID


def test_a_session_lasts_as_long_as_heartbeats_come(broker, wire):
    group = Group(wire)
    joined = group.join_alone()
    for _ in range(3):
        broker.advance_clock(SESSION_MS // 2)
        assert group.heartbeat(joined) == 0
    broker.advance_clock(SESSION_MS + 10)
    assert group.heartbeat(joined) == ErrorCode.UNKNOWN_MEMBER_ID
