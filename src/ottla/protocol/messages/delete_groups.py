"""DeleteGroups: removes empty groups with their offsets."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    Int16,
    Int32,
    Message,
    since,
)


class DeleteGroupsRequest(Message):
    groups_names: list[str] = []


class DeletedGroup(Message):
    group_id: str = ""
    error_code: Int16 = 0
    error_message: Annotated[str | None, since(3)] = None


class DeleteGroupsResponse(Message):
    throttle_time_ms: Int32 = 0
    results: list[DeletedGroup] = []
