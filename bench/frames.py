"""Prepares the Produce and Fetch requests of the timed loops, and reads their replies by position."""

import os
import random
import struct
import time
from collections.abc import Iterable

from fastcrc import crc32

from bench.link import CLIENT_ID, Link, check
from ottla.protocol.apis import FETCH, PRODUCE
from ottla.protocol.batch import HEADER_BYTES, LENGTH_OVERHEAD, NO_PRODUCER_ID, Record, build_batch
from ottla.protocol.compression import Compression
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic

VALUE_BYTES = 100
# Neither version is flexible, so a batch ends its request and the fields of a reply have fixed places.
PRODUCE_VERSION, FETCH_VERSION = 7, 4

_INT32, _UINT32, _INT64 = struct.Struct(">i"), struct.Struct(">I"), struct.Struct(">q")
_CRC_POSITION, _CRC_START, _SEQUENCE_POSITION = 17, 21, 53  # In a batch.
_BATCH_EXTENT = struct.Struct(">qi11xi")  # Base offset, length, last offset delta.
_PRODUCED = struct.Struct(">hq")  # Error, base offset.
_FETCHED = struct.Struct(">h24x")  # Error; then two offsets, no aborted transactions and the length of the records.


def _values(count: int, compressible: bool) -> list[bytes]:
    """Random bytes, or lines of JSON that are the same in every run."""
    if not compressible:
        return [os.urandom(VALUE_BYTES) for _ in range(count)]
    draw, events = random.Random(0), ("view", "click", "search", "purchase")
    lines = (
        f'{{"user":{draw.randrange(10**6)},"event":"{draw.choice(events)}","page":"/products/{draw.randrange(1000)}",'
        f'"session":"{draw.getrandbits(64):016x}","ms":{draw.randrange(1000)}}}'
        for _ in range(count)
    )
    return [line.encode().ljust(VALUE_BYTES) for line in lines]


def _produce_frame(topic: str, partitions: Iterable[int], batch: memoryview) -> bytes:
    data = ProduceTopic(name=topic, partition_data=[ProducePartition(index, batch) for index in partitions])
    request = ProduceRequest(acks=-1, timeout_ms=30_000, topic_data=[data])
    return bytes(PRODUCE.frame_request(request, PRODUCE_VERSION, 0, CLIENT_ID))


class Writer:
    """Writes the same `depth` batches over and over, with acks=all. Given a producer id, it numbers them."""

    def __init__(
        self,
        link: Link,
        topic: str,
        batch_records: int,
        depth: int = 1,
        producer_id: int = NO_PRODUCER_ID,
        partition: int = 0,
        codec: Compression = Compression.NONE,
    ) -> None:
        idempotent, now_ms = producer_id != NO_PRODUCER_ID, int(time.time() * 1000)
        records = [Record(None, value, now_ms) for value in _values(batch_records, codec != Compression.NONE)]
        batch = build_batch(records, codec, producer_id=producer_id, producer_epoch=0 if idempotent else -1)
        frame = _produce_frame(topic, [partition], batch)

        self.batch_bytes = len(build_batch(records) if codec else batch)  # Before compression.
        self.base_offset_sum = 0  # Of every acknowledgement.
        self._link, self._batch_records, self._depth = link, batch_records, depth
        self._frames = memoryview(bytearray(frame * depth))
        ends = range(len(frame), len(self._frames) + 1, len(frame)) if idempotent else ()
        self._batches_to_number = [self._frames[end - len(batch) : end] for end in ends]
        self._sequence = 0
        # After the correlation id, one topic, its name, one partition and its index.
        self._reply_position = 4 + 4 + 2 + len(topic) + 4 + 4

    def send(self) -> None:
        for batch in self._batches_to_number:
            _INT32.pack_into(batch, _SEQUENCE_POSITION, self._sequence)
            _UINT32.pack_into(batch, _CRC_POSITION, crc32.iscsi(batch[_CRC_START:]))
            self._sequence += self._batch_records
        self._link.send(self._frames)

    def receive(self) -> int:
        """Waits for the acknowledgements, and returns the offset after the last record sent."""
        base_offset: int
        for _ in range(self._depth):
            error_code, base_offset = _PRODUCED.unpack_from(self._link.receive(), self._reply_position)
            check(error_code)
            self.base_offset_sum += base_offset
        return base_offset + self._batch_records


class WideWriter:
    """Each of its `depth` requests has one record for every partition of the topic."""

    def __init__(self, link: Link, topic: str, partitions: int, depth: int) -> None:
        batch = build_batch([Record(None, os.urandom(VALUE_BYTES), int(time.time() * 1000))])
        self.batch_bytes, self.base_offset_sum = len(batch), 0
        self._link, self._depth = link, depth
        self._frames = _produce_frame(topic, range(partitions), batch) * depth
        # Each partition's error and base offset, after the correlation id, one topic, its name and their count.
        self._results = struct.Struct(f">{4 + 4 + 2 + len(topic) + 4}x" + "4xhq16x" * partitions)

    def send(self) -> None:
        self._link.send(self._frames)

    def receive(self) -> None:
        for _ in range(self._depth):
            results = self._results.unpack_from(self._link.receive())
            check(next(filter(None, results[::2]), 0))
            self.base_offset_sum += sum(results[1::2])


class Reader:
    """Fetches up to 1 MB at a time, and keeps its place in `offset`."""

    def __init__(self, link: Link, topic: str, offset: int = 0) -> None:
        wanted = FetchTopic(topic=topic, partitions=[FetchPartition(partition=0, partition_max_bytes=1 << 20)])
        request = FetchRequest(max_wait_ms=500, min_bytes=1, max_bytes=50 << 20, topics=[wanted])
        self.offset = offset
        self._link = link
        self._frame = bytearray(FETCH.frame_request(request, FETCH_VERSION, 0, CLIENT_ID))
        # After the correlation id, the throttle time, one topic, its name, one partition and its index.
        self._reply_position = 4 + 4 + 4 + 2 + len(topic) + 4 + 4

    def send(self) -> None:
        # The request ends with the offset and the partition's limit.
        _INT64.pack_into(self._frame, len(self._frame) - 12, self.offset)
        self._link.send(self._frame)

    def receive(self) -> int:
        """Moves past the whole batches in the reply, and returns their size in bytes."""
        reply = self._link.receive()
        check(_FETCHED.unpack_from(reply, self._reply_position)[0])
        start = position = self._reply_position + _FETCHED.size
        end = len(reply)
        while position + HEADER_BYTES <= end:
            base_offset, length, last_offset_delta = _BATCH_EXTENT.unpack_from(reply, position)
            if position + LENGTH_OVERHEAD + length > end:
                break
            assert base_offset == self.offset, "the broker skipped or repeated records"
            self.offset += last_offset_delta + 1
            position += LENGTH_OVERHEAD + length
        return position - start
