"""One batch on the loop's side: its bytes, its numbers, and what is known of its attempts."""

from typing import NamedTuple

from ottla.client.errors import ClientError
from ottla.client.producer.delivery import Outcome
from ottla.client.producer.draft import Draft
from ottla.protocol.batch import (
    HEADER_BYTES,
    MAGIC,
    NO_PRODUCER_ID,
    BatchHeader,
    build_batch,
    read_header,
    read_records,
    seal,
)
from ottla.protocol.compression import Compression, compress

SEQUENCE_MASK = 2**31 - 1


class Encoding(NamedTuple):
    codec: Compression
    level: int | None
    flags: int  # The other bits of the attributes.


class Batch:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.created_ms = draft.created_ms
        self.first = 0  # Among the draft's records.
        # These three are known once it is closed.
        self.count = 0
        self.size_bytes = 0  # Its share of buffer_memory.
        self._data: memoryview | None = None
        self._header: BatchHeader | None = None  # Once the records are compressed.
        self.sequence: int | None = None  # Once it is numbered.
        self.failures = 0
        self.is_in_flight = False
        self.topic_id = b""  # That of its last attempt.
        self.may_be_in: tuple[bytes, ...] = ()  # The ids of the topics where an attempt that has ended may have put it.
        self.is_done = False

    @property
    def data(self) -> memoryview:
        assert self._data is not None
        return self._data

    @property
    def may_be_stored(self) -> bool:
        return bool(self.may_be_in)

    def close(self) -> None:
        if not self.size_bytes:
            self._data = self.draft.take()
            self.count, self.size_bytes = self.draft.receipt.count, self.draft.size_bytes

    def number(self, encoding: Encoding, producer_id: int, epoch: int, sequence: int) -> None:
        """Makes its bytes final, for as long as it keeps these numbers."""
        if (header := self._header) is None:
            if encoding.codec:
                body = compress(encoding.codec, self.data[HEADER_BYTES:], encoding.level)
                self._data = memoryview(bytearray(HEADER_BYTES) + body)
            times = (self.draft.base_timestamp, self.draft.max_timestamp)
            attributes = encoding.codec | encoding.flags
            header = self._header = BatchHeader(
                0, 0, -1, MAGIC, 0, attributes, self.count - 1, *times, NO_PRODUCER_ID, -1, -1, self.count
            )
        if producer_id != NO_PRODUCER_ID:
            header.producer_id, header.producer_epoch, header.base_sequence = producer_id, epoch, sequence
        self.sequence = sequence
        seal(self.data, header)

    def split(self, encoding: Encoding) -> list["Batch"]:
        """Two halves that cover the same sequences, so that the batches behind keep theirs."""
        header = read_header(self.data)
        records, halves = read_records(self.data, header), []
        for start, end in ((0, self.count // 2), (self.count // 2, self.count)):
            half = Batch(self.draft)
            half.first, half.count, half.failures = self.first + start, end - start, self.failures
            half.size_bytes = self.size_bytes * end // self.count - self.size_bytes * start // self.count
            half._data = build_batch(records[start:end], encoding.codec, attributes=encoding.flags)
            half._header = read_header(half._data)
            if self.sequence is not None:
                sequence = (self.sequence + start) & SEQUENCE_MASK
                half.number(encoding, header.producer_id, header.producer_epoch, sequence)
            halves.append(half)
        return halves

    def settle(self, offset: int, append_time_ms: int, error: ClientError | None) -> Outcome:
        self.close()
        self.is_done, self._data = True, None
        outcome = Outcome(self.first, self.first + self.count, offset, append_time_ms, error)
        self.draft.receipt.settle(outcome)
        return outcome
