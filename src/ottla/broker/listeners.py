"""The broker's ports, and the connections that came through them."""

import asyncio
import contextlib
import errno
import logging

from ottla.broker.connection import ConnectionProtocol
from ottla.broker.door import Door
from ottla.broker.security.gate import Gate
from ottla.broker.services import Services
from ottla.broker.settings import Listener
from ottla.errors import OttlaError
from ottla.host.network import Server
from ottla.metadata.image import ClusterImage, Endpoint
from ottla.protocol.ids import format_address

logger = logging.getLogger(__name__)

_SWEEP_INTERVAL_MS = 10_000


class CannotListen(OttlaError):
    pass


def listening_address(host: str, port: int) -> str:
    return format_address(host or "0.0.0.0", port)


class Listeners:
    def __init__(self, services: Services) -> None:
        self._services = services
        settings, clock = services.settings, services.host.clock
        self._gates = {listener.name: Gate(settings, listener, clock) for listener in settings.listeners}
        self._servers: list[Server] = []
        self._door = Door(services)
        self._connections = self._door.connections
        services.view.on_applied.append(self._follow_quotas)
        self.bound: list[Listener] = []  # With the ports that they got.

    @property
    def connections(self) -> int:
        return len(self._connections)

    @property
    def ask_for_login(self) -> bool:
        """Whether any does."""
        return not all(gate.admits_strangers for gate in self._gates.values())

    async def bind(self) -> None:
        """Takes the ports. Clients wait in the backlog until `start`."""
        await self._door.resolve_overrides()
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
                    *(listener.name, listening_address(listener.host, port)),
                )
            if listener.host == "127.0.0.1":  # `localhost` means ::1 to some clients, and not all try both.
                with contextlib.suppress(OSError):
                    await self._listen(listener.name, "::1", port)

    async def _listen(self, name: str, host: str, port: int) -> int:
        services, gate = self._services, self._gates[name]

        def connect() -> asyncio.BufferedProtocol:
            return gate.in_front_of(ConnectionProtocol(services, gate, self._door))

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
        self._services.memory.close()
        for connection in list(self._connections):
            connection.abort()

    def _follow_quotas(self, image: ClusterImage) -> None:
        meters = self._services.meters
        had_any, meters.quotas = bool(meters.quotas), image.quotas
        if had_any != bool(image.quotas):
            for connection in self._connections:
                connection.login.review()

    async def _keep_sweeping(self) -> None:
        """One round for all connections, so that none needs a timer or reads the clock."""
        clock, settings = self._services.host.clock, self._services.settings
        max_idle_ms, max_handshake_ms = settings.connections_max_idle_ms, settings.connections_max_handshake_ms
        interval_ms = min(_SWEEP_INTERVAL_MS, *(ms / 4 + 10 for ms in (max_idle_ms, max_handshake_ms) if ms > 0))
        while True:
            await clock.sleep(interval_ms)
            now_ms = clock.monotonic_ms()
            for connection in list(self._connections):
                if connection.login.is_shaking_hands and now_ms - connection.opened_ms > max_handshake_ms:
                    connection.expel("its handshake or login took longer than connections.max.handshake.ms")
                elif connection.was_active:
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
    return f"cannot listen on {listening_address(listener.host, listener.port)}: {advice}"
