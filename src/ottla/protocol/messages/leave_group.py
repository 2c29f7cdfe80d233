"""LeaveGroup: removes members without waiting for their sessions to end."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    Int16,
    Int32,
    Message,
    since,
    until,
)


class LeavingMember(Message):
    member_id: str = ""
    group_instance_id: str | None = None
    reason: Annotated[str | None, since(5)] = None


class LeaveGroupRequest(Message):
    group_id: str = ""
    member_id: Annotated[str, until(2)] = ""
    members: Annotated[list[LeavingMember], since(3)] = []


class LeftMember(Message):
    member_id: str = ""
    group_instance_id: str | None = None
    error_code: Int16 = 0


class LeaveGroupResponse(Message):
    throttle_time_ms: Annotated[Int32, since(1)] = 0
    error_code: Int16 = 0
    members: Annotated[list[LeftMember], since(3)] = []
