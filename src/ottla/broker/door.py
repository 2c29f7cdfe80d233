"""Counts a broker's connections, overall and by address, and says whether there is room for another.

A full broker must still hear from the others of its cluster, which may share an address and a listener with clients.
So a few more connections get in as guests, and stay only if their first request is a broker's.
"""

import asyncio
import logging
import socket
from collections import Counter
from typing import TYPE_CHECKING

from ottla.broker.services import Services
from ottla.broker.settings.limits import connection_overrides
from ottla.host.limited_log import LimitedLog
from ottla.host.network import takes_reserved_descriptor
from ottla.textfiles.entry import Entry

if TYPE_CHECKING:
    from ottla.broker.connection import Connection

logger = logging.getLogger(__name__)

_GUESTS_PER_PEER = 32


class Door:
    def __init__(self, services: Services) -> None:
        self._services, self._settings = services, services.settings
        self.log = LimitedLog(logger, services.host.clock)
        self.connections: dict[Connection, str] = {}  # With their addresses.
        self._by_address: Counter[str] = Counter()  # Guests aside.
        self._overrides: dict[str, int] = {}
        self._guests: dict[Connection, bool] = {}  # With whether each has shown that it is a broker.

    async def resolve_overrides(self) -> None:
        """Once, as in Kafka."""
        entry = Entry("max.connections.per.ip.overrides", self._settings.max_connections_per_ip_overrides)
        for name, limit in connection_overrides(entry).items():
            try:
                found = await self._services.host.workers.run(socket.getaddrinfo, name, None)
            except (OSError, UnicodeError) as error:
                raise entry.error(f"{name} has no address", "Correct the name, or write its address") from error
            self._overrides |= {str(address[0]).removeprefix("::ffff:"): limit for *_, address in found}

    def enter(self, connection: "Connection", listener: str, address: str, transport: asyncio.BaseTransport) -> str:
        """The limit that it is past, if any. Then it has been expelled, or else is a guest."""
        limit = self._limit_reached(address, transport)
        if not limit:
            self._by_address[address] += 1
        elif listener == self._settings.inter_broker_listener_name and self._make_room_for_guest(limit):
            self._guests[connection] = False
        else:
            connection.expel(limit)
            return limit
        self.connections[connection] = address
        return limit

    def confirm(self, guest: "Connection") -> None:
        self._guests[guest] = True

    def leave(self, connection: "Connection") -> None:
        if (address := self.connections.pop(connection, None)) is not None and self._guests.pop(
            connection, None
        ) is None:
            self._by_address[address] -= 1
            if not self._by_address[address]:
                del self._by_address[address]

    def _limit_reached(self, address: str, transport: asyncio.BaseTransport) -> str:
        if len(self.connections) - len(self._guests) >= self._settings.max_connections:
            return "max.connections is reached"
        if self._by_address[address] >= self._overrides.get(address, self._settings.max_connections_per_ip):
            return f"max.connections.per.ip{'.overrides' * (address in self._overrides)} is reached"
        if takes_reserved_descriptor(transport):
            return "the last file descriptors are kept for the logs. Raise the limit on open files (ulimit -n)"
        return ""

    def _make_room_for_guest(self, limit: str) -> bool:
        """One that has not spoken gives way, so that silent clients cannot keep a broker out."""
        if len(self._guests) < _GUESTS_PER_PEER * (len(self._services.view.log.image.brokers) - 1):
            return True
        if stranger := next((guest for guest in self._guests if not self._is_broker(guest)), None):
            stranger.expel(limit)
        return stranger is not None

    def _is_broker(self, guest: "Connection") -> bool:
        """After a SASL login that no ACLs restrict, no later request need be checked, so none may confirm it."""
        return self._guests[guest] or (guest.login.principal is not None and guest.login.access is None)
