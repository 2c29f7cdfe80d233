"""DescribeGroups: the state and members of classic groups."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    NOT_ASKED,
    Int16,
    Int32,
    Message,
    since,
)


class DescribeGroupsRequest(Message):
    groups: list[str] = []
    include_authorized_operations: Annotated[bool, since(3)] = False


class DescribedMember(Message):
    member_id: str = ""
    group_instance_id: Annotated[str | None, since(4)] = None
    client_id: str = ""
    client_host: str = ""
    member_metadata: bytes = b""
    member_assignment: bytes = b""


class DescribedGroup(Message):
    error_code: Int16 = 0
    error_message: Annotated[str | None, since(6)] = None
    group_id: str = ""
    group_state: str = ""
    protocol_type: str = ""
    protocol_data: str = ""
    members: list[DescribedMember] = []
    authorized_operations: Annotated[Int32, since(3)] = NOT_ASKED


class DescribeGroupsResponse(Message):
    throttle_time_ms: Annotated[Int32, since(1)] = 0
    groups: list[DescribedGroup] = []
