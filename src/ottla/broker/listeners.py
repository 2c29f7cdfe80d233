"""The broker's ports, and the connections that came through them."""

import asyncio
import contextlib
import errno
import logging

from ottla.broker.connection import Connection
from ottla.broker.security.gate import Gate
from ottla.broker.services import Services
from ottla.broker.settings import Listener
from ottla.errors import OttlaError
from ottla.host.network import Server
from ottla.metadata.image import Endpoint

logger = logging.getLogger(__name__)

_SWEEP_INTERVAL_MS = 10_000


class CannotListen(OttlaError):
    pass


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host or '0.0.0.0'}:{port}"


class Listeners:
    def __init__(self, services: Services) -> None:
        self._services = services
        settings, clock = services.settings, services.host.clock
        self._gates = {listener.name: Gate(settings, listener, clock) for listener in settings.listeners}
        self._servers: list[Server] = []
        self._connections: dict[Connection, None] = {}
        self.bound: list[Listener] = []  # With the ports that they got.

    async def bind(self) -> None:
        """Takes the ports. Clients wait in the backlog until `start`."""
        for listener in self._services.settings.listeners:
            try:
                port = await self._listen(listener.name, listener.host, listener.port)
            except OSError as error:
                raise CannotListen(_explain(listener, error)) from error
            self.bound.append(Listener(listener.name, listener.host, port, listener.protocol))
            if self._gates[listener.name].admits_strangers and not listener.is_loopback:
                logger.warning(
                    "the listener %s asks for no login, and other machines can reach it on %s. Trust them all, or make "
                    "it SASL_SSL (docs/sasl.md).",
                    *(listener.name, format_address(listener.host, port)),
                )
            if listener.host == "127.0.0.1":  # `localhost` means ::1 to some clients, and not all try both.
                with contextlib.suppress(OSError):
                    await self._listen(listener.name, "::1", port)

    async def _listen(self, name: str, host: str, port: int) -> int:
        services, gate = self._services, self._gates[name]

        def connect() -> asyncio.BufferedProtocol:
            return gate.in_front_of(Connection(services, gate, self._connections))

        server = await services.host.network.listen(host, port, connect, services.settings.socket_listen_backlog_size)
        self._servers.append(server)
        return server.port

    def advertised(self) -> dict[str, Endpoint]:
        given = {listener.name: listener for listener in self._services.settings.advertised_listeners}
        endpoints = {}
        for bound in self.bound:
            listener = given.get(bound.name, bound)
            endpoints[bound.name] = Endpoint("" if listener.is_wildcard else listener.host, listener.port or bound.port)
        return endpoints

    async def start(self) -> None:
        for server in self._servers:
            await server.start()
        self._services.tasks.spawn(self._keep_sweeping())

    def close(self) -> None:
        for server in self._servers:
            server.close()
        self._servers.clear()
        for connection in list(self._connections):
            connection.abort()

    async def _keep_sweeping(self) -> None:
        """One round for all connections, so that none needs a timer or reads the clock."""
        clock, max_idle_ms = self._services.host.clock, self._services.settings.connections_max_idle_ms
        while True:
            await clock.sleep(_SWEEP_INTERVAL_MS if max_idle_ms < 0 else min(_SWEEP_INTERVAL_MS, max_idle_ms / 4 + 10))
            now_ms = clock.monotonic_ms()
            for connection in list(self._connections):
                if connection.was_active:
                    connection.was_active, connection.idle_since_ms = False, now_ms
                elif 0 <= max_idle_ms < now_ms - connection.idle_since_ms:
                    connection.abort()
                else:
                    connection.shrink()


def _explain(listener: Listener, error: OSError) -> str:
    advice = {
        errno.EADDRINUSE: "the port is in use. Stop what holds it, or pass --port.",
        errno.EACCES: "this user may not take that port. Pass --port with one above 1023.",
        errno.EADDRNOTAVAIL: "this machine has no such address. Name it in advertised.listeners instead of listeners.",
    }.get(error.errno or 0, f"{error.strerror}. Check the listeners setting.")
    return f"cannot listen on {format_address(listener.host, listener.port)}: {advice}"
