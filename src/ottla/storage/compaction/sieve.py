"""What becomes of each batch. It is asked about every batch in order, from the log's first."""

from ottla.protocol.batch import (
    COMPRESSION_BITS,
    CONTROL,
    DELETE_HORIZON,
    LOG_APPEND_TIME,
    NO_TIMESTAMP,
    BatchHeader,
    with_body,
)
from ottla.protocol.compression import Compression
from ottla.protocol.records import build_records, parse_records
from ottla.storage.compaction.keymap import KeyMap
from ottla.storage.compaction.source import Source
from ottla.storage.config import NEVER
from ottla.storage.epochs import NO_EPOCH
from ottla.storage.transactions import OpenTransactions

_COMPRESS_ON_LOOP_BYTES = 16 * 1024
_LAST_HORIZON_MS = 2**62  # As good as never, and it leaves room for the records' deltas.

# Some whole records, and their number.
_Piece = tuple[bytearray | memoryview, int]


class Sieve:
    """A tombstone, or a marker with no records left to decide, is first given a time at which it may go (KIP-534)."""

    def __init__(self, source: Source, keys: KeyMap, now_ms: int, may_forget: bool) -> None:
        self._source = source
        self._keys = keys
        self._forgets_through_ms = now_ms if may_forget else -NEVER
        self._leader_epoch = NO_EPOCH
        self.transactions = OpenTransactions()  # Among the batches that stay. The caller keeps it so.
        self.horizon_ms = NEVER  # The earliest time at which something that stays may go.

    async def sift(self, header: BatchHeader, batch: memoryview, ends_segment: bool) -> memoryview | None:
        """The same batch, or nothing, or another with the same offsets, which `header` then describes."""
        # Followers learn from its first batch where a leader's epoch begins.
        is_landmark = ends_segment or header.leader_epoch != self._leader_epoch
        self._leader_epoch = header.leader_epoch
        if header.base_offset >= self._keys.end_offset:
            return batch
        if header.attributes & CONTROL:
            return await self._sift_marker(header, batch, is_landmark)
        has_records = header.record_count > 0 and not await self._source.is_aborted(header)
        if has_records and (sifted := await self._sift_records(header, batch)) is not None:
            return sifted
        if is_landmark or self._holds_sequence(header):
            return _emptied(header) if header.record_count else batch
        return None

    def _holds_sequence(self, header: BatchHeader) -> bool:
        producer = self._source.log.producers.get(header.producer_id)
        return producer is not None and any(stored[2] == header.base_offset for stored in producer.batches)

    def _holds_epoch(self, marker: BatchHeader) -> bool:
        """Whether this is the last that a known producer has to its name."""
        producer = self._source.log.producers.get(marker.producer_id)
        return producer is not None and (producer.epoch, producer.last_timestamp) == (
            marker.producer_epoch,
            marker.max_timestamp,
        )

    def _is_past_horizon(self, header: BatchHeader) -> bool:
        return bool(header.attributes & DELETE_HORIZON) and header.base_timestamp <= self._forgets_through_ms

    async def _sift_marker(self, header: BatchHeader, batch: memoryview, is_landmark: bool) -> memoryview | None:
        if header.producer_id in self.transactions:
            return batch
        if self._is_past_horizon(header) or not header.record_count:
            return batch if is_landmark or self._holds_epoch(header) else None
        if not header.attributes & DELETE_HORIZON:
            pieces = await self._give_horizon(
                header, [(await self._source.inflate(batch, header), header.record_count)]
            )
            batch = await self._rebuilt(header, pieces)
        self.horizon_ms = min(self.horizon_ms, header.base_timestamp)
        return batch

    async def _sift_records(self, header: BatchHeader, batch: memoryview) -> memoryview | None:
        drops_tombstones = self._is_past_horizon(header)
        body = await self._source.inflate(batch, header)
        pieces: list[_Piece] = []
        position, total, max_delta, has_tombstone = 0, 0, -NEVER, False
        while position < len(body):
            if position:
                await self._source.pacer.breathe()
            position, kept, count, delta, tombstone = self._keys.sift(
                body, position, header.base_offset, drops_tombstones
            )
            if count:
                pieces.append((kept, count))
                total, max_delta, has_tombstone = total + count, max(max_delta, delta), has_tombstone or tombstone
        if not total:
            return None
        is_changed, header.record_count = total < header.record_count, total
        if is_changed and not header.attributes & LOG_APPEND_TIME:
            header.max_timestamp = max(header.base_timestamp + max_delta, NO_TIMESTAMP)
        # A tombstone's time begins once it is in the map, and so has removed the records that it hides.
        if has_tombstone and header.last_offset < self._keys.end_offset:
            if not header.attributes & DELETE_HORIZON:
                pieces, is_changed = await self._give_horizon(header, pieces), True
            self.horizon_ms = min(self.horizon_ms, header.base_timestamp)
        return await self._rebuilt(header, pieces) if is_changed else batch

    async def _give_horizon(self, header: BatchHeader, pieces: list[_Piece]) -> list[_Piece]:
        """The horizon takes the place of the base timestamp, so every record needs a new delta to keep its time."""
        log = self._source.log
        horizon_ms = min(log.files.host.clock.now_ms() + log.config.delete_retention_ms, _LAST_HORIZON_MS)
        shift = header.base_timestamp - horizon_ms
        header.base_timestamp, header.attributes = horizon_ms, header.attributes | DELETE_HORIZON
        shifted: list[_Piece] = []
        for piece, count in pieces:
            records = [
                (offset_delta, min(max(delta + shift, -NEVER), NEVER), key, value, headers)
                for offset_delta, delta, key, value, headers in parse_records(memoryview(piece), count)
            ]
            shifted.append((build_records(records), count))
            await self._source.pacer.breathe()
        return shifted

    async def _rebuilt(self, header: BatchHeader, pieces: list[_Piece]) -> memoryview:
        codec = Compression(header.attributes & COMPRESSION_BITS)
        body = memoryview(b"".join([piece for piece, _ in pieces]))
        if not codec or len(body) <= _COMPRESS_ON_LOOP_BYTES:
            return with_body(header, body, codec)
        return await self._source.log.files.host.workers.run(with_body, header, body, codec)


def _emptied(header: BatchHeader) -> memoryview:
    header.record_count, header.base_timestamp = 0, NO_TIMESTAMP
    header.attributes &= ~DELETE_HORIZON
    return with_body(header, memoryview(b""), Compression.NONE)
