"""JoinGroup: the first round of a rebalance, which gathers the members and names a leader."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    Int16,
    Int32,
    Message,
    null_since,
    since,
)


class OfferedProtocol(Message):
    name: str = ""
    metadata: bytes = b""


class JoinGroupRequest(Message):
    group_id: str = ""
    session_timeout_ms: Int32 = 0
    rebalance_timeout_ms: Annotated[Int32, since(1)] = -1
    member_id: str = ""
    group_instance_id: Annotated[str | None, since(5)] = None
    protocol_type: str = ""
    protocols: list[OfferedProtocol] = []
    reason: Annotated[str | None, since(8)] = None


class JoinedMember(Message):
    member_id: str = ""
    group_instance_id: Annotated[str | None, since(5)] = None
    metadata: bytes = b""


class JoinGroupResponse(Message):
    throttle_time_ms: Annotated[Int32, since(2)] = 0
    error_code: Int16 = 0
    generation_id: Int32 = -1
    protocol_type: Annotated[str | None, since(7)] = None
    protocol_name: Annotated[str | None, null_since(7)] = None
    leader: str = ""
    skip_assignment: Annotated[bool, since(9)] = False
    member_id: str = ""
    members: list[JoinedMember] = []
