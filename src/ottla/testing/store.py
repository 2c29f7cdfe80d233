"""A metadata store in memory, for brokers on one loop. Each hears of a change at once, with no thread or file."""

import asyncio
from collections.abc import Callable, Sequence

from ottla.metadata.image import ClusterImage
from ottla.metadata.store import BrokerIdInUse, Entry, Liveness, Member, StoreUnavailable, Tail


class Memory:
    """What the brokers share."""

    def __init__(self) -> None:
        self.snapshot = Entry(0, b"")
        self.commits: list[Entry] = []  # Those after the snapshot.
        self.liveness: dict[int, Liveness] = {}
        self.watchers: dict[MemoryStore, Callable[[], None]] = {}

    @property
    def revision(self) -> int:
        return self.snapshot.revision + len(self.commits)

    def set_liveness(self, broker_id: int, liveness: Liveness) -> None:
        if self.liveness.get(broker_id) is not liveness:
            self.liveness[broker_id] = liveness
            self.tell_all()

    def tell_all(self) -> None:
        for on_change in self.watchers.values():
            asyncio.get_running_loop().call_soon(on_change)


class MemoryStore:
    """One broker's handle."""

    def __init__(self, memory: Memory, session_timeout_ms: int) -> None:
        self.session_timeout_ms = session_timeout_ms
        self._shared = memory
        self._broker_id: int | None = None
        self._silence: asyncio.TimerHandle | None = None

    @property
    def _memory(self) -> Memory:
        if self not in self._shared.watchers:
            raise StoreUnavailable("the metadata store is closed.")
        return self._shared

    async def open(self, on_change: Callable[[], None]) -> None:
        self._shared.watchers[self] = on_change

    async def read_after(self, revision: int) -> Tail:
        await asyncio.sleep(0)  # Its callers loop, and count on a store to let others have a turn.
        snapshot, commits = self._memory.snapshot, self._memory.commits
        if revision < snapshot.revision:
            return Tail(snapshot, list(commits))
        return Tail(None, commits[revision - snapshot.revision :])

    async def append(self, commit: Entry) -> bool:
        memory = self._memory
        if commit.revision != memory.revision + 1:
            return False
        memory.commits.append(commit)
        memory.tell_all()
        return True

    async def save_snapshot(self, snapshot: Entry) -> None:
        memory = self._memory
        if snapshot.revision > memory.snapshot.revision:
            del memory.commits[: snapshot.revision - memory.snapshot.revision]
            memory.snapshot = snapshot

    async def join(self, member: Member) -> None:
        is_taken = self._memory.liveness.get(member.broker_id, Liveness.DEAD) is not Liveness.DEAD
        if is_taken and member.broker_id != self._broker_id:
            raise BrokerIdInUse(f"broker {member.broker_id} is already running. Choose another broker.id.")
        self._broker_id = member.broker_id
        await self.heartbeat()

    async def heartbeat(self) -> None:
        if self._broker_id is None:
            raise StoreUnavailable("this broker has no session in the metadata store.")
        self._set_liveness(self._broker_id, Liveness.ALIVE)
        self._silence = asyncio.get_running_loop().call_later(
            self.session_timeout_ms / 1000, self._set_liveness, self._broker_id, Liveness.SILENT
        )

    def _set_liveness(self, broker_id: int, liveness: Liveness) -> None:
        if self._silence is not None:
            self._silence.cancel()
        self._shared.set_liveness(broker_id, liveness)

    async def liveness(self, broker_ids: Sequence[int]) -> dict[int, Liveness]:
        return {broker_id: self._memory.liveness.get(broker_id, Liveness.DEAD) for broker_id in broker_ids}

    async def show(self, image: ClusterImage) -> None:
        """There is nothing to browse."""

    async def close(self) -> None:
        self._shared.watchers.pop(self, None)
        if self._broker_id is not None:
            self._set_liveness(self._broker_id, Liveness.DEAD)
            self._broker_id = None
