"""The states of a producer's transaction, and what each failure means for it.

A commit ends in one of four ways: it returns; TransactionAborted, after which the producer goes on; ProducerFenced,
after which it does not; or OutcomeUnknown.
"""

import asyncio
import contextlib
import enum
import functools
from collections.abc import Callable, Mapping

from ottla.client.cluster import Cluster
from ottla.client.errands import Errands
from ottla.client.errors import (
    BrokerError,
    ClientError,
    InvalidUse,
    OutcomeUnknown,
    ProducerFenced,
    TimedOut,
    TransactionAborted,
)
from ottla.client.producer.backlog import Backlog
from ottla.client.producer.batches import BatchQueue
from ottla.client.producer.config import ProducerConfig
from ottla.client.producer.transaction_requests import FENCED, TransactionRequests
from ottla.client.records import GroupMetadata, Position, TopicPartition
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import NOBODY


class _State(enum.Enum):
    """Each value says why `send` is refused in that state."""

    IDLE = "this producer has a transactional_id, so it sends only inside `with producer.transaction():`."
    OPEN = ""
    DRAINING = "the transaction is being committed. Send in the next one."
    COMMITTING = "the transaction's commit has no known outcome yet. Call commit_transaction() again."
    ABORTING = "the transaction is being aborted. Send in the next one."


class Transactions:
    def __init__(self, cluster: Cluster, config: ProducerConfig, transactional_id: str, backlog: Backlog) -> None:
        self._cluster = cluster
        self._backlog = backlog
        self._requests = TransactionRequests(cluster, config, transactional_id)
        self._turn = asyncio.Lock()  # One operation at a time.
        self._state = _State.IDLE
        self._added: set[TopicPartition] = set()
        self._addition: asyncio.Task[object] | None = None  # The older flow's request, while it is under way.
        self._has_begun = False  # The coordinator may know of this transaction.
        self._has_gaps = False  # Some partition will not take the next sequence under this epoch.
        self._failure: ClientError | None = None  # Why this transaction cannot commit.
        self._fatal: Callable[[], ClientError] | None = None  # Why no other can either.
        backlog.on_failure = self.fail
        self._enter(_State.IDLE)

    @property
    def is_abortable(self) -> bool:
        return self._fatal is None and self._state in (_State.OPEN, _State.DRAINING, _State.ABORTING)

    def admits(self, queue: BatchQueue, errands: Errands) -> bool:
        """Whether the queue's batches may go now. Otherwise it sets about that."""
        if self._failure is not None or self._state not in (_State.OPEN, _State.DRAINING):
            return False
        self._has_begun = True
        if not self._requests.is_new_flow and queue.partition not in self._added:
            errands.start("partitions", functools.partial(self._add_partitions, self._added))
            queue.obstacle = errands.errors.get("partitions", queue.obstacle)
            return False
        queue.take_producer_id(*self._requests.identity)
        return True

    def fail(self, error: ClientError) -> None:
        """Dooms the open transaction."""
        self._has_gaps = True
        if self._failure is None and self._state in (_State.OPEN, _State.DRAINING):
            self._failure = error
            self._enter(self._state)
            self._backlog.abandon(f"its transaction has failed: {error}", error)

    async def start(self) -> None:
        async with self._turn:
            self._check()
            if self._requests.identity == NOBODY:
                await self._renew_epoch()

    async def begin(self) -> None:
        async with self._turn:
            self._check()
            if self._state is _State.ABORTING:
                await self._abort()
            if self._state is _State.COMMITTING:
                raise InvalidUse(self._state.value)
            if self._state is not _State.IDLE:
                raise InvalidUse("a transaction is already open, and a producer has one at a time. End it first.")
            if self._requests.identity == NOBODY or self._requests.has_strays or self._has_gaps:
                await self._renew_epoch()
            self._enter(_State.OPEN)

    async def send_offsets(self, positions: Mapping[TopicPartition, Position], group: GroupMetadata) -> None:
        async with self._turn:
            self._check()
            if self._state is not _State.OPEN:
                raise InvalidUse("offsets are sent inside a transaction, and none is open. Begin one first.")
            try:
                if positions and self._failure is None:
                    self._has_begun = True
                    await self._requests.commit_offsets(positions, group)
            except ClientError as error:
                self.fail(error)
            except BaseException:
                self.fail(ClientError("the sending of its offsets was interrupted."))
                raise
            if self._failure is not None:
                raise self._doomed(self._failure)

    async def commit(self) -> None:
        async with self._turn:
            self._check()
            if self._state in (_State.IDLE, _State.ABORTING):
                raise InvalidUse("there is no open transaction to commit. Begin one first.")
            if self._state is not _State.COMMITTING:
                self._enter(_State.DRAINING)
                await self._backlog.drain()
            if (failure := self._failure or await self._try_to_commit()) is not None:
                with contextlib.suppress(TimedOut):  # It will never commit. The next one finishes the abort.
                    await self._abort()
                raise TransactionAborted(f"the transaction was aborted, and can be run again: {failure}") from failure

    async def abort(self) -> None:
        async with self._turn:
            if self._fatal is None and self._state is _State.COMMITTING:
                raise InvalidUse(f"it is too late to abort: {self._state.value}")
            if self.is_abortable:
                await self._abort()

    async def _try_to_commit(self) -> ClientError | None:
        """Returns the reason, if it surely has not committed and the producer can go on."""
        requests = self._requests
        self._enter(_State.COMMITTING)
        try:
            if self._has_begun:
                await requests.end(commits=True)
        except ClientError as error:
            if not requests.may_have_committed:
                if isinstance(error, BrokerError) and error.code in FENCED:
                    raise self._end_for_good(error) from error
                return error
            advice = "Call commit_transaction() again to learn which."
            if not isinstance(error, TimedOut):
                advice = "This producer cannot go on. Make a new one."
                self._end_for_good(error)
            raise OutcomeUnknown(f"the transaction may or may not have committed: {error} {advice}") from error
        except BaseException:
            if not requests.may_have_committed:
                self._enter(_State.DRAINING)
            raise
        self._finish()
        return None

    async def _abort(self) -> None:
        self._enter(_State.ABORTING)
        self._added = set()
        self._backlog.abandon("its transaction was aborted.")
        self._backlog.failures.take()  # The abort speaks for them all.
        if self._addition is not None:
            self._addition.cancel()
            await asyncio.wait([self._addition])
        await self._backlog.until_empty()  # A write behind its marker would hang the partition, on an old broker.
        try:
            if self._has_begun:
                await self._requests.end(commits=False)
        except BrokerError as error:
            if error.code != ErrorCode.INVALID_TXN_STATE or self._requests.is_new_flow:
                raise self._end_for_good(error) from error
            self._requests.has_strays = True  # Nothing had reached the coordinator, so far.
        self._finish()

    def _finish(self) -> None:
        if self._requests.is_new_flow and self._has_begun:
            self._count_afresh()
        self._added, self._has_begun, self._failure = set(), False, None
        self._requests.may_have_committed = False
        self._enter(_State.IDLE)

    async def _renew_epoch(self) -> None:
        try:
            await self._requests.renew_epoch()
        except BrokerError as error:
            raise self._end_for_good(error) from error
        self._count_afresh()

    def _count_afresh(self) -> None:
        self._backlog.queues, self._has_gaps = {}, False

    async def _add_partitions(self, added: set[TopicPartition]) -> None:
        """`added` belongs to one transaction, which may end meanwhile."""
        wanted = [queue.partition for queue in self._backlog.busy() if queue.partition not in added]
        if not wanted or added is not self._added:
            return
        self._addition = asyncio.current_task()
        try:
            await self._requests.add_partitions(wanted)
        except ClientError as error:
            if error.is_retriable:
                raise
            if added is self._added:
                self.fail(error)
        else:
            added.update(wanted)
        finally:
            self._addition = None

    def _check(self) -> None:
        self._cluster.check_open()
        if self._fatal is not None:
            raise self._fatal()

    def _enter(self, state: _State) -> None:
        self._state = state
        refusal = self._fatal
        if refusal is None and state is not _State.OPEN:
            refusal = functools.partial(InvalidUse, state.value)
        elif refusal is None and self._failure is not None:
            refusal = functools.partial(self._doomed, self._failure)
        self._backlog.refuse(refusal)

    def _doomed(self, failure: ClientError) -> ClientError:
        error = TransactionAborted(f"the transaction cannot commit, so abort it and run it again: {failure}")
        error.__cause__ = failure
        return error

    def _end_for_good(self, error: ClientError) -> ClientError:
        kind, text = ClientError, f"{error} This producer cannot go on. Make a new one."
        if isinstance(error, BrokerError) and error.code in FENCED:
            kind = ProducerFenced
            text = (
                f"{error} Another producer has taken the id, or a transaction outlasted transaction_timeout_ms. "
                "Close this producer, and make a new one only if no other should have the id."
            )
        self._fatal = functools.partial(kind, text)
        self._enter(_State.IDLE)
        return self._fatal()
