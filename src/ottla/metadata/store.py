"""What Ottla needs of a metadata store: an ordered log with compare-and-append, snapshots, and liveness.

Every call ends in bounded time, with StoreUnavailable if need be, and a store that was away works again by itself.
"""

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from ottla.errors import OttlaError
from ottla.metadata.image import ClusterImage, Endpoint


class StoreUnavailable(OttlaError):
    """The store did not answer. An append may have taken place, or may yet."""


class BrokerIdInUse(OttlaError):
    """A live broker with another data folder has this id."""


class Entry(NamedTuple):
    revision: int
    payload: bytes


class Tail(NamedTuple):
    """What a reader lacks: consecutive commits, after a snapshot if older ones have been trimmed."""

    snapshot: Entry | None
    commits: list[Entry]


class Member(NamedTuple):
    broker_id: int
    folder_id: str  # A broker that restarts with the same data folder takes over its own lingering session.
    endpoints: dict[str, Endpoint]
    rack: str | None
    protocols: tuple[tuple[str, str], ...] = ()  # Each listener's security protocol, for people to see.


class Liveness(enum.Enum):
    ALIVE = enum.auto()
    SILENT = enum.auto()  # Unheard for a session timeout, which may be the store's fault or the observer's.
    DEAD = enum.auto()  # Known for certain, as from a released file lock.


class Store(Protocol):
    @property
    def session_timeout_ms(self) -> int:
        """After a heartbeat is sent that succeeds, others see the broker as alive for at least this long."""

    async def open(self, on_change: Callable[[], None]) -> None:
        """`on_change` is called on the loop soon after another's commit, or a change in anyone's liveness."""

    async def read_after(self, revision: int) -> Tail:
        """Includes every commit that was complete when it was called."""

    async def append(self, commit: Entry) -> bool:
        """Durably, if the log ends at the revision before. False if it does not. The payload may be of any size."""

    async def save_snapshot(self, snapshot: Entry) -> None:
        """The commits up to its revision may then be trimmed."""

    async def join(self, member: Member) -> None:
        """Makes this broker alive to the others, or raises BrokerIdInUse."""

    async def heartbeat(self) -> None:
        """Keeps the broker alive, or makes it so again after its session ended. It does not wait for other calls."""

    async def liveness(self, broker_ids: Sequence[int]) -> dict[int, Liveness]: ...

    async def show(self, image: ClusterImage) -> None:
        """Brings up to date whatever the store keeps for people to browse. Nothing reads that back.

        Every broker calls it with its newest image, one call at a time; only the controller's store writes.
        """

    async def close(self) -> None:
        """Ends the session. Safe at any point, opened or not."""
