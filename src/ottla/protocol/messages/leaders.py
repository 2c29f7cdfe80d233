"""Where a partition's leader has gone (KIP-951), as Produce and Fetch responses both say it."""

from __future__ import annotations

from ottla.protocol.schema import (
    Int32,
    Message,
)


class LeaderAndEpoch(Message):
    leader_id: Int32 = -1
    leader_epoch: Int32 = -1


class NodeEndpoint(Message):
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: str | None = None
