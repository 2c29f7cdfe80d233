"""Reads `zookeeper.connect`."""

import re
from typing import NamedTuple

from ottla.errors import OttlaError

DEFAULT_PORT = 2181

_SERVER = re.compile(
    r"(?P<host>\[[0-9a-fA-F:.]+(%[\w.-]+)?\]|([\w-]{1,63}\.)*[\w-]{1,63}\.?)(:(?P<port>\d{1,5}))?", re.A
)
_FORBIDDEN_IN_NAMES = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\uf8ff\ufff0-\U0010ffff]")


class BadConnect(OttlaError, ValueError):
    """A `zookeeper.connect` that cannot be read."""


class Connect(NamedTuple):
    servers: tuple[str, ...]  # Each `host:port`, with an IPv6 address in brackets.
    chroot: str  # Empty, or a path with no slash at its end.

    def __str__(self) -> str:
        return ",".join(self.servers) + self.chroot


def parse_connect(text: str) -> Connect:
    """A host without a port has 2181, so in `zk1,zk2,zk3:2181/kafka` all three have. The path is for them all."""

    def bad(cause: str) -> BadConnect:
        return BadConnect(f"{text!r} is not a ZooKeeper address: {cause}. Write it like zk1:2181,zk2:2181/kafka.")

    hosts, _, path = text.strip().partition("/")
    servers = []
    for part in map(str.strip, hosts.split(",")):
        if not (server := _SERVER.fullmatch(part)):
            raise bad(f"{part!r} is not a host with an optional port")
        port = int(server["port"] or DEFAULT_PORT)
        if not 0 < port < 65536:
            raise bad(f"{port} is not a port")
        servers.append(f"{server['host']}:{port}")
    if "," in path:
        raise bad("the path comes once, after the last host")
    names = path.removesuffix("/").split("/") if path else []
    if {"", ".", ".."} & set(names) or names[:1] == ["zookeeper"] or _FORBIDDEN_IN_NAMES.search(path):
        raise bad(f"ZooKeeper does not allow the path {'/' + path!r}")
    return Connect(tuple(dict.fromkeys(servers)), "".join(f"/{name}" for name in names))
