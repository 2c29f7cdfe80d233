"""One partition's batches, from `send` to their outcome, and the sequence numbers that keep them in order. No I/O.

The invariant: a batch that may be in the log keeps its numbers for good, so that a retry is seen as one. When a batch
is given up, those that are surely not in the log are numbered afresh under a higher producer epoch (KIP-360), which
also shuts out any late copy of the abandoned one.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable

from ottla.client.errors import BrokerError, ClientError, NotDelivered, OutcomeUnknown
from ottla.client.producer.batch import SEQUENCE_MASK, Batch, Encoding
from ottla.client.producer.config import ProducerConfig
from ottla.client.producer.delivery import Outcome
from ottla.client.records import TopicPartition
from ottla.protocol.batch import NO_PRODUCER_ID, TRANSACTIONAL
from ottla.protocol.errors import ErrorCode

_REMEMBERED_BATCHES = 5  # A partition remembers this many of each producer.
_MAX_EPOCH = 2**15 - 1
# A partition that does not know a producer takes any sequence, so a second batch could overtake a refused first.
# Batches therefore go one at a time, unless one was acknowledged this recently.
_REMEMBERED_MS = 60_000

_OUT_OF_SEQUENCE = frozenset(
    {ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode.UNKNOWN_PRODUCER_ID, ErrorCode.INVALID_PRODUCER_EPOCH}
)
# Any other error may come after the append: even NOT_LEADER_OR_FOLLOWER, from a leader deposed while it waited.
_NOTHING_WRITTEN = _OUT_OF_SEQUENCE | {
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,  # After the append, these two mean that the log has been deleted.
    ErrorCode.UNKNOWN_TOPIC_ID,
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
    ErrorCode.CONCURRENT_TRANSACTIONS,
    ErrorCode.INVALID_PRODUCER_ID_MAPPING,
    ErrorCode.INVALID_TXN_STATE,
    ErrorCode.PRODUCER_FENCED,
    ErrorCode.TRANSACTION_ABORTABLE,
    ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
_TOO_LARGE = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE)


class BatchQueue:
    def __init__(
        self,
        partition: TopicPartition,
        config: ProducerConfig,
        release: Callable[[int], None],
        on_failure: Callable[[Outcome], None],
    ) -> None:
        self.partition = partition
        self._config = config
        self._release = release
        self._on_failure = on_failure
        self._is_idempotent = config.is_idempotent
        # A transaction's epoch is its coordinator's to raise, so there a gap fails the transaction instead.
        self._is_transactional = config.transactional_id is not None
        self._encoding = Encoding(config.compression, config.compression_level, TRANSACTIONAL * self._is_transactional)
        self.batches: deque[Batch] = deque()  # Bounded by buffer_memory. One that is done leaves only from the front.
        self.producer_id = NO_PRODUCER_ID
        self._epoch = 0
        self._topic_id: bytes | None = None
        self._next_sequence = 0
        self._has_gap = False  # A numbered batch was given up, so the partition may never take the next.
        self._acknowledged_ms = -math.inf
        self._in_flight = 0
        self._failures = 0
        # Set by a failure: nothing goes until all in flight is back, and until this time.
        self._retry_ms: float | None = None
        self.obstacle: ClientError | None = None  # Why the last attempt failed, or none could be made.

    @property
    def needs_producer_id(self) -> bool:
        return self._is_idempotent and (self.producer_id == NO_PRODUCER_ID or self._epoch > _MAX_EPOCH)

    def take_producer_id(self, producer_id: int, epoch: int = 0) -> None:
        self.producer_id, self._epoch = producer_id, epoch

    def follow_topic(self, topic_id: bytes) -> bool:
        """True if the topic was deleted and made again. Its new log knows no producer, and wants a count from zero."""
        is_new, self._topic_id = self._topic_id not in (None, topic_id), topic_id
        if is_new:
            self._acknowledged_ms = -math.inf
            self._has_gap |= self._is_idempotent and not self._is_transactional
        return is_new

    def next_to_send(self, now_ms: float) -> Batch | None:
        if self._retry_ms is not None:
            if self._in_flight or now_ms < self._retry_ms:
                return None
            self._retry_ms = None
        if self._has_gap and self._is_transactional:
            return None
        if self._has_gap and not self._in_flight and self.batches and not self.batches[0].may_be_stored:
            self._renumber()
        if not self._is_idempotent:
            window = self._config.max_in_flight_requests_per_connection
        else:
            is_known = not self._has_gap and now_ms - self._acknowledged_ms < _REMEMBERED_MS
            window = _REMEMBERED_BATCHES if is_known else 1
        for batch in itertools.islice(self.batches, window):
            if not (batch.is_in_flight or batch.is_done):
                return None if batch.draft.is_open and now_ms < batch.created_ms + self._config.linger_ms else batch
        return None

    def next_event_ms(self, now_ms: float) -> float:
        """When time alone will next change something."""
        oldest = next((batch for batch in self.batches if not batch.is_done), None)
        if oldest is None:
            return math.inf
        config = self._config
        times = (self._retry_ms or -math.inf, self.batches[-1].created_ms + config.linger_ms)
        return min([oldest.created_ms + config.delivery_timeout_ms, *(at_ms for at_ms in times if at_ms > now_ms)])

    def begin_attempt(self, batch: Batch) -> memoryview:
        """The batch has been closed."""
        if batch.sequence is None:
            batch.number(self._encoding, self.producer_id, self._epoch, self._next_sequence)
            self._next_sequence = (self._next_sequence + batch.count) & SEQUENCE_MASK
        batch.is_in_flight, batch.topic_id = True, self._topic_id or b""
        self._in_flight += 1
        return batch.data

    def acknowledge(self, batch: Batch, base_offset: int, log_append_time_ms: int, now_ms: float) -> None:
        self._end_attempt(batch)
        self._acknowledged_ms, self._failures, self.obstacle = now_ms, 0, None
        if not batch.is_done:
            batch.settle(base_offset, log_append_time_ms, None)
        self._drop_done()

    def fail_attempt(self, batch: Batch, error: ClientError, now_ms: float, *, backs_off: bool = True) -> None:
        self._end_attempt(batch)
        code = error.code if isinstance(error, BrokerError) else None
        if code not in _NOTHING_WRITTEN and batch.topic_id not in batch.may_be_in:
            batch.may_be_in += (batch.topic_id,)
        splits = code in _TOO_LARGE and batch.count > 1 and not batch.may_be_stored
        if self._retry_ms is None:
            self._retry_ms, self.obstacle = now_ms, error
            if backs_off and code not in _TOO_LARGE:
                self._failures += 1
                self._retry_ms += self._config.backoff_ms(self._failures)
        if batch.is_done:
            self._drop_done()
        elif splits:
            del self.batches[index := self.batches.index(batch)]
            for half in reversed(batch.split(self._encoding)):
                self.batches.insert(index, half)
        elif code not in _OUT_OF_SEQUENCE or not self._is_idempotent:
            batch.failures += 1
            if not (error.is_retriable or code == ErrorCode.CONCURRENT_TRANSACTIONS):
                self._give_up(batch, str(error), error)
            elif batch.failures > self._config.retries:
                self._give_up(batch, f"retries ({self._config.retries}) are used up: {error}", error)
        elif batch is self.batches[0]:  # Behind a batch that failed, this error is only to be expected.
            self._has_gap = True
            if batch.topic_id not in batch.may_be_in:  # Any copy went with an earlier topic of this name.
                batch.may_be_in = ()
            if batch.may_be_stored or self._is_transactional:
                self._give_up(batch, str(error), error)

    def expire(self, now_ms: float) -> None:
        timeout_ms = self._config.delivery_timeout_ms
        for batch in list(itertools.takewhile(lambda batch: now_ms >= batch.created_ms + timeout_ms, self.batches)):
            cause = self.obstacle or "the broker did not answer."
            self._give_up(batch, f"delivery_timeout_ms ({timeout_ms}) has passed: {cause}", self.obstacle)

    def abandon(self, cause: str, error: BaseException | None = None) -> None:
        for batch in list(self.batches):
            self._give_up(batch, cause, error)

    def _give_up(self, batch: Batch, cause: str, origin: BaseException | None) -> None:
        if batch.is_done:
            return
        cause = cause.removeprefix(f"{self.partition}: ")  # A broker's error names it too.
        error: ClientError = NotDelivered(f"a record was not written to {self.partition}: {cause}")
        if batch.may_be_stored or batch.is_in_flight:
            error = OutcomeUnknown(
                f"a record may or may not be in {self.partition}, so sending it again may repeat it: {cause}"
            )
        error.__cause__ = origin
        self._has_gap |= self._is_idempotent and batch.sequence is not None
        self._on_failure(batch.settle(-1, -1, error))
        self._drop_done()

    def _end_attempt(self, batch: Batch) -> None:
        batch.is_in_flight = False
        self._in_flight -= 1

    def _drop_done(self) -> None:
        while self.batches and self.batches[0].is_done and not self.batches[0].is_in_flight:
            self._release(self.batches.popleft().size_bytes)

    def _renumber(self) -> None:
        """The first batch is not in the log, so none that was numbered after it can be."""
        self._epoch += 1
        self._next_sequence, self._has_gap, self._acknowledged_ms = 0, False, -math.inf
        for batch in self.batches:
            batch.sequence = None
