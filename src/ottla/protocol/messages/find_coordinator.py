"""FindCoordinator: which broker coordinates a group or a transactional id."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    Int8,
    Int16,
    Int32,
    Message,
    since,
    until,
)

GROUP_KEY = 0
TRANSACTION_KEY = 1


class FindCoordinatorRequest(Message):
    key: Annotated[str, until(3)] = ""
    key_type: Annotated[Int8, since(1)] = GROUP_KEY
    coordinator_keys: Annotated[list[str], since(4)] = []


class FoundCoordinator(Message):
    key: str = ""
    node_id: Int32 = -1
    host: str = ""
    port: Int32 = -1
    error_code: Int16 = 0
    error_message: str | None = None


class FindCoordinatorResponse(Message):
    throttle_time_ms: Annotated[Int32, since(1)] = 0
    error_code: Annotated[Int16, until(3)] = 0
    error_message: Annotated[str | None, since(1), until(3)] = None
    node_id: Annotated[Int32, until(3)] = -1
    host: Annotated[str, until(3)] = ""
    port: Annotated[Int32, until(3)] = -1
    coordinators: Annotated[list[FoundCoordinator], since(4)] = []
