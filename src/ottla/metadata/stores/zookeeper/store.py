"""The Store interface over one ZooKeeper session, and the watches that keep its broker informed."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from ottla.metadata.image import ClusterImage
from ottla.metadata.store import Entry, Liveness, Member, StoreUnavailable, Tail
from ottla.metadata.stores.zookeeper import commits, heartbeats, layout, registration
from ottla.metadata.stores.zookeeper.connect import parse_connect
from ottla.metadata.stores.zookeeper.protection import UNPROTECTED, Protection
from ottla.metadata.stores.zookeeper.session import Session, together
from ottla.metadata.stores.zookeeper.view import View

_RETRY_S = 0.2


class ZooKeeperStore:
    def __init__(
        self, connect: str, session_timeout_ms: int, connection_timeout_ms: int, protection: Protection = UNPROTECTED
    ) -> None:
        self._session = Session(parse_connect(connect), session_timeout_ms, protection)
        self._connection_timeout_ms = connection_timeout_ms
        self._member: Member | None = None
        self._listener = heartbeats.Listener(self._session, self._session.news.set)
        self._view: View | None = None
        self._newest_image: ClusterImage | None = None
        self._showing = asyncio.Lock()
        self._session_renewed = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def session_timeout_ms(self) -> int:
        return self._session.timeout_ms

    async def open(self, on_change: Callable[[], None]) -> None:
        await self._session.open(self._connection_timeout_ms)
        await layout.claim(self._session)
        await self._set_watches()
        self._tasks = [asyncio.create_task(self._watch(on_change)), asyncio.create_task(self._restore_view())]

    async def read_after(self, revision: int) -> Tail:
        return await commits.read_after(self._session, revision)

    async def append(self, commit: Entry) -> bool:
        return await commits.append(self._session, commit)

    async def save_snapshot(self, snapshot: Entry) -> None:
        await commits.save_snapshot(self._session, snapshot)

    async def join(self, member: Member) -> None:
        await registration.join(self._session, member)
        await heartbeats.send(self._session, member.broker_id)
        self._member, self._view = member, View(self._session, member.broker_id)

    async def heartbeat(self) -> None:
        if self._member is None:
            raise self._session.unavailable("this broker has not joined")
        await registration.renew(self._session, self._member)
        await heartbeats.send(self._session, self._member.broker_id)

    async def liveness(self, broker_ids: Sequence[int]) -> dict[int, Liveness]:
        """Never DEAD: a node is gone alike whether its broker stopped or only its session did."""
        asked_s = asyncio.get_running_loop().time()
        registered = await registration.registered_ids(self._session)
        alive = await self._listener.alive(sorted(registered.intersection(broker_ids)), asked_s)
        return {broker_id: Liveness.ALIVE if broker_id in alive else Liveness.SILENT for broker_id in broker_ids}

    async def show(self, image: ClusterImage) -> None:
        self._newest_image = image
        await self._show_newest()

    async def close(self) -> None:
        self._listener.close()
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        await self._session.close()
        for task in tasks:
            if task.done() and not task.cancelled():
                task.result()

    async def _set_watches(self) -> bool:
        """False if a node is missing, and so cannot be watched."""
        self._session.news.clear()
        paths = (layout.HEAD, layout.BROKER_IDS)
        return None not in await together(self._session.children(path, watch=True) for path in paths)

    async def _watch(self, on_change: Callable[[], None]) -> None:
        """It tells after it has set the watches again, so a change falls before the broker's read or fires one."""
        session_id = self._session.session_id
        while True:
            await self._session.news.wait()
            with contextlib.suppress(StoreUnavailable):
                is_watching = await self._set_watches()
                asyncio.get_running_loop().call_soon(on_change)
                if session_id != self._session.session_id:
                    session_id = self._session.session_id
                    self._session_renewed.set()
                if is_watching:
                    continue
            await asyncio.sleep(_RETRY_S)
            self._session.news.set()

    async def _restore_view(self) -> None:
        """/controller ends with its session, and there may be no new image to prompt its return."""
        while True:
            await self._session_renewed.wait()
            self._session_renewed.clear()
            try:
                await self._show_newest()
            except StoreUnavailable:
                await asyncio.sleep(_RETRY_S)
                self._session_renewed.set()

    async def _show_newest(self) -> None:
        async with self._showing:
            if self._view is not None and self._newest_image is not None:
                await self._view.show(self._newest_image)
