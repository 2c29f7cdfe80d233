"""Heartbeats as writes, and who has gone without one for too long.

ZooKeeper's sessions do not suffice. It ends one only on a tick, so up to tickTime late; and kazoo's thread keeps a
session up while the broker's loop is stuck. No two clocks are compared: a broker times the others on its own.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ottla.metadata.stores.zookeeper.layout import HEARTBEATS
from ottla.metadata.stores.zookeeper.operations import Create, Node, Set
from ottla.metadata.stores.zookeeper.session import Session, together


async def send(session: Session, broker_id: int) -> None:
    """Raises the node's version. Its data is the broker's own timeout, since each may have another."""
    path, data = f"{HEARTBEATS}/{broker_id}", b"%d" % session.timeout_ms
    if not await session.apply([Set(path, data)], is_urgent=True):
        await session.apply([Create(HEARTBEATS)], is_urgent=True)
        if not await session.apply([Create(path, data)], is_urgent=True):
            raise session.unavailable(f"the node {path} cannot be written")


class _Heard(NamedTuple):
    node: Node | None
    alive_until_s: float  # A timeout after it was first seen like this, and so at least that long after it was sent.


class Listener:
    """`on_silence` is called when a broker that was last found alive may have run out of time."""

    def __init__(self, session: Session, on_silence: Callable[[], None]) -> None:
        self._session = session
        self._on_silence = on_silence
        self._heard: dict[int, _Heard] = {}
        self._alarm: asyncio.TimerHandle | None = None

    async def alive(self, broker_ids: Sequence[int], synced_after_s: float) -> set[int]:
        """A broker is judged as of the last sync, so a slow read or a pause of our own makes nobody silent."""
        nodes = await together(self._session.get(f"{HEARTBEATS}/{broker_id}") for broker_id in broker_ids)
        loop = asyncio.get_running_loop()
        for broker_id, node in zip(broker_ids, nodes, strict=True):
            if broker_id not in self._heard or self._heard[broker_id].node != node:
                timeout_ms = int(node.data) if node is not None and node.data.isdigit() else self._session.timeout_ms
                self._heard[broker_id] = _Heard(node, loop.time() + timeout_ms / 1000)
        ends_s = {broker_id: self._heard[broker_id].alive_until_s for broker_id in broker_ids}
        alive = {broker_id for broker_id, end_s in ends_s.items() if end_s > synced_after_s}
        self.close()
        if alive:
            self._alarm = loop.call_at(min(ends_s[broker_id] for broker_id in alive), self._on_silence)
        return alive

    def close(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
