"""Stores outcomes and their offsets in transactions, each with all that has finished since the one before.

No transaction is open while it waits for a handler, so a slow one holds up no reader. One that aborts is written
again from memory, without calling the handlers again.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ottla.apps.listeners.outcome import ListenerFailed, Outcome, Success, is_refusal
from ottla.apps.listeners.plan import Plan
from ottla.apps.listeners.routing import Routing
from ottla.client.consumer.asynchronous import AsyncConsumer
from ottla.client.errors import ClientError, OutcomeUnknown, ProducerFenced, TransactionAborted, has_code
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.records import Position, TopicPartition
from ottla.host import Clock
from ottla.protocol.errors import ErrorCode

_STAGED_BYTES = 32 << 20  # Beyond this, handlers wait for the transaction.
_PAUSE_MS = 100
_DENIALS = (ErrorCode.TOPIC_AUTHORIZATION_FAILED, ErrorCode.GROUP_AUTHORIZATION_FAILED)


class _Staged(NamedTuple):
    outcome: Outcome | None  # None only moves the offsets, past markers and aborted records.
    positions: Mapping[TopicPartition, Position]
    size_bytes: int
    stored: asyncio.Future[None]  # Cancelled once its partition has gone.


class ExactlyOnce:
    def __init__(
        self,
        plan: Plan,
        consumer: AsyncConsumer[bytes, bytes],
        options: Mapping[str, Any],
        routing: Routing,
        clock: Clock,
    ) -> None:
        self._plan, self._consumer, self._options, self._routing, self._clock = plan, consumer, options, routing, clock
        self._producer: AsyncProducer[bytes, bytes] = AsyncProducer(**options)
        self._staged: deque[_Staged] = deque()
        self._staged_bytes = 0
        self._has_staged = asyncio.Event()
        self._suspects = 0  # So many go singly, to find the one that a broker refuses.
        self._on_trial: Success | None = None  # That of the suspect's calls whose records are on their way.

    async def open(self) -> None:
        await self._routing.patiently("start its transactions", self._producer.init_transactions)

    async def run(self) -> None:
        while True:
            while not self._staged:
                await self._has_staged.wait()
                self._has_staged.clear()
            began_ms = self._clock.monotonic_ms()
            entries = [self._staged[0]] if self._suspects else list(self._staged)
            if await self._transact([entry for entry in entries if not entry.stored.done()]):
                self._suspects = max(self._suspects - 1, 0)
                for entry in entries:
                    self._staged_bytes -= self._staged.popleft().size_bytes
                    if not entry.stored.done():
                        entry.stored.set_result(None)
            if not self._suspects and self._staged_bytes < _STAGED_BYTES:
                await self._clock.sleep(max(began_ms + self._plan.commit_interval_ms - self._clock.monotonic_ms(), 0))

    async def keep(self, outcome: Outcome, on_queued: Callable[[], None]) -> None:
        size_bytes = sum(success.size_bytes for success in outcome.successes)
        stored = self._stage(outcome, {outcome.last.topic_partition: outcome.last.next_position}, size_bytes)
        if self._staged_bytes < _STAGED_BYTES:
            on_queued()
            await stored
        else:
            await stored
            on_queued()

    async def commit(self, positions: Mapping[TopicPartition, Position]) -> None:
        await self._stage(None, positions, 0)

    async def close(self, timeout_s: float) -> None:
        with contextlib.suppress(ClientError):  # Whatever has failed here has not committed.
            await self._producer.close(timeout_s)

    def _stage(
        self, outcome: Outcome | None, positions: Mapping[TopicPartition, Position], size_bytes: int
    ) -> asyncio.Future[None]:
        stored: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._staged.append(_Staged(outcome, positions, size_bytes, stored))
        self._staged_bytes += size_bytes
        self._has_staged.set()
        return stored

    async def _transact(self, entries: list[_Staged]) -> bool:
        """Whether the entries are stored."""
        positions = {place: position for entry in entries for place, position in entry.positions.items()}
        try:
            if entries:
                await self._write(entries, positions)
        except (ProducerFenced, OutcomeUnknown) as error:
            return await self._recover(error, positions)
        except ClientError as error:
            await self._learn_from(error, entries)
            return False
        return True

    async def _write(self, entries: list[_Staged], positions: Mapping[TopicPartition, Position]) -> None:
        """The member is read while the entries are known to be its own. The coordinator refuses one that is stale."""
        producer, member = self._producer, self._consumer.group_metadata()
        self._on_trial = None
        async with producer.transaction():
            for outcome, *_ in entries:
                if outcome is None:
                    continue
                for success in outcome.successes:
                    await self._send(success)
                for letter in outcome.letters:
                    await letter.send(producer)
            if any(entry.stored.done() for entry in entries):
                raise TransactionAborted("one of its partitions has gone to another worker.")
            await producer.send_offsets(positions, member)

    async def _send(self, success: Success) -> None:
        """A suspect's calls go one after the other, so that a refusal is known to be of one of them."""
        self._on_trial = success if self._suspects and success.outputs else None
        for message in success.outputs + success.notes:
            await message.send(self._producer)
        if self._suspects:
            try:
                await self._producer.flush()
            except ClientError as error:
                raise TransactionAborted(str(error)) from error
        self._on_trial = None

    async def _learn_from(self, error: ClientError, entries: list[_Staged]) -> None:
        """After a transaction that surely has not committed."""
        name = self._plan.name
        if is_refusal(error):
            if not self._suspects:
                self._suspects = len(entries)
            elif (outcome := entries[0].outcome) and self._on_trial:
                outcome.letters += await self._routing.withdraw(self._on_trial, error)
            else:
                raise ListenerFailed(f"listener {name} cannot store a dead letter: {error}") from error
            return
        if not isinstance(error, TransactionAborted) or has_code(error, _DENIALS):
            raise ListenerFailed(f"listener {name} cannot commit its transactions: {error}") from error
        self._routing.warn(f"writes a transaction again: {error}")
        await self._clock.sleep(_PAUSE_MS)

    async def _recover(self, error: ClientError, positions: Mapping[TopicPartition, Position]) -> bool:
        """A new producer with the same id ends the transaction, and then the offsets tell which way it went."""
        if not self._plan.is_shared:  # It would shut out its own successor.
            raise ListenerFailed(
                f"listener {self._plan.name} has lost its transactions, as when a second process is given the same "
                f"partitions. Run only one. {error}"
            ) from error
        self._routing.warn(f"starts a new producer: {error}")
        await self.close(0)
        self._producer = AsyncProducer(**self._options)
        await self.open()
        found = await self._routing.patiently("read its offsets", lambda: self._consumer.committed(positions))
        return all(place in found and found[place].offset >= at.offset for place, at in positions.items())
