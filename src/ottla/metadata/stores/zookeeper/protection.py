"""How a broker proves itself to ZooKeeper, and whether the nodes that it makes are closed to others."""

from typing import NamedTuple

from ottla.net.tls.contexts import Contexts


class Protection(NamedTuple):
    digest: tuple[str, str] | None = None  # A name and its password.
    closes_nodes: bool = False
    tls: Contexts | None = None

    def __repr__(self) -> str:
        return f"Protection({self.digest and self.digest[0]!r}, {self.closes_nodes}, {self.tls})"


UNPROTECTED = Protection()
