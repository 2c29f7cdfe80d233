"""ZooKeeper's requests as coroutines, each of which ends by our own deadline."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ottla.metadata.store import StoreUnavailable
from ottla.metadata.stores.zookeeper.connect import Connect
from ottla.metadata.stores.zookeeper.operations import Create, Node, Operation
from ottla.metadata.stores.zookeeper.protection import UNPROTECTED, Protection

if TYPE_CHECKING:
    from ottla.metadata.stores.zookeeper.client import Client, Done

logger = logging.getLogger(__name__)

T = TypeVar("T")

_MAX_IN_FLIGHT = 32
_MIN_DEADLINE_S, _MAX_DEADLINE_S = 1.0, 3.0


class Session:
    """One ZooKeeper session after another: when one expires, the next begins by itself, with a new `session_id`."""

    def __init__(self, connect: Connect, timeout_ms: int, protection: Protection = UNPROTECTED) -> None:
        self.connect, self.protection = connect, protection
        self._wanted_ms = timeout_ms
        self.granted_ms = timeout_ms  # A server keeps sessions between 2 and 20 ticks, unless it is told otherwise.
        self.session_id = 0
        self.news = asyncio.Event()  # Set when a watch or an alarm fires, and on a new connection, which has none.
        self._connected = asyncio.Event()
        self._places = asyncio.Semaphore(_MAX_IN_FLIGHT)
        self._client: Client | None = None

    @property
    def timeout_ms(self) -> int:
        """How long the broker may go unheard."""
        return min(self._wanted_ms, self.granted_ms)

    async def open(self, wait_ms: int) -> None:
        from ottla.metadata.stores.zookeeper.client import Client

        callbacks = (_on_loop(self._on_connected), _on_loop(self._on_disconnected), _on_loop(self.news.set))
        self._client = Client(self.connect.servers, self._wanted_ms, self.protection, *callbacks)
        try:
            await asyncio.wait_for(self._connected.wait(), wait_ms / 1000)
        except TimeoutError:
            if self.protection.tls is not None:
                cause = self._client.tls_failure or f"no answer in {wait_ms / 1000:g} s"
                raise StoreUnavailable(
                    f"cannot reach ZooKeeper at {','.join(self.connect.servers)} by TLS: {cause.rstrip('.')}. Check "
                    "that this is its secureClientPort, and that each side's trust store vouches for the other."
                ) from None
            raise StoreUnavailable(
                f"cannot reach ZooKeeper at {','.join(self.connect.servers)}: no answer in {wait_ms / 1000:g} s. "
                "Start one (`zkServer.sh start`, or `docker run -p 2181:2181 zookeeper`), or drop zookeeper.connect: "
                "brokers on one machine need no ZooKeeper."
            ) from None

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is None:
            return
        closed = asyncio.Event()
        tell_closed = _on_loop(closed.set)

        def close() -> None:
            client.close()
            tell_closed()

        # Not a worker: it may be stuck behind a name lookup, and the process must not wait for that to exit.
        threading.Thread(target=close, name="ottla-zookeeper-close", daemon=True).start()
        try:
            await asyncio.wait_for(closed.wait(), self._deadline_s)
        except TimeoutError:
            client.drop_connection()

    def unavailable(self, cause: str) -> StoreUnavailable:
        return StoreUnavailable(f"cannot use ZooKeeper at {self.connect}: {cause}.")

    async def sync(self) -> None:
        """The reads that follow see every write that was complete, whichever server answers them."""
        await self._request(lambda client, done: client.sync(done))

    async def get(self, path: str, *, is_urgent: bool = False) -> Node | None:
        path = self.connect.chroot + path
        return cast(Node | None, await self._request(lambda client, done: client.get(path, done), is_urgent))

    async def children(self, path: str, *, watch: bool = False) -> list[str] | None:
        path = self.connect.chroot + path or "/"
        return cast(list[str] | None, await self._request(lambda client, done: client.children(path, watch, done)))

    async def apply(self, operations: Sequence[Operation], *, is_urgent: bool = False) -> bool:
        """All or none. False if the nodes are not as the operations expect."""
        chroot = self.connect.chroot
        return bool(await self._request(lambda client, done: client.multi(chroot, operations, done), is_urgent))

    async def is_closed(self, path: str) -> bool:
        path = self.connect.chroot + path
        return bool(await self._request(lambda client, done: client.is_closed(path, done)))

    def close_new_nodes(self) -> None:
        """From now on, whatever `protection` says."""
        if self._client is not None:
            self._client.closes_nodes = True

    async def close_node(self, path: str) -> None:
        """To all but this broker's name."""
        path = self.connect.chroot + path
        await self._request(lambda client, done: client.close_node(path, done))

    async def create_chroot(self) -> None:
        """It looks first, since it may not be allowed to create the parents that exist."""
        path = ""
        for name in self.connect.chroot.split("/")[1:]:
            path += f"/{name}"
            await self._create_outside_chroot(path)

    async def _create_outside_chroot(self, path: str) -> None:
        if await self._request(lambda client, done: client.get(path, done)) is None:
            await self._request(lambda client, done: client.multi("", [Create(path)], done))

    @property
    def _deadline_s(self) -> float:
        """Half the session, so that there is time to find another server."""
        return min(max(self.timeout_ms / 2000, _MIN_DEADLINE_S), _MAX_DEADLINE_S)

    async def _request(self, send: "Callable[[Client, Done], None]", is_urgent: bool = False) -> Any:
        """Its place and its deadline last until it is settled, even if its caller is cancelled."""
        if not is_urgent:
            await self._places.acquire()
        loop, client = asyncio.get_running_loop(), self._client
        outcome: asyncio.Future[tuple[Any, str | None]] = loop.create_future()

        def settle(answer: Any, failure: str | None) -> None:
            if not outcome.done():
                outcome.set_result((answer, failure))
                deadline.cancel()
                if not is_urgent:
                    self._places.release()

        def give_up() -> None:
            settle(None, f"no answer in {self._deadline_s:g} s")
            if client is not None and self._connected.is_set():
                client.drop_connection()  # kazoo would not notice: it pings only while no requests are sent.

        deadline = loop.call_later(self._deadline_s, give_up)
        if client is None or not self._connected.is_set():
            settle(None, "there is no connection")
        else:
            send(client, _on_loop(settle))
        answer, failure = await asyncio.shield(outcome)
        if failure is not None:
            raise self.unavailable(failure)
        return answer

    def _on_connected(self, session_id: int, granted_ms: int) -> None:
        if self._client is None:
            return
        if self.session_id:
            session = "the same session" if session_id == self.session_id else "a new session"
            logger.info("ZooKeeper at %s is back, with %s", self.connect, session)
        elif granted_ms < self._wanted_ms:
            logger.info("ZooKeeper granted a session timeout of %d ms, not %d", granted_ms, self._wanted_ms)
        self.session_id, self.granted_ms = session_id, granted_ms
        self._connected.set()
        self.news.set()

    def _on_disconnected(self) -> None:
        if self._connected.is_set() and self._client is not None:
            logger.warning("lost ZooKeeper at %s; the metadata cannot change until it is back", self.connect)
        self._connected.clear()


async def together(requests: Iterable[Awaitable[T]]) -> list[T]:
    """Sends them without waiting for each other. Unlike a plain `gather`, it leaves none running when one fails."""
    answers = await asyncio.gather(*requests, return_exceptions=True)
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    return cast(list[T], answers)


def _on_loop(callback: Callable[..., None]) -> Callable[..., None]:
    """The same callback, for another thread to call."""
    loop = asyncio.get_running_loop()

    def call(*arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(callback, *arguments)

    return call
