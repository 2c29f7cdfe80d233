"""All of a producer's records that have yet to get an outcome, by partition, and the waiting for them. No I/O."""

import asyncio
from collections.abc import Callable

from ottla.client.errors import ClientError
from ottla.client.producer.accumulator import Accumulator
from ottla.client.producer.batch import Batch
from ottla.client.producer.batches import BatchQueue
from ottla.client.producer.config import ProducerConfig
from ottla.client.producer.delivery import Outcome
from ottla.client.producer.failures import Failures
from ottla.client.records import TopicPartition
from ottla.host import Clock


class Backlog:
    def __init__(self, accumulator: Accumulator, config: ProducerConfig, clock: Clock) -> None:
        self.accumulator = accumulator
        self._config = config
        self.queues: dict[TopicPartition, BatchQueue] = {}
        self._busy: dict[BatchQueue, None] = {}
        self.failures = Failures(clock)
        self.on_failure: Callable[[ClientError], None] = lambda error: None
        self.has_room = asyncio.Event()  # Enough to be worth waking a thread for.
        self._room_bytes = min(config.buffer_memory // 8, 1 << 20)
        self._moved = asyncio.Event()
        self._is_shut = False

    def busy(self) -> list[BatchQueue]:
        """The queues that have batches, with those that were begun since the last call."""
        for draft in self.accumulator.take_begun():
            place = draft.receipt.partition
            if (queue := self.queues.get(place)) is None:
                queue = self.queues[place] = BatchQueue(place, self._config, self._release, self._fail)
            queue.batches.append(Batch(draft))
            self._busy[queue] = None
        busy = [queue for queue in self._busy if queue.batches]
        if len(busy) < len(self._busy):
            self._busy = dict.fromkeys(busy)
        return busy

    @property
    def record_count(self) -> int:
        receipts = {batch.draft.receipt for queue in self.busy() for batch in queue.batches}
        return sum(receipt.count - receipt.settled for receipt in receipts)

    @property
    def obstacle(self) -> ClientError | None:
        return next((queue.obstacle for queue in self.busy() if queue.obstacle), None)

    def refuse(self, refusal: Callable[[], ClientError] | None, *, for_good: bool = False) -> None:
        """Has `send` raise this error. Any record that got in before is among the `busy` ones."""
        if not self._is_shut:
            self.accumulator.refusal, self._is_shut = refusal, for_good

    def hurry(self) -> None:
        self.accumulator.stop_lingering()
        self.accumulator.wake()

    async def drain(self) -> None:
        """Waits until every record sent so far has its outcome, and its callback has run."""
        receipts = [batch.draft.receipt for queue in self.busy() for batch in queue.batches]
        self.hurry()
        for receipt in receipts:
            while receipt.settled < receipt.count:
                await self._until_moved()

    async def until_empty(self) -> None:
        """That is, until even the batches that were given up in flight are back."""
        while self.busy():
            await self._until_moved()

    def abandon(self, cause: str, error: BaseException | None = None) -> None:
        for queue in self.busy():
            queue.abandon(cause, error)

    async def _until_moved(self) -> None:
        self._moved.clear()
        await self._moved.wait()

    def _release(self, size_bytes: int) -> None:
        self.accumulator.release(size_bytes)
        self._moved.set()
        if self.accumulator.free_bytes >= self._room_bytes:
            self.has_room.set()

    def _fail(self, outcome: Outcome) -> None:
        assert outcome.error is not None
        self._moved.set()
        self.failures.add(outcome)
        self.on_failure(outcome.error)
