"""What a console is started with. It is light to import, and msgspec can carry it to another process."""

import ipaddress
import re
from typing import Any

import msgspec

from ottla.errors import OttlaError
from ottla.protocol.ids import format_address

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 9000


class ConsoleError(OttlaError):
    """The console cannot start as it was asked to."""


class PortTaken(ConsoleError):
    """Something else listens there."""


class StoreConfig(msgspec.Struct, frozen=True, kw_only=True):
    """Where a cluster keeps its metadata, for the page that shows it. One of the first two is set."""

    sqlite_path: str | None = None  # Of metadata.db.
    zookeeper_connect: str | None = None
    settings_file: str | None = None  # A broker's, for a ZooKeeper that needs a password or TLS.


class ClusterConfig(msgspec.Struct, frozen=True):
    name: str  # In the pages' addresses.
    options: dict[str, Any]  # The keywords for any client, with `bootstrap_servers` or a `config_file` that has it.
    store: StoreConfig | None = None

    def __repr__(self) -> str:
        return f"ClusterConfig({self.name!r})"  # The options may hold secrets.


class ConsoleConfig(msgspec.Struct, frozen=True):
    clusters: tuple[ClusterConfig, ...]
    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT  # 0 takes any free one.
    password: str | None = None
    read_only: bool = False
    state_dir: str | None = None  # Without one, the history ends with the process.
    allowed_hosts: tuple[str, ...] = ()  # Further names under which browsers reach it, as through a proxy.
    interval_ms: int = 2000  # Between samples while somebody looks.
    idle_interval_ms: int = 30_000

    def __repr__(self) -> str:
        return f"ConsoleConfig({self.clusters!r}, {self.host!r}, {self.port})"

    def check(self) -> None:
        """Raises ConsoleError. A parent can call it before it starts a console."""
        names = [cluster.name for cluster in self.clusters]
        if not names:
            raise ConsoleError("the console has no cluster to show. Name one with -b HOST:PORT.")
        for name in names:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
                raise ConsoleError(f"{name!r} cannot name a cluster. Use up to 64 letters, digits, '.', '_' and '-'.")
            if [other.lower() for other in names].count(name.lower()) > 1:
                raise ConsoleError(f"two clusters are named {name!r}. Give each its own name, as in NAME=HOST:PORT.")
        if not self.password and not is_loopback(self.host):
            raise ConsoleError(
                f"the console will not listen on {self.host or 'every address'} without a password, since anyone who "
                "reaches it could read and delete records. Set OTTLA_CONSOLE_PASSWORD, or listen on 127.0.0.1."
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def console_url(host: str, port: int) -> str:
    """For a browser on this machine, of a console that listens there."""
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{format_address(reachable, port)}"
