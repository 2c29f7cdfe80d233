"""Takes a question or a change about many things to the brokers in charge: one request each, all at once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic

from ottla.client.admin.descriptions import ConfigResource
from ottla.client.admin.results import K, Results, V
from ottla.client.cluster import Cluster
from ottla.client.connection import Address, Connection
from ottla.client.errors import BrokerError, ClientError, Disconnected, OutcomeUnknown, TimedOut, Unreachable
from ottla.client.records import TopicPartition
from ottla.protocol.errors import ErrorCode

Locate = Callable[[Cluster, list[K]], Awaitable[Results[K, Address]]]
Ask = Callable[[Connection, list[K]], Awaitable[Results[K, V]]]

_FIRST_PAUSE_MS = 4  # It doubles, so four tries take 28 ms, six 124 ms, and nine a second.
# One broker may not have heard of what another has just made. But a slip of the pen must not be slow.
_MISSING = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.UNKNOWN_TOPIC_ID, ErrorCode.BROKER_NOT_AVAILABLE)
_TRIES_IF_MISSING = 4
_TRIES_IF_EXPECTED = 9
# These can last until a broker comes back, which a partial read does not wait for.
_DOWN = (
    ErrorCode.LEADER_NOT_AVAILABLE,
    ErrorCode.REPLICA_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.KAFKA_STORAGE_ERROR,
)
_TRIES_IF_DOWN = 6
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
                await self._cluster.retry(self._goal, self._attempt, backoff_ms=self._backoff_ms)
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

    def _backoff_ms(self, failures: int) -> int:
        return min(_FIRST_PAUSE_MS << min(failures - 1, 20), self._cluster.config.backoff_ms(failures))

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
        elif code in _MISSING:
            tries_again = self._tries < (_TRIES_IF_EXPECTED if self._is_expected(key, was_sent) else _TRIES_IF_MISSING)
        elif self._is_partial and not self._is_change:
            is_down = code is None or (code in _DOWN and self._tries >= _TRIES_IF_DOWN)
            tries_again = error.is_retriable and not is_down
        else:
            tries_again = error.is_retriable
        if tries_again:
            self._pending[key] = error
        else:
            if error.is_retriable:
                self._cluster.doubt_metadata()
            self._finish(key, error)

    def _is_expected(self, key: object, was_sent: bool) -> bool:
        """Whether there is a reason to think that what one broker lacks does exist."""
        if isinstance(key, TopicPartition):  # If it was sent, some broker has named its leader.
            return was_sent or self._cluster.expects_topic(key.topic)
        name = key.name if isinstance(key, ConfigResource) else key
        return isinstance(name, str) and self._cluster.expects_topic(name)

    def _finish(self, key: K, outcome: V | ClientError) -> None:
        del self._pending[key]
        self._outcomes[key] = outcome

    def _unknown(self, cause: ClientError) -> OutcomeUnknown:
        return OutcomeUnknown(
            f"the request to {self._goal} may have taken effect, so look before repeating it: {cause}"
        )
