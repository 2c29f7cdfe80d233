"""Sockets, as asyncio transports and protocols."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable
from typing import Protocol

from ottla.host.disk import File, SystemFile

ProtocolFactory = Callable[[], asyncio.BaseProtocol]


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

    def host_name(self) -> str:
        """What other machines call this one."""


class _SystemServer:
    def __init__(self, servers: list[asyncio.Server], port: int) -> None:
        self._servers = servers
        self.port = port

    async def start(self) -> None:
        for server in self._servers:
            await server.start_serving()

    def close(self) -> None:
        for server in self._servers:
            server.close()


class SystemNetwork:
    async def listen(self, host: str, port: int, factory: ProtocolFactory, backlog: int) -> Server:
        loop = asyncio.get_running_loop()
        sockets = _bind_all(host, port, backlog)
        port = sockets[0].getsockname()[1]
        servers = [await loop.create_server(factory, sock=s, backlog=backlog, start_serving=False) for s in sockets]
        return _SystemServer(servers, port)

    async def connect(self, host: str, port: int, factory: ProtocolFactory) -> None:
        await asyncio.get_running_loop().create_connection(factory, host, port)

    def send_file(self, transport: asyncio.Transport, file: File, position: int, size: int) -> int:
        assert isinstance(file, SystemFile)
        try:
            return os.sendfile(transport.get_extra_info("socket").fileno(), file.descriptor, position, size)
        except OSError:
            return 0  # The socket is full or broken. The caller's plain write then waits, or finds out.

    def host_name(self) -> str:
        return socket.getfqdn()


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
