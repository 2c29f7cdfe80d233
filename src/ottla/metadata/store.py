"""What Ottla needs of a metadata store: an ordered log with compare-and-append, and snapshots."""

from typing import NamedTuple, Protocol

from ottla.errors import OttlaError


class StoreUnavailable(OttlaError):
    """The store did not answer. An append may or may not have taken place."""


class Entry(NamedTuple):
    revision: int
    payload: bytes


class Tail(NamedTuple):
    """What a reader lacks: consecutive commits, after a snapshot if older ones have been trimmed."""

    snapshot: Entry | None
    commits: list[Entry]


class Store(Protocol):
    async def open(self) -> None: ...

    async def read_after(self, revision: int) -> Tail: ...

    async def append(self, commit: Entry) -> bool:
        """Durably, if the log ends at the revision before. False if it does not."""

    async def save_snapshot(self, snapshot: Entry) -> None:
        """The commits up to its revision may then be trimmed."""

    async def close(self) -> None: ...
