"""One partition's batches, from `send` to their outcome, and the sequence numbers that keep them in order. No I/O.

The invariant: a batch that may be in the log keeps its numbers for good, so that a retry is seen as one. When a batch
is given up, those that are surely not in the log are numbered afresh under a higher producer epoch (KIP-360), which
also shuts out any late copy of the abandoned one.
"""

import asyncio
import itertools
import math
from collections import deque
from collections.abc import Callable

from ottla.client.errors import BrokerError, ClientError, NotDelivered, OutcomeUnknown
from ottla.client.producer.config import ProducerConfig
from ottla.client.records import RecordMetadata, TopicPartition
from ottla.protocol.batch import NO_PRODUCER_ID, Record, build_batch
from ottla.protocol.errors import ErrorCode

MAX_IN_FLIGHT = 5  # A partition remembers this many batches of each producer.
_MAX_EPOCH = 2**15 - 1
_SEQUENCE_MASK = 2**31 - 1
# A partition that does not know a producer takes any sequence, so a second batch could overtake a refused first.
# Batches therefore go one at a time, unless one was acknowledged this recently.
_REMEMBERED_MS = 60_000

_OUT_OF_SEQUENCE = frozenset(
    {ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode.UNKNOWN_PRODUCER_ID, ErrorCode.INVALID_PRODUCER_EPOCH}
)
# Any other error may come after the append: even NOT_LEADER_OR_FOLLOWER, from a leader deposed while it waited.
_NOTHING_WRITTEN = _OUT_OF_SEQUENCE | {
    ErrorCode.CORRUPT_MESSAGE,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.INVALID_TOPIC_EXCEPTION,
    ErrorCode.RECORD_LIST_TOO_LARGE,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    ErrorCode.INVALID_TIMESTAMP,
    ErrorCode.UNSUPPORTED_COMPRESSION_TYPE,
    ErrorCode.INVALID_RECORD,
}


class Batch:
    def __init__(self, created_ms: float) -> None:
        self.created_ms = created_ms
        self.records: list[Record] = []
        self.outcomes: list[asyncio.Future[RecordMetadata]] = []
        self.size_bytes = 0
        self.data: bytes | None = None  # Once it is numbered.
        self.is_open = True
        self.is_in_flight = False
        self.may_be_stored = False  # By an attempt that has ended.
        self.is_done = False


class BatchQueue:
    def __init__(self, partition: TopicPartition, config: ProducerConfig, on_done: Callable[[Batch], None]) -> None:
        self.partition = partition
        self._config = config
        self._on_done = on_done
        self.batches: deque[Batch] = deque()  # Bounded by buffer_memory. One that is done leaves only from the front.
        self.producer_id = NO_PRODUCER_ID
        self._epoch = 0
        self._next_sequence = 0
        self._has_gap = False  # A numbered batch was given up, so the partition may never take the next.
        self._acknowledged_ms = -math.inf
        self._in_flight = 0
        self._failures = 0
        self._retry_ms: float | None = (
            None  # Set by a failure: nothing goes until all in flight is back, and this time.
        )
        self.obstacle: ClientError | None = None  # Why the last attempt failed, or none could be made.

    @property
    def needs_producer_id(self) -> bool:
        return self.producer_id == NO_PRODUCER_ID or self._epoch > _MAX_EPOCH

    def take_producer_id(self, producer_id: int) -> None:
        self.producer_id, self._epoch = producer_id, 0

    def add(self, record: Record, size_bytes: int, outcome: asyncio.Future[RecordMetadata], now_ms: float) -> bool:
        """True if that began a batch."""
        last = self.batches[-1] if self.batches else None
        if last is None or not last.is_open or last.size_bytes + size_bytes > self._config.batch_size:
            if last is not None:
                last.is_open = False
            self.batches.append(last := Batch(now_ms))
        last.records.append(record)
        last.outcomes.append(outcome)
        last.size_bytes += size_bytes
        return len(last.records) == 1

    def stop_lingering(self) -> None:
        if self.batches:
            self.batches[-1].is_open = False

    def next_to_send(self, now_ms: float) -> Batch | None:
        if self._retry_ms is not None:
            if self._in_flight or now_ms < self._retry_ms:
                return None
            self._retry_ms = None
        if self._has_gap and not self._in_flight and self.batches and not self.batches[0].may_be_stored:
            self._renumber()
        is_known = not self._has_gap and now_ms - self._acknowledged_ms < _REMEMBERED_MS
        for batch in itertools.islice(self.batches, MAX_IN_FLIGHT if is_known else 1):
            if not (batch.is_in_flight or batch.is_done):
                return None if batch.is_open and now_ms < batch.created_ms + self._config.linger_ms else batch
        return None

    def next_event_ms(self, now_ms: float) -> float:
        """When time alone will next change something."""
        oldest = next((batch for batch in self.batches if not batch.is_done), None)
        if oldest is None:
            return math.inf
        config = self._config
        times = (self._retry_ms or -math.inf, self.batches[-1].created_ms + config.linger_ms)
        return min([oldest.created_ms + config.delivery_timeout_ms, *(at_ms for at_ms in times if at_ms > now_ms)])

    def begin_attempt(self, batch: Batch) -> bytes:
        if batch.data is None:
            batch.data = bytes(
                build_batch(
                    batch.records,
                    self._config.compression,
                    producer_id=self.producer_id,
                    producer_epoch=self._epoch,
                    base_sequence=self._next_sequence,
                )
            )
            self._next_sequence = (self._next_sequence + len(batch.records)) & _SEQUENCE_MASK
        batch.is_open, batch.is_in_flight = False, True
        self._in_flight += 1
        return batch.data

    def acknowledge(self, batch: Batch, base_offset: int, log_append_time_ms: int, now_ms: float) -> None:
        self._end_attempt(batch)
        self._acknowledged_ms, self._failures, self.obstacle = now_ms, 0, None
        for offset, (record, outcome) in enumerate(zip(batch.records, batch.outcomes, strict=True), base_offset):
            if not outcome.done():
                timestamp = record.timestamp if log_append_time_ms < 0 else log_append_time_ms
                outcome.set_result(RecordMetadata(*self.partition, offset, timestamp))
        self._finish(batch)

    def fail_attempt(self, batch: Batch, error: ClientError, now_ms: float) -> None:
        self._end_attempt(batch)
        code = error.code if isinstance(error, BrokerError) else None
        batch.may_be_stored |= code not in _NOTHING_WRITTEN
        if self._retry_ms is None:
            self._failures += 1
            self._retry_ms, self.obstacle = now_ms + self._config.backoff_ms(self._failures), error
        if batch.is_done:
            self._finish(batch)
        elif code not in _OUT_OF_SEQUENCE:
            if not error.is_retriable:
                self._give_up(batch, str(error))
        elif batch is self.batches[0]:  # Behind a batch that failed, this error is only to be expected.
            self._has_gap = True
            if batch.may_be_stored:
                self._give_up(batch, str(error))

    def expire(self, now_ms: float) -> None:
        timeout_ms = self._config.delivery_timeout_ms
        for batch in list(itertools.takewhile(lambda batch: now_ms >= batch.created_ms + timeout_ms, self.batches)):
            cause = self.obstacle or "the broker did not answer."
            self._give_up(batch, f"delivery_timeout_ms ({timeout_ms}) has passed: {cause}")

    def abandon(self, cause: str) -> None:
        for batch in list(self.batches):
            self._give_up(batch, cause)

    def _give_up(self, batch: Batch, cause: str) -> None:
        if batch.is_done:
            return
        error: ClientError = NotDelivered(f"a record was not written to {self.partition}: {cause}")
        if batch.may_be_stored or batch.is_in_flight:
            error = OutcomeUnknown(
                f"a record may or may not be in {self.partition}, so sending it again may repeat it: {cause}"
            )
        self._has_gap |= batch.data is not None
        for outcome in batch.outcomes:
            if not outcome.done():
                outcome.set_exception(error)
        self._finish(batch)

    def _end_attempt(self, batch: Batch) -> None:
        batch.is_in_flight = False
        self._in_flight -= 1

    def _finish(self, batch: Batch) -> None:
        batch.is_done, batch.is_open = True, False
        while self.batches and self.batches[0].is_done and not self.batches[0].is_in_flight:
            self._on_done(self.batches.popleft())

    def _renumber(self) -> None:
        """The first batch is not in the log, so none that was numbered after it can be."""
        self._epoch += 1
        self._next_sequence, self._has_gap, self._acknowledged_ms = 0, False, -math.inf
        for batch in self.batches:
            batch.data = None
