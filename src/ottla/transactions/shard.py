# cython: boundscheck=True, wraparound=True
"""The shell around the rules for one partition of __transaction_state: it appends, keeps time and finishes.

The state is that at the end of the log. Nothing worked out from it, reply or marker, leaves before the high watermark
gets there. Only the record that completes a transaction may lag, since a load comes to the same state without it.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace

from ottla.host import Timer
from ottla.host.clock import Pacer
from ottla.protocol.errors import Refusal
from ottla.protocol.transactions_topic import decode_key, decode_value, encode_key, encode_value
from ottla.replication.context import Context
from ottla.replication.journal import Journal, latest_values
from ottla.replication.partition import Batches, Partition
from ottla.transactions import rules
from ottla.transactions.courier import Courier
from ottla.transactions.producer_ids import OutOfProducerIds
from ottla.transactions.state import ONGOING, PREPARED, TopicPartition, Transaction, from_value, to_value
from ottla.transactions.timeouts import Timeouts

logger = logging.getLogger(__name__)

COMMIT_TIMEOUT_MS = 5000
# A request waits this long for the markers of the transaction before it. Kafka has the client back off and retry.
PATIENCE_MS = 1000
_RETRY_MS = 200
# How long the record that completes a transaction may be put off. A busy producer's next record replaces it by then.
COMPLETION_LAG_MS = 100
_NOBODYS_KEY = encode_key("")  # No producer may use the empty id.

T = TypeVar("T")
Rule = Callable[[Transaction | None], Transaction]


class Shard:
    """Lasts for one leader epoch of its partition, which is the coordinator epoch."""

    def __init__(self, context: Context, partition: Partition, courier: Courier) -> None:
        self._clock, self._tasks, self._courier = context.clock, context.tasks, courier
        self.partition = partition
        self.journal = Journal(partition, COMMIT_TIMEOUT_MS)
        self.transactions: dict[str, Transaction] = {}
        self._timeouts = Timeouts(self._clock.calendar, self._tasks, self._time_out)
        self._finishing: dict[str, asyncio.Task[None]] = {}
        self._unrecorded: dict[str, Transaction] = {}  # Complete, though the log still has them as prepared.
        self._recording: Timer | None = None
        self._loading = self._tasks.spawn(self._load()) if self.journal.status else None

    def close(self) -> None:
        self._timeouts.close()
        if self._tasks.failure is None:  # After a failure nothing more is written.
            self._record_completions()
        if self._recording is not None:
            self._recording.cancel()
        for work in (self._loading, *self._finishing.values()):
            if work is not None:
                work.cancel()

    async def apply(self, transactional_id: str, rule: Rule) -> Transaction:
        """Returns what the rule made of the id once that is committed. So does a refusal wait."""
        self.journal.check_ready()
        try:
            try:
                transaction = self._apply_now(transactional_id, rule)
            except rules.StillFinishing:
                with contextlib.suppress(TimeoutError):
                    async with self._clock.timeout(PATIENCE_MS):
                        await asyncio.wait([self._finishing[transactional_id]])
                self.journal.check_ready()
                transaction = self._apply_now(transactional_id, rule)
        except Refusal:
            await self.journal.commit()
            raise
        if not self.journal.is_committed:
            await self.journal.commit()
        return transaction

    def apply_at_once(self, transactional_id: str, rule: Rule) -> Transaction | None:
        """`apply`, where the rule neither waits nor refuses. Otherwise None: `apply` then takes it for a retry."""
        if not self.partition.commits_at_once:
            return None
        try:
            self.journal.check_ready()
            transaction = self._apply_now(transactional_id, rule)
        except (Refusal, OutOfProducerIds):
            return None
        return transaction if self.partition.commits_at_once else None

    def _apply_now(self, transactional_id: str, rule: Rule) -> Transaction:
        stored = self.transactions.get(transactional_id)
        try:
            transaction = rule(stored)
        except Refusal as refusal:
            if not isinstance(refusal, rules.StillFinishing):
                self._prove_leadership()
            raise
        if transaction is stored:
            self._prove_leadership()
        else:
            self._store(transactional_id, transaction)
        return transaction

    def _prove_leadership(self) -> None:
        """A deposed coordinator can read, but not commit. So a verdict that changes nothing is still a write."""
        if len(self.partition.state.replicas) > 1:
            self.journal.append_one(_NOBODYS_KEY, None, self._clock.now_ms())

    async def read(self, view: Callable[[dict[str, Transaction]], T]) -> T:
        """For tools, which can bear a stale answer."""
        self.journal.check_ready()
        seen = view(self.transactions)
        await self.journal.commit()
        return seen

    async def expire_ids(self, expiration_ms: int) -> None:
        """What the log refuses is left to the next round."""
        pacer = Pacer(self._clock)
        with contextlib.suppress(Refusal):
            for transactional_id in list(self.transactions):
                now_ms = self._clock.now_ms()
                if rules.has_expired(self.transactions[transactional_id], now_ms, expiration_ms):
                    self.journal.append_one(encode_key(transactional_id), None, now_ms)
                    del self.transactions[transactional_id]
                    self._unrecorded.pop(transactional_id, None)
                await pacer.breathe()

    def _store(self, transactional_id: str, transaction: Transaction) -> None:
        key, value = encode_key(transactional_id), encode_value(to_value(transaction))
        # Only growth is refused. The record that ends a transaction is a little longer, and must always be written.
        if transaction.status is ONGOING:
            self.journal.check_size(len(key) + len(value))
        self.journal.append_one(key, value, transaction.updated_ms)
        self._unrecorded.pop(transactional_id, None)
        self._replay(transactional_id, transaction, transaction.updated_ms)

    def _replay(self, transactional_id: str, transaction: Transaction, now_ms: int) -> None:
        """A state brings its own duties, whether it has just been written or was found in the log."""
        self.transactions[transactional_id] = transaction
        deadlines_ms = self._timeouts.deadlines_ms
        if transaction.status is ONGOING:
            if transactional_id not in deadlines_ms:
                age_ms = now_ms - transaction.started_ms if now_ms > transaction.started_ms else 0
                self._timeouts.start(transactional_id, transaction.timeout_ms - age_ms)
        elif transaction.status in PREPARED:
            deadlines_ms.pop(transactional_id, None)
            self._finish(transactional_id, transaction, now_ms)
        else:
            self._finishing.pop(transactional_id, None)

    def _time_out(self, transactional_id: str) -> None:
        stored = self.transactions[transactional_id]
        try:
            self._store(transactional_id, rules.time_out(stored, self._clock.now_ms()))
        except Refusal:
            self._timeouts.start(transactional_id, _RETRY_MS)
        else:
            logger.info("aborting the transaction of %r, open for over %d ms", transactional_id, stored.timeout_ms)

    def _finish(self, transactional_id: str, prepared: Transaction, now_ms: int) -> None:
        """The second phase. What needs no wait is done now, and a task sees to the rest."""
        left = prepared.partitions
        if self.partition.commits_at_once and self.journal.is_current:
            left = self._courier.deliver_at_once(prepared, self.journal.leader_epoch)
            if not left:
                complete = rules.complete(prepared, now_ms)
                self.transactions[transactional_id] = self._unrecorded[transactional_id] = complete
                if self._recording is None:
                    self._record_later()
                return
        self._finishing[transactional_id] = self._tasks.spawn(self._keep_finishing(transactional_id, prepared, left))

    def _record_later(self) -> None:
        self._recording = self._clock.call_later(COMPLETION_LAG_MS, self._tasks.guarded(self._record_completions))

    def _record_completions(self) -> None:
        if self._recording is not None:
            self._recording.cancel()
            self._recording = None
        try:
            for transactional_id, complete in list(self._unrecorded.items()):
                self._store(transactional_id, complete)
        except Refusal:
            self._record_later()

    async def _keep_finishing(
        self, transactional_id: str, prepared: Transaction, left: tuple[TopicPartition, ...]
    ) -> None:
        """The decision is in the log, so it is carried out however long that takes."""
        if not (self.journal.is_committed and self.journal.is_current):
            await self._persist(self.journal.commit)
        await self._courier.deliver(replace(prepared, partitions=left), self.journal.leader_epoch)

        async def complete() -> None:
            self._store(transactional_id, rules.complete(prepared, self._clock.now_ms()))

        await self._persist(complete)

    async def _persist(self, step: Callable[[], Awaitable[None]]) -> None:
        """Until it succeeds or the shard is closed."""
        while True:
            with contextlib.suppress(Refusal):
                return await step()
            await self._clock.sleep(_RETRY_MS)

    async def _load(self) -> None:
        for transactional_id, transaction in (await self.journal.load(self._clock, self._decode) or {}).items():
            self._replay(transactional_id, transaction, self._clock.now_ms())

    async def _decode(self, log: AsyncIterator[Batches]) -> dict[str, Transaction]:
        loaded, pacer = {}, Pacer(self._clock)
        for key, value in (await latest_values(log)).items():
            if (transactional_id := decode_key(key)) is not None:
                loaded[transactional_id] = from_value(decode_value(value))
            await pacer.breathe()
        return loaded
