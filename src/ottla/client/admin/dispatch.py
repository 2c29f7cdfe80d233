"""Takes a question or a change about many things to the brokers in charge: one request each, all at once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic

from ottla.client.admin.results import K, Results, V
from ottla.client.cluster import Cluster
from ottla.client.connection import Address, Connection
from ottla.client.errors import BrokerError, ClientError, Disconnected, OutcomeUnknown, TimedOut, Unreachable
from ottla.protocol.errors import ErrorCode

Locate = Callable[[Cluster, list[K]], Awaitable[Results[K, Address]]]
Ask = Callable[[Connection, list[K]], Awaitable[Results[K, V]]]

# One broker may not have heard of what another has just made. But a slip of the pen must not cost a minute.
_MISSING = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.UNKNOWN_TOPIC_ID, ErrorCode.BROKER_NOT_AVAILABLE)
_TRIES_IF_MISSING = 4
_TRIES_IF_PARTIAL = 2
# The broker was the wrong one, or not ready.
_TURNED_AWAY = (
    ErrorCode.NOT_CONTROLLER,
    ErrorCode.THROTTLING_QUOTA_EXCEEDED,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.CONCURRENT_TRANSACTIONS,
)


async def read(
    cluster: Cluster, goal: str, keys: Iterable[K], locate: Locate[K], ask: Ask[K, V], partial: bool = False
) -> Results[K, V]:
    """With `partial` it waits for no broker to come back, and raises only if none answers at all."""
    return await _Delivery(cluster, goal, keys, locate, ask, partial, is_change=False).run()


async def change(
    cluster: Cluster, goal: str, keys: Iterable[K], locate: Locate[K], ask: Ask[K, V], partial: bool = False
) -> Results[K, V]:
    """One whose answer is lost is not sent again: a repeat would be refused, or undo another's change."""
    return await _Delivery(cluster, goal, keys, locate, ask, partial, is_change=True).run()


def broker_timeout_ms(cluster: Cluster) -> int:
    """How long a broker may work on a change, so that its answer still arrives."""
    return cluster.config.request_timeout_ms * 3 // 4


class _Unfinished(ClientError):
    is_retriable = True


class _Delivery(Generic[K, V]):
    def __init__(
        self,
        cluster: Cluster,
        goal: str,
        keys: Iterable[K],
        locate: Locate[K],
        ask: Ask[K, V],
        partial: bool,
        is_change: bool,
    ) -> None:
        self._cluster = cluster
        self._goal = goal
        self._keys = list(dict.fromkeys(keys))
        self._locate = locate
        self._ask = ask
        self._is_partial = partial
        self._is_change = is_change
        self._pending: dict[K, ClientError | None] = dict.fromkeys(self._keys)  # With why the last try failed.
        self._in_flight: set[K] = set()
        self._outcomes: dict[K, V | ClientError] = {}
        self._tries = 0

    async def run(self) -> Results[K, V]:
        self._cluster.check_open()
        try:
            if self._pending:
                await self._cluster.retry(self._goal, self._attempt)
        except TimedOut as error:
            if not self._tries:
                raise
            for key in self._pending:
                self._outcomes[key] = self._unknown(error) if self._is_change and key in self._in_flight else error
        results = Results[K, V]()
        for key in self._keys:
            if isinstance(outcome := self._outcomes[key], ClientError):
                results.errors[key] = outcome
            else:
                results[key] = outcome
        if not self._is_partial:
            results.check()
        return results

    async def _attempt(self) -> None:
        places = await self._locate(self._cluster, list(self._pending))
        self._tries += 1
        for key, error in places.errors.items():
            self._fail(key, error, was_sent=False)
        batches: dict[Address, list[K]] = {}
        for key, address in places.items():
            batches.setdefault(address, []).append(key)
        await asyncio.gather(*(self._visit(address, keys) for address, keys in batches.items()))
        if self._pending:
            raise _Unfinished(str(next(iter(self._pending.values()))))

    async def _visit(self, address: Address, keys: list[K]) -> None:
        try:
            if self._is_partial and not self._is_change and (silence := self._cluster.recent_silence(address)):
                raise silence.with_traceback(None)
            connection = await self._cluster.connect(address)
            self._in_flight.update(keys)
            answers = await self._ask(connection, keys)
        except ClientError as error:
            answers = Results()
            answers.errors = dict.fromkeys(keys, error)
        self._in_flight.difference_update(keys)
        for key in keys:
            if key in answers.errors:
                self._fail(key, answers.errors[key], was_sent=True)
            elif key in answers:
                self._finish(key, answers[key])
            else:
                self._finish(key, ClientError(f"cannot {self._goal}: {address} left out {key}. See that broker's log."))

    def _fail(self, key: K, error: ClientError, was_sent: bool) -> None:
        code = error.code if isinstance(error, BrokerError) else None
        if self._is_change and was_sent and not isinstance(error, Unreachable):
            tries_again = code in _TURNED_AWAY
            if isinstance(error, Disconnected) or code == ErrorCode.REQUEST_TIMED_OUT:
                self._cluster.doubt_metadata()
                error = self._unknown(error)
        elif self._is_partial and not self._is_change:
            tries_again = code is not None and error.is_retriable and self._tries < _TRIES_IF_PARTIAL
        else:
            tries_again = error.is_retriable and (code not in _MISSING or self._tries < _TRIES_IF_MISSING)
        if tries_again:
            self._pending[key] = error
        else:
            if error.is_retriable:
                self._cluster.doubt_metadata()
            self._finish(key, error)

    def _finish(self, key: K, outcome: V | ClientError) -> None:
        del self._pending[key]
        self._outcomes[key] = outcome

    def _unknown(self, cause: ClientError) -> OutcomeUnknown:
        return OutcomeUnknown(
            f"the request to {self._goal} may have taken effect, so look before repeating it: {cause}"
        )
