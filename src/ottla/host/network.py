"""Sockets, as asyncio transports and protocols."""

import asyncio
import contextlib
import errno
import logging
import os
import socket
from collections.abc import Callable
from typing import Protocol

from ottla.host.disk import File, SystemFile

logger = logging.getLogger(__name__)

ProtocolFactory = Callable[[], asyncio.BaseProtocol]

_ACCEPTS_PER_TURN = 64
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_REST_S = 0.1
_RESERVED_DESCRIPTORS = 1024
_MAX_UNSENT_BYTES = 128 * 1024


class Server(Protocol):
    @property
    def port(self) -> int: ...

    async def start(self) -> None:
        """Begins to accept connections. Until then they wait in the backlog."""

    def close(self) -> None: ...


class Network(Protocol):
    async def listen(self, host: str, port: int, factory: ProtocolFactory, backlog: int) -> Server:
        """Takes the port; 0 is any free one. An empty host is every interface."""

    async def connect(self, host: str, port: int, factory: ProtocolFactory) -> None:
        """Returns once the protocol has its transport."""

    def send_file(self, transport: asyncio.Transport, file: File, position: int, size: int) -> int:
        """Sends what it can of a file at once, without copying it, and returns how much that was; perhaps nothing.

        The transport's own buffer must be empty.
        """


class _SystemServer:
    """Accepts by itself: without a descriptor to spare, libuv spins, and asyncio logs a traceback for each try."""

    def __init__(self, sockets: list[socket.socket], factory: ProtocolFactory) -> None:
        self._loop, self._sockets, self._factory = asyncio.get_running_loop(), sockets, factory
        self.port: int = sockets[0].getsockname()[1]
        self._arriving: dict[asyncio.Task[None], socket.socket] = {}
        self._rests: dict[socket.socket, asyncio.TimerHandle] = {}
        self._has_complained = False

    async def start(self) -> None:
        for listening in self._sockets:
            listening.setblocking(False)
            self._watch(listening)

    def _watch(self, listening: socket.socket) -> None:
        self._loop.add_reader(listening.fileno(), self._accept, listening)

    def _accept(self, listening: socket.socket) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            try:
                accepted, _ = listening.accept()
            except OSError as error:
                if error.errno in _SHORTAGES:
                    self._rest(listening, error)
                return  # Or none is waiting, or one has gone.
            self._has_complained = False
            self._arriving[task := self._loop.create_task(self._connect(accepted))] = accepted
            task.add_done_callback(self._arrived)

    def _rest(self, listening: socket.socket, cause: OSError) -> None:
        if not self._has_complained:
            logger.warning("cannot accept on port %d: %s. Clients wait until there is room.", self.port, cause.strerror)
        self._has_complained = True
        self._loop.remove_reader(listening.fileno())
        self._rests[listening] = self._loop.call_later(_REST_S, self._watch, listening)

    async def _connect(self, accepted: socket.socket) -> None:
        accepted.setblocking(False)
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await self._loop.connect_accepted_socket(self._factory, accepted)

    def _arrived(self, task: asyncio.Task[None]) -> None:
        accepted = self._arriving.pop(task)
        if task.cancelled() or task.exception():
            accepted.close()
        if not task.cancelled() and not isinstance(task.exception(), OSError):
            task.result()

    def close(self) -> None:
        for rest in self._rests.values():
            rest.cancel()
        for task in self._arriving:
            task.cancel()
        while self._sockets:
            self._loop.remove_reader((listening := self._sockets.pop()).fileno())
            listening.close()


def takes_reserved_descriptor(transport: asyncio.BaseTransport) -> bool:
    """Whether a new connection has one of the last, which files need. The system gives out the lowest that is free."""
    if (own := (transport.get_extra_info("wire") or transport).get_extra_info("socket")) is None:
        return False
    import resource  # Windows, where the client runs too, has none.

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return limit > 0 and bool(own.fileno() >= limit - min(limit // 4, _RESERVED_DESCRIPTORS))


def keep_queue_short(transport: asyncio.BaseTransport) -> None:
    """For a connection that is sent files. It bounds what waits in the kernel, and not what is in flight.

    Where TCP is paced, as by BBR, timers send whatever waits, and a long queue doubles the cost of a read.
    """
    if (own := transport.get_extra_info("socket")) is not None and hasattr(socket, "TCP_NOTSENT_LOWAT"):
        with contextlib.suppress(OSError):
            own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MAX_UNSENT_BYTES)


class SystemNetwork:
    async def listen(self, host: str, port: int, factory: ProtocolFactory, backlog: int) -> Server:
        return _SystemServer(_bind_all(host, port, backlog), factory)

    async def connect(self, host: str, port: int, factory: ProtocolFactory) -> None:
        await asyncio.get_running_loop().create_connection(factory, host, port)

    def send_file(self, transport: asyncio.Transport, file: File, position: int, size: int) -> int:
        assert isinstance(file, SystemFile)
        try:
            return os.sendfile(transport.get_extra_info("socket").fileno(), file.descriptor, position, size)
        except OSError:
            return 0  # The socket is full or broken. The caller's plain write then waits, or finds out.


def _bind_all(host: str, port: int, backlog: int) -> list[socket.socket]:
    """A listening socket for each address of `host` that this machine has, all on one port."""
    found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    addresses = list(dict.fromkeys((family, address) for family, _, _, _, address in found))
    sockets: list[socket.socket] = []
    for number, (family, address) in enumerate(addresses, 1):
        both_families = host == "::" and socket.has_dualstack_ipv6()
        try:
            bound = socket.create_server(
                (address[0], port, *address[2:]), family=family, backlog=backlog, dualstack_ipv6=both_families
            )
        except OSError as error:
            lacks_family = error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
            if lacks_family and (sockets or number < len(addresses)):
                continue
            for other in sockets:
                other.close()
            raise
        sockets.append(bound)
        port = bound.getsockname()[1]
    return sockets
