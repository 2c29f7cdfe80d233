"""What is asked of ZooKeeper and what it answers, in types that need no kazoo. Paths are below the chroot."""

from typing import NamedTuple

MAX_DATA_BYTES = 512 << 10  # Past 1 MB, ZooKeeper only drops the connection.
ANY_VERSION = -1


class Create(NamedTuple):
    path: str
    data: bytes = b""
    is_ephemeral: bool = False


class Set(NamedTuple):
    path: str
    data: bytes
    version: int = ANY_VERSION


class Delete(NamedTuple):
    path: str
    version: int = ANY_VERSION


class Check(NamedTuple):
    path: str
    version: int


Operation = Create | Set | Delete | Check


class Node(NamedTuple):
    data: bytes
    version: int
    owner: int  # The session of an ephemeral node, or 0.
