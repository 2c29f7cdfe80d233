"""What a partition remembers of each idempotent producer, so that a retry is stored once and in order (KIP-98)."""

import struct

from fastcrc import crc32

from ottla.protocol.batch import BatchHeader
from ottla.protocol.errors import ErrorCode, Refusal

# A producer has at most five requests in flight, so it can retry no more than its last five batches.
REMEMBERED_BATCHES = 5
# Past this, the producer that has been silent longest is forgotten early.
MAX_PRODUCERS = 100_000
_SEQUENCE_MASK = 2**31 - 1

_SNAPSHOT_VERSION = 1
_SNAPSHOT_HEAD = struct.Struct(">hI")  # Version, CRC of the rest.
_SNAPSHOT_COUNT = struct.Struct(">i")
# Producer id, epoch, last sequence, last offset, offset delta, timestamp, coordinator epoch, open transaction.
_SNAPSHOT_ENTRY = struct.Struct(">qhiqiqiq")

# Base sequence, last offset delta, base offset, max timestamp.
StoredBatch = tuple[int, int, int, int]


class _Producer:
    __slots__ = ("batches", "epoch", "last_write_ms")

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.batches: list[StoredBatch] = []
        self.last_write_ms = 0


class Producers:
    def __init__(self) -> None:
        self._by_id: dict[int, _Producer] = {}  # The one silent longest comes first.

    def __len__(self) -> int:
        return len(self._by_id)

    def find_duplicate(self, header: BatchHeader, log_end_offset: int) -> StoredBatch | None:
        """The stored batch that this one repeats, or None if it is the next in line. Refuses any other."""
        producer, sequence = self._by_id.get(header.producer_id), header.base_sequence
        if producer is None:
            # The state may have expired, so any sequence goes. Where nothing was ever written it cannot have, and
            # taking a later batch would lose the first, which is still on its way (KAFKA-15591).
            expected = sequence if log_end_offset else 0
        elif header.producer_epoch == producer.epoch:
            last_sequence, last_delta, _, _ = producer.batches[-1]
            expected = (last_sequence + last_delta + 1) & _SEQUENCE_MASK
        elif header.producer_epoch > producer.epoch:
            expected = 0
        else:
            message = f"Producer {header.producer_id} is at epoch {producer.epoch}, not {header.producer_epoch}."
            raise Refusal(ErrorCode.INVALID_PRODUCER_EPOCH, message)
        if sequence == expected:
            return None
        if producer is not None and header.producer_epoch == producer.epoch:
            for stored in producer.batches:
                if stored[0] == sequence and stored[1] == header.last_offset_delta:
                    return stored
        message = f"Producer {header.producer_id} sent sequence {sequence} where {expected} was due."
        raise Refusal(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, message)

    def note(self, header: BatchHeader, now_ms: int) -> None:
        stored = (header.base_sequence, header.last_offset_delta, header.base_offset, header.max_timestamp)
        self._note(header.producer_id, header.producer_epoch, stored, now_ms)

    def _note(self, producer_id: int, epoch: int, stored: StoredBatch, now_ms: int) -> None:
        producer = self._by_id.pop(producer_id, None)
        if producer is None or producer.epoch != epoch:
            producer = _Producer(epoch)
            if len(self._by_id) >= MAX_PRODUCERS:
                del self._by_id[next(iter(self._by_id))]
        self._by_id[producer_id] = producer
        producer.batches.append(stored)
        del producer.batches[:-REMEMBERED_BATCHES]
        producer.last_write_ms = now_ms

    def wrote_since(self, offset: int) -> bool:
        """Whether any remembered batch lies at or after `offset`."""
        return any(producer.batches[-1][2] >= offset for producer in self._by_id.values())

    def forget_silent_since(self, time_ms: int) -> None:
        """By the broker's clock, not the records': a producer that replays old records is still alive."""
        self._by_id = {id_: producer for id_, producer in self._by_id.items() if producer.last_write_ms > time_ms}

    def snapshot(self) -> bytes:
        """Kafka's `.snapshot` format. Kafka keeps one entry a producer; we keep one for each remembered batch."""
        entries = [
            _SNAPSHOT_ENTRY.pack(
                producer_id, producer.epoch, (sequence + delta) & _SEQUENCE_MASK, offset + delta, delta, time, -1, -1
            )
            for producer_id, producer in self._by_id.items()
            for sequence, delta, offset, time in producer.batches
        ]
        body = _SNAPSHOT_COUNT.pack(len(entries)) + b"".join(entries)
        return _SNAPSHOT_HEAD.pack(_SNAPSHOT_VERSION, crc32.iscsi(body)) + body

    @classmethod
    def from_snapshot(cls, snapshot: bytes, now_ms: int) -> "Producers | None":
        """None if the snapshot is damaged."""
        body = snapshot[_SNAPSHOT_HEAD.size :]
        if not body or snapshot[: _SNAPSHOT_HEAD.size] != _SNAPSHOT_HEAD.pack(_SNAPSHOT_VERSION, crc32.iscsi(body)):
            return None
        producers = cls()
        for producer_id, epoch, last_sequence, last_offset, delta, time, _, _ in _SNAPSHOT_ENTRY.iter_unpack(
            body[_SNAPSHOT_COUNT.size :]
        ):
            stored = ((last_sequence - delta) & _SEQUENCE_MASK, delta, last_offset - delta, time)
            producers._note(producer_id, epoch, stored, now_ms)
        return producers
