"""Reads `listeners` and the keys that qualify it into the addresses that a broker binds and advertises."""

import re
from collections.abc import Mapping
from typing import Final

import msgspec
from msgspec.structs import replace

from ottla.broker.settings.values import check_plain
from ottla.protocol.ids import format_address
from ottla.textfiles.entry import Entry, shown

# Read here and kept nowhere: once the listeners are known, these have nothing more to say.
QUALIFYING_KEYS: Final = ("controller.listener.names", "listener.security.protocol.map")
PROTOCOLS: Final = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_ADDRESS: Final = r"([\w.-]+)://(?:\[([0-9A-Fa-f:.]+(?:%[\w.-]+)?)\]|([\w.-]*)):([0-9]{1,5})"


class Listener(msgspec.Struct, frozen=True):
    name: str
    host: str  # Empty for every interface. An IPv6 address has no brackets.
    port: int  # 0 stands for a free port, chosen when the listener is bound.
    protocol: str = "PLAINTEXT"

    @property
    def has_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @property
    def has_sasl(self) -> bool:
        return self.protocol.startswith("SASL")

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "::1") or re.fullmatch(r"127(\.[0-9]+){3}", self.host) is not None

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("", "0.0.0.0") or (":" in self.host and not self.host.strip("0:"))

    def __str__(self) -> str:
        return f"{self.name}://{format_address(self.host, self.port)}"


class Listeners(msgspec.Struct, frozen=True):
    bound: tuple[Listener, ...]
    advertised: tuple[Listener, ...]
    inter_broker_name: str


def read_listeners(
    entries: Mapping[str, Entry], default: tuple[Listener, ...], port: int | None, warnings: list[str]
) -> Listeners:
    """The client listeners, without Kafka's controller listeners. `port` replaces the first one's port."""
    names = entries.get("controller.listener.names")
    if names:
        check_plain(names)
    controllers = {name.upper() for name in names.items()} if names else set()
    protocols = _read_protocols(entries.get("listener.security.protocol.map"))

    bound = default
    if entry := entries.get("listeners"):
        bound = _read_addresses(entry, controllers)
        _check_bound(entry, bound, protocols)
    bound = tuple(replace(listener, protocol=protocols[listener.name]) for listener in bound)

    advertised: tuple[Listener, ...] = ()
    if entry := entries.get("advertised.listeners"):
        advertised = _read_addresses(entry, controllers)
        _check_advertised(entry, advertised, bound)
        if "listeners" not in entries and any(one.host not in ("localhost", "127.0.0.1") for one in advertised):
            warnings.append(
                entry.locate(
                    f"advertised.listeners is set and listeners is not, so Ottla listens on {default[0].host} only. "
                    f"To accept other machines, add listeners={Listener(default[0].name, '', default[0].port)}."
                )
            )

    if port is not None:
        bound, advertised = _move_first(bound, advertised, port)
    return Listeners(bound, advertised, _inter_broker_name(entries, bound))


def mentioned_names(entries: Mapping[str, Entry]) -> set[str]:
    """Of listeners that a file knows of, whether this broker opens them or not."""
    items = (item for key in QUALIFYING_KEYS if key in entries for item in entries[key].items())
    return {item.partition(":")[0].strip().upper() for item in items}


def _read_protocols(entry: Entry | None) -> dict[str, str]:
    protocols = {protocol: protocol for protocol in PROTOCOLS}
    if entry is None:
        return protocols
    for item in entry.items():
        name, _, protocol = (part.strip().upper() for part in item.partition(":"))
        if not name or protocol not in PROTOCOLS:
            raise entry.error(
                f"{shown(item)} is not a listener's name and a protocol", "Write each as in INTERNAL:PLAINTEXT"
            )
        protocols[name] = protocol
    return protocols


def _read_addresses(entry: Entry, controllers: set[str]) -> tuple[Listener, ...]:
    check_plain(entry)
    listeners: dict[str, Listener] = {}
    for item in entry.items():
        match = re.fullmatch(_ADDRESS, item, re.ASCII)
        if not match:
            raise entry.error(
                f"{shown(item)} is not NAME://host:port",
                "Write each as in PLAINTEXT://localhost:9092 or PLAINTEXT://[::1]:9092, with commas between them",
            )
        listener = Listener(match[1].upper(), match[2] or match[3], int(match[4]))
        _check_port(entry, listener.port)
        if listener.name in listeners:
            raise entry.error(f"two listeners are named {listener.name}", "Give each a name of its own")
        listeners[listener.name] = listener
    return tuple(listener for listener in listeners.values() if listener.name not in controllers)


def _check_port(entry: Entry, port: int) -> None:
    if not 0 <= port <= 65535:
        raise entry.error(f"there is no port {port}", "Use one from 0 to 65535")


def _check_protocol(entry: Entry, listener: Listener, protocols: Mapping[str, str]) -> None:
    if listener.name not in protocols:
        raise entry.error(
            f"the listener {listener.name} has no security protocol",
            f"Add {listener.name}:PLAINTEXT to listener.security.protocol.map, "
            "or name it in controller.listener.names if it is a Kafka controller's",
        )


def _check_bound(entry: Entry, bound: tuple[Listener, ...], protocols: Mapping[str, str]) -> None:
    if not bound:
        raise entry.error("there is no listener for clients", "Add one, such as PLAINTEXT://localhost:9092")
    for listener in bound:
        _check_protocol(entry, listener, protocols)
    _check_ports_differ(entry, bound)


def _check_ports_differ(entry: Entry, bound: tuple[Listener, ...]) -> None:
    for index, listener in enumerate(bound):
        for earlier in bound[:index]:
            if listener.port and listener.port == earlier.port and _hosts_overlap(earlier, listener):
                raise entry.error(
                    f"{earlier.name} and {listener.name} both use port {listener.port}", "Give each a port of its own"
                )


def _hosts_overlap(one: Listener, other: Listener) -> bool:
    if not one.host or not other.host:
        return True
    same_family = (":" in one.host) == (":" in other.host)
    return same_family and (one.host == other.host or one.is_wildcard or other.is_wildcard)


def _check_advertised(entry: Entry, advertised: tuple[Listener, ...], bound: tuple[Listener, ...]) -> None:
    names = [listener.name for listener in bound]
    for listener in advertised:
        if listener.name not in names:
            raise entry.error(
                f"no listener is named {listener.name}", f"Add it to listeners, or use one of {', '.join(names)}"
            )
        if listener.host and listener.is_wildcard:
            raise entry.error(
                f"clients cannot dial {listener.host}",
                "Give a name or address that they can reach, or remove the setting to advertise the one they dialled",
            )


def _move_first(
    bound: tuple[Listener, ...], advertised: tuple[Listener, ...], port: int
) -> tuple[tuple[Listener, ...], tuple[Listener, ...]]:
    entry = Entry("--port", str(port))
    _check_port(entry, port)
    first = bound[0]
    bound = (replace(first, port=port), *bound[1:])
    _check_ports_differ(entry, bound)
    # An advertised port that differs from the bound one belongs to a proxy or a port mapping, which has not moved.
    return bound, tuple(
        Listener(one.name, one.host, port) if (one.name, one.port) == (first.name, first.port) else one
        for one in advertised
    )


def _inter_broker_name(entries: Mapping[str, Entry], bound: tuple[Listener, ...]) -> str:
    protocols = {listener.name: listener.protocol for listener in bound}
    named, by_protocol = (
        entry if (entry := entries.get(key)) and entry.value else None
        for key in ("inter.broker.listener.name", "security.inter.broker.protocol")
    )
    if (entry := named or by_protocol) is None:
        return "PLAINTEXT" if "PLAINTEXT" in protocols else bound[0].name
    if (name := entry.value.upper()) not in protocols:
        raise entry.error("no client listener has that name", f"Use one of {', '.join(protocols)}")
    if by_protocol and by_protocol.value.upper() != protocols[name]:
        raise by_protocol.error(f"brokers use the listener {name}, which is {protocols[name]}", "Remove this setting")
    return name
