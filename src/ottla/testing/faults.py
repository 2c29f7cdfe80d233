"""The faults that lie in wait for requests, and the links that are cut."""

import difflib
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from ottla.broker.routes import ROUTES
from ottla.protocol.api import Api
from ottla.protocol.errors import ErrorCode
from ottla.testing.errors import ClusterError
from ottla.testing.history import History

CLIENTS = -1  # One end of a link, in place of a broker's id.
SCHEDULER_ID = "ottla-scheduler"  # The cluster's own client, which a fault strikes only by name.


class Fail(NamedTuple):
    code: int

    def __str__(self) -> str:
        return f"fails it with {next((code.name for code in ErrorCode if code == self.code), self.code)}"


class Delay(NamedTuple):
    ms: float

    def __str__(self) -> str:
        return f"delays it by {self.ms:g} ms"


class DropReply(NamedTuple):
    is_silent: bool

    def __str__(self) -> str:
        return "drops its reply"


Effect = Fail | Delay | DropReply


class Fault:
    """A fault that a cluster has been given. As a context manager, it is cancelled at the end of the block."""

    def __init__(self, api: str, effect: Effect, times: int | None, broker: int | None, client_id: str | None) -> None:
        if times is not None and not (type(times) is int and times > 0):
            raise ClusterError(f"times is {times!r}. Give 1 or more, or None to go on until the fault is cancelled.")
        self._api, self._effect, self._times = api_named(api), effect, times
        self._broker_id, self._client_id = broker, client_id
        self._is_cancelled = False
        self.hits = 0
        """How many requests it has struck."""

    @property
    def is_active(self) -> bool:
        """Whether it will strike again."""
        return not self._is_cancelled and self.hits != self._times

    def cancel(self) -> None:
        """A request that it has already delayed stays so."""
        self._is_cancelled = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    def __repr__(self) -> str:
        return f"<Fault that waits for {self._api.name} and {self._effect}: {self.hits} of {self._times or 'any'} hits>"


class Faults:
    """In the order given. A request is struck by the first that fits it, and by no other."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._waiting: list[Fault] = []

    def add(self, fault: Fault) -> None:
        self._waiting = [*(other for other in self._waiting if other.is_active), fault]
        self._history.note(f"added {fault!r}")

    def fitting(self, api_key: int, broker_id: int, client_id: str) -> Iterable[tuple[Fault, Effect]]:
        return [
            (fault, fault._effect)
            for fault in self._waiting
            if fault._api.key == api_key
            and fault.is_active
            and fault._broker_id in (None, broker_id)
            and (fault._client_id == client_id or (fault._client_id is None and client_id != SCHEDULER_ID))
        ]

    def count_hit(self, fault: Fault, broker_id: int, client_id: str) -> None:
        fault.hits += 1
        self._history.note(f"{client_id!r} sends {fault._api.name} to broker {broker_id}, and a fault {fault._effect}")


class Links:
    """The links that are cut. Each has a broker at one end, and a broker or all the clients at the other."""

    def __init__(self) -> None:
        self._is_silent: dict[frozenset[int], bool] = {}

    def cut(self, one: int, other: int, is_silent: bool) -> None:
        self._is_silent[frozenset((one, other))] = is_silent

    def heal(self, ends: set[int]) -> None:
        """Every link that has all of these ends."""
        self._is_silent = {link: is_silent for link, is_silent in self._is_silent.items() if not ends <= link}

    def is_cut(self, one: int, other: int) -> bool:
        return bool(self._is_silent) and frozenset((one, other)) in self._is_silent

    def is_silent(self, one: int, other: int) -> bool:
        return bool(self._is_silent) and self._is_silent.get(frozenset((one, other)), False)

    @property
    def has_cuts(self) -> bool:
        return bool(self._is_silent)

    @property
    def join_all_brokers(self) -> bool:
        return all(CLIENTS in link for link in self._is_silent)


def api_named(name: str) -> Api[Any, Any]:
    """`OffsetCommit`, `OFFSET_COMMIT` and `offset_commit` are one."""
    served = {route.api.name: route.api for route in ROUTES.values()}
    for known, api in served.items():
        if known.lower() == str(name).replace("_", "").lower():
            return api
    raise ClusterError(f"the brokers serve no API named {name!r}. {_advice(str(name), served)}")


def error_code(error: str | int) -> int:
    """From Kafka's name for it, or any number that fits the wire."""
    code = ErrorCode.__members__.get(error.upper()) if isinstance(error, str) else error
    if code is None:
        raise ClusterError(f"there is no error named {error!r}. {_advice(str(error).upper(), ErrorCode.__members__)}")
    if not isinstance(code, int) or not code or not -1 <= code < 2**15:
        raise ClusterError(
            f"a broker cannot fail a request with {error!r}. Give Kafka's name for an error, such as "
            "'NOT_LEADER_OR_FOLLOWER', or its code. A client's own codes, below -1, are never sent."
        )
    return int(code)


def _advice(name: str, names: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, list(names), n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {', '.join(sorted(names))}."
