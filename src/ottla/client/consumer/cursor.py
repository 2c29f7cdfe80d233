"""A consumer's place in one partition, and what each answer from its leader does to that. No I/O.

The event loop adds parcels at one end of a queue, and the caller's thread takes them from the other.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from ottla.client.consumer.config import ConsumerConfig
from ottla.client.consumer.parcel import NOWHERE, Decoders, Parcel
from ottla.client.errors import BrokerError, ClientError, CorruptRecords, LogTruncated, OffsetOutOfRange
from ottla.client.records import Position, TopicPartition
from ottla.errors import OttlaError
from ottla.protocol.batch import (
    CONTROL,
    HEADER_BYTES,
    TRANSACTIONAL,
    BatchHeader,
    has_valid_crc,
    read_header,
    split_batches,
)
from ottla.protocol.codec import READ_ERRORS
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import read_marker
from ottla.protocol.messages.fetch import AbortedTransaction
from ottla.protocol.messages.offset_for_leader_epoch import EpochEnd

NO_STOP = 2**63

# A parcel's records are built at once, so it is kept small enough for the processor's cache.
_PARCEL_RECORDS = 2000
_BATCH_OVERHEAD_BYTES = 500  # What its objects take, which for a tiny batch is most of its cost.


class NearReplica(NamedTuple):
    """The follower that a leader has named as nearer (KIP-392)."""

    broker_id: int
    leader_epoch: int
    until_ms: float


class Cursor:
    def __init__(self, partition: TopicPartition, config: ConsumerConfig) -> None:
        """It reads nothing until `begin_at`."""
        self.partition = partition
        self._config = config
        self._parcels = deque([Parcel(NOWHERE)])  # Never empty: the first holds the position.
        self.has_begun = False
        self.fetch_position = NOWHERE  # After the last parcel. NOWHERE until auto_offset_reset has been applied.
        self.origin: Position | None = None  # Where the first record was taken from. It outlasts a seek.
        self.furthest_offset = -1  # Of the positions before any seek.
        self.is_paused = False
        self.stop_offset = NO_STOP  # Nothing from here on is handed out.
        self.topic_id: bytes | None = None
        self.checked_epoch = -1  # The leader epoch under which the log was seen to hold all that has been read.
        self.near_replica: NearReplica | None = None
        self.error: ClientError | None = None  # It follows the parcels, and stands until a seek replaces the cursor.
        self.obstacle: ClientError | None = None  # A failure that may pass.
        self.retry_ms = 0.0
        self.failures = 0

    def moved_to(self, position: Position) -> "Cursor":
        """A new cursor, so that answers which are on their way to this one do no harm."""
        cursor = Cursor(self.partition, self._config)
        cursor.origin, cursor.is_paused = self.origin, self.is_paused
        cursor.furthest_offset = max(self.furthest_offset, self.position.offset)
        cursor.begin_at(position)
        return cursor

    @property
    def head(self) -> Parcel:
        return self._parcels[0]

    @property
    def position(self) -> Position:
        """After what the caller has been handed."""
        head = self.head
        return head.position_after(head.taken)

    @property
    def finished_position(self) -> Position:
        """Before what the caller may still be working on."""
        head = self.head
        return head.position_after(head.finished)

    def finish_before(self, offset: int) -> None:
        """What the caller has committed is finished, or an automatic commit would step back."""
        head = self.head
        head.finished = max(head.finished, min(head.taken, head.count_before(offset)))

    @property
    def has_stopped(self) -> bool:
        return self.head.next_offset >= self.stop_offset

    @property
    def has_news(self) -> bool:
        """Whether `next_parcel` has anything to return, raise or step over."""
        if self.is_paused or self.has_stopped:
            return False
        head = self.head
        has_more = bool(head.batches) if head.records is None else head.taken < len(head.records)
        return has_more or len(self._parcels) > 1 or head.taken in head.faults or self.error is not None

    def next_parcel(self, decoders: Decoders, wanted: int = 1) -> Parcel | None:
        """For the caller's thread: a parcel whose next record may be handed out, and more up to `wanted`."""
        error = self.error  # Read first, as the loop sets it after adding the records that precede it.
        while True:
            head = self.head
            records = head.open(self.partition, decoders) if head.records is None else head.records
            if self.has_stopped:
                return None
            if records and self.origin is None:
                self.origin = head.start
            if fault := head.faults.get(head.taken):
                raise fault.with_traceback(None)
            if head.taken < len(records):
                return self._top_up(head, decoders, wanted)
            if len(self._parcels) == 1:
                break
            self._parcels.popleft()
        if error:
            raise error.with_traceback(None)
        return None

    def _top_up(self, head: Parcel, decoders: Decoders, wanted: int) -> Parcel:
        """A trickle arrives as many small parcels. A caller that got one a poll would fall ever further behind."""
        parcels = self._parcels
        while len(head.records or ()) - head.taken < wanted and len(parcels) > 1 and not head.faults:
            if (following := parcels[1]).start != head.end:  # The place was lost in between.
                break
            if following.records is None:
                following.open(self.partition, decoders)
            parcels[1] = head = head.joined_with(following)
            del parcels[0]  # No call comes between these lines, so neither does a signal or another thread.
        return head

    @property
    def waiting_bytes(self) -> int:
        """Of the parcels behind the first."""
        return self._parcels[-1].total_bytes - self.head.total_bytes

    def begin_at(self, position: Position | None) -> None:
        self.has_begun = True
        if position is None:
            self.lose_place()
        else:
            self.take_place(Position(position.offset, position.leader_epoch))

    def take_place(self, position: Position) -> None:
        parcel = Parcel(position, self._parcels[-1].total_bytes)
        if self.head.start is NOWHERE:
            self._parcels[0] = parcel
        else:
            self._parcels.append(parcel)
        self.fetch_position = position

    def lose_place(self) -> None:
        if self._config.auto_offset_reset != "none":
            self.fetch_position, self.checked_epoch = NOWHERE, -1
        else:
            offset = None if self.fetch_position is NOWHERE else self.fetch_position.offset
            self.error = OffsetOutOfRange(self.partition, offset)

    def take_error(self, code: int) -> None:
        error, was_follower = BrokerError(code, self.partition), self.near_replica is not None
        self.near_replica = None
        if code == ErrorCode.OFFSET_OUT_OF_RANGE:
            if not was_follower:  # Only the leader can tell.
                self.lose_place()
        elif error.is_retriable:
            self.obstacle = error
        else:
            self.error = error

    def take_epoch_end(self, position: Position, end: EpochEnd, leader_epoch: int) -> None:
        """The epoch of the last record read must reach, in the new leader's log, as far as was read (KIP-320)."""
        if end.end_offset < 0:
            self.lose_place()
        elif end.end_offset < position.offset:
            self.error = LogTruncated(self.partition, position.offset, Position(end.end_offset, end.leader_epoch))
        else:
            self.checked_epoch = leader_epoch

    def take_batches(self, data: bytes, aborted: Iterable[AbortedTransaction]) -> None:
        """`aborted` is empty unless the consumer reads only what is committed."""
        sieve, limit = _Sieve(aborted), max(_PARCEL_RECORDS, self._config.max_poll_records)
        parcel, count, error = self._new_parcel(), 0, None
        last: BatchHeader | None = None
        for header, batch in split_batches(data):
            if header.last_offset < parcel.start.offset:
                continue
            try:
                is_wanted = sieve.passes(header, batch) if has_valid_crc(batch, header) else None
            except (OttlaError, *READ_ERRORS):
                is_wanted = None
            if is_wanted is None:
                error = CorruptRecords(self.partition, header.base_offset, header.last_offset + 1)
                break
            if is_wanted:
                if last and count >= limit:
                    self._add(parcel, last)
                    parcel, count = self._new_parcel(), 0
                parcel.batches.append((header, batch))
                count += header.record_count
            parcel.total_bytes += len(batch) + _BATCH_OVERHEAD_BYTES
            last = header
        if last:
            self._add(parcel, last)
        elif len(data) >= HEADER_BYTES and not read_header(data).is_plausible:
            error = CorruptRecords(self.partition, parcel.start.offset, parcel.start.offset + 1)
        self.error = error

    def _new_parcel(self) -> Parcel:
        return Parcel(self.fetch_position, self._parcels[-1].total_bytes)

    def _add(self, parcel: Parcel, last: BatchHeader) -> None:
        self.fetch_position = parcel.end = Position(last.last_offset + 1, last.leader_epoch)
        self._parcels.append(parcel)


class _Sieve:
    """Holds back markers, and each aborted transaction from its first offset to its marker."""

    def __init__(self, aborted: Iterable[AbortedTransaction]) -> None:
        self._ahead = sorted(((entry.first_offset, entry.producer_id) for entry in aborted), reverse=True)
        self._aborting: set[int] = set()

    def passes(self, header: BatchHeader, batch: memoryview) -> bool:
        while self._ahead and self._ahead[-1][0] <= header.last_offset:
            self._aborting.add(self._ahead.pop()[1])
        if header.attributes & CONTROL:
            if header.producer_id in self._aborting and (marker := read_marker(batch, header)) and not marker.commits:
                self._aborting.remove(header.producer_id)
            return False
        return not (header.attributes & TRANSACTIONAL and header.producer_id in self._aborting)
