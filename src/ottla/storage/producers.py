# cython: boundscheck=True, wraparound=True
"""What a partition remembers of each idempotent producer, so that a retry is stored once and in order (KIP-98)."""

import struct
from collections.abc import ItemsView

from fastcrc import crc32

from ottla.protocol.batch import NO_TIMESTAMP, TRANSACTIONAL, BatchHeader
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Marker
from ottla.storage.transactions import NO_OFFSET, AbortedTransaction, OpenTransactions

# A producer has at most five requests in flight, so it can retry no more than its last five batches.
REMEMBERED_BATCHES = 5
NO_SEQUENCE = -1
_SEQUENCE_MASK = 2**31 - 1

_SNAPSHOT_VERSION = 1
_SNAPSHOT_HEAD = struct.Struct(">hI")  # Version, CRC of the rest.
_SNAPSHOT_COUNT = struct.Struct(">i")
# Producer id, epoch, last sequence, last offset, offset delta, timestamp, coordinator epoch, open transaction.
_SNAPSHOT_ENTRY = struct.Struct(">qhiqiqiq")

# Base sequence, last offset delta, base offset, max timestamp.
StoredBatch = tuple[int, int, int, int]


class Producer:
    __slots__ = ("batches", "coordinator_epoch", "epoch", "last_timestamp", "last_write_ms", "transaction_start_offset")

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.batches: list[StoredBatch] = []  # Of this epoch.
        self.coordinator_epoch = -1  # Of its last marker.
        self.transaction_start_offset = NO_OFFSET
        self.last_timestamp = NO_TIMESTAMP
        self.last_write_ms = 0

    @property
    def last_sequence(self) -> int:
        return (self.batches[-1][0] + self.batches[-1][1]) & _SEQUENCE_MASK if self.batches else NO_SEQUENCE


class Producers:
    def __init__(self, by_id: dict[int, Producer] | None = None) -> None:
        # Past this, the one silent longest is forgotten early, unless it has a transaction open. Its log sets it.
        self.max_count = 2**31 - 1
        self._by_id = by_id or {}  # The one silent longest comes first.
        starts = sorted((producer.transaction_start_offset, id_) for id_, producer in self._by_id.items())
        self.open_transactions = OpenTransactions((id_, offset) for offset, id_ in starts if offset >= 0)
        self.last_offset = NO_OFFSET  # No batch that begins after this has changed anything here.

    def __len__(self) -> int:
        return len(self._by_id)

    def get(self, producer_id: int) -> Producer | None:
        return self._by_id.get(producer_id)

    def is_in_transaction(self, producer_id: int, epoch: int) -> bool:
        producer = self._by_id.get(producer_id)
        return producer is not None and producer.transaction_start_offset >= 0 and producer.epoch == epoch

    def items(self) -> ItemsView[int, Producer]:
        return self._by_id.items()

    def find_duplicate(self, header: BatchHeader, log_end_offset: int) -> StoredBatch | None:
        """The stored batch that this one repeats, or None if it is the next in line. Refuses any other."""
        producer, sequence = self._by_id.get(header.producer_id), header.base_sequence
        if producer is None:
            if len(self.open_transactions.first_offsets) >= self.max_count:
                message = f"The partition has {self.max_count} open transactions, and no room for another producer."
                raise Refusal(ErrorCode.THROTTLING_QUOTA_EXCEEDED, message)
            # The state may have expired, so any sequence goes. Where nothing was ever written it cannot have, and
            # taking a later batch would lose the first, which is still on its way (KAFKA-15591).
            expected = sequence if log_end_offset else 0
        elif header.producer_epoch == producer.epoch and producer.batches:
            last_sequence, last_delta, _, _ = producer.batches[-1]
            expected = (last_sequence + last_delta + 1) & _SEQUENCE_MASK
        elif header.producer_epoch >= producer.epoch:
            expected = 0
        else:
            message = f"Producer {header.producer_id} is at epoch {producer.epoch}, not {header.producer_epoch}."
            raise Refusal(ErrorCode.INVALID_PRODUCER_EPOCH, message)
        if sequence == expected:
            if header.producer_id in self.open_transactions and not header.attributes & TRANSACTIONAL:
                message = f"Producer {header.producer_id} has a transaction open, and this batch is not part of it."
                raise Refusal(ErrorCode.INVALID_TXN_STATE, message)
            return None
        if producer is not None and header.producer_epoch == producer.epoch:
            for stored in producer.batches:
                if stored[0] == sequence and stored[1] == header.last_offset_delta:
                    return stored
        message = f"Producer {header.producer_id} sent sequence {sequence} where {expected} was due."
        raise Refusal(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, message)

    def note(self, header: BatchHeader, now_ms: int) -> None:
        """Takes in a batch that is not a control batch."""
        producer = self._touch(header.producer_id, header.producer_epoch, header.max_timestamp, now_ms)
        self.last_offset = offset = header.base_offset
        if header.base_sequence >= 0:  # What a coordinator writes for a producer may have none.
            producer.batches.append((header.base_sequence, header.last_offset_delta, offset, header.max_timestamp))
            if len(producer.batches) > REMEMBERED_BATCHES:
                del producer.batches[:-REMEMBERED_BATCHES]
        if header.attributes & TRANSACTIONAL:
            self.open_transactions.note(header)
            producer.transaction_start_offset = self.open_transactions.first_offsets.get(header.producer_id, NO_OFFSET)

    def note_marker(self, header: BatchHeader, marker: Marker | None, now_ms: int) -> AbortedTransaction | None:
        """Takes in a control batch, which counts only for its epoch if it has been emptied."""
        known = self._by_id.get(header.producer_id)
        epoch = max(header.producer_epoch, known.epoch) if known is not None else header.producer_epoch
        producer = self._touch(header.producer_id, epoch, header.max_timestamp, now_ms)
        self.last_offset = header.base_offset
        if marker is None:
            return None
        producer.coordinator_epoch, producer.transaction_start_offset = marker.coordinator_epoch, NO_OFFSET
        return self.open_transactions.note(header, marker)

    def _touch(self, producer_id: int, epoch: int, timestamp: int, now_ms: int) -> Producer:
        producer = self._by_id.pop(producer_id, None)
        if producer is None:
            producer = Producer(epoch)
            if len(self._by_id) >= self.max_count:
                self._forget_one()
        elif producer.epoch != epoch:
            producer.epoch, producer.batches = epoch, []
        self._by_id[producer_id] = producer
        producer.last_timestamp, producer.last_write_ms = timestamp, now_ms
        return producer

    def _forget_one(self) -> None:
        self._by_id.pop(next((id_ for id_ in self._by_id if id_ not in self.open_transactions), -1), None)

    def forget_silent_since(self, time_ms: int) -> None:
        """By the broker's clock, not the records': a producer that replays old records is still alive."""
        self._by_id = {
            id_: producer
            for id_, producer in self._by_id.items()
            if producer.last_write_ms > time_ms or id_ in self.open_transactions
        }

    def snapshot(self) -> bytes:
        """Kafka's `.snapshot` format. Kafka keeps one entry a producer; we keep one for each remembered batch."""
        entries = []
        for id_, producer in self._by_id.items():
            batches = [
                ((sequence + delta) & _SEQUENCE_MASK, offset + delta, delta, time)
                for sequence, delta, offset, time in producer.batches
            ]
            if not batches or batches[-1][3] != producer.last_timestamp:  # A marker came last.
                batches.append((NO_SEQUENCE, NO_OFFSET, 0, producer.last_timestamp))
            transaction = (producer.coordinator_epoch, producer.transaction_start_offset)
            entries += [_SNAPSHOT_ENTRY.pack(id_, producer.epoch, *batch, *transaction) for batch in batches]
        body = _SNAPSHOT_COUNT.pack(len(entries)) + b"".join(entries)
        return _SNAPSHOT_HEAD.pack(_SNAPSHOT_VERSION, crc32.iscsi(body)) + body

    @classmethod
    def from_snapshot(cls, snapshot: bytes, now_ms: int) -> "Producers | None":
        """None if the snapshot is damaged."""
        body = snapshot[_SNAPSHOT_HEAD.size :]
        if not body or snapshot[: _SNAPSHOT_HEAD.size] != _SNAPSHOT_HEAD.pack(_SNAPSHOT_VERSION, crc32.iscsi(body)):
            return None
        if len(body) % _SNAPSHOT_ENTRY.size != _SNAPSHOT_COUNT.size:
            return None
        by_id: dict[int, Producer] = {}
        for entry in _SNAPSHOT_ENTRY.iter_unpack(body[_SNAPSHOT_COUNT.size :]):
            id_, epoch, last_sequence, last_offset, delta, time, coordinator_epoch, start_offset = entry
            producer = by_id.setdefault(id_, Producer(epoch))
            producer.last_timestamp, producer.last_write_ms = time, now_ms
            producer.coordinator_epoch, producer.transaction_start_offset = coordinator_epoch, start_offset
            if last_offset >= 0:
                producer.batches.append(((last_sequence - delta) & _SEQUENCE_MASK, delta, last_offset - delta, time))
        return cls(by_id)
