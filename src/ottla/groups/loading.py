# cython: boundscheck=True, wraparound=True
"""Rebuilds a shard's state from its log. Compiled with loading.pxd, since the log may hold millions of offsets."""

from collections.abc import AsyncIterator

from ottla.groups.config import GroupConfig
from ottla.groups.effects import Moment
from ottla.groups.state import ShardState
from ottla.host.clock import Clock, Pacer
from ottla.protocol.batch import COMPRESSION_BITS, CONTROL, HEADER_BYTES, TRANSACTIONAL, BatchHeader, body_of
from ottla.protocol.markers import read_marker
from ottla.protocol.offsets_topic import (
    OFFSET_KEY_START,
    USUAL_OFFSET,
    USUAL_OFFSET_MARKS,
    OffsetCommitKey,
    OffsetCommitValue,
    decode_record,
    encode_record,
)
from ottla.protocol.records import Cursor
from ottla.replication.partition import Batches

_INDEX_BYTES = 4  # An offset's key ends with its partition.
_USUAL_BYTES = USUAL_OFFSET.size
_unpack_usual = USUAL_OFFSET.unpack


async def load(config: GroupConfig, clock: Clock, log: AsyncIterator[Batches]) -> ShardState:
    state, pacer = ShardState(config), Pacer(clock)
    loader = _Loader(state, Moment.of(clock))
    async for batches in log:
        loader.take(batches)
    # A group is there if it has offsets or a record, and not because it once had.
    state.groups.clear()
    for group_id in [*state.offsets, *state.pending.groups]:
        state.note_offsets(group_id)
        await pacer.breathe()
    for key, value in loader.latest.items():
        if (record := decode_record(key, value)) is not None:
            state.replay(record, Moment.of(clock))
        await pacer.breathe()
    return state


class _Loader:
    """Replays offsets as they come. Of other records it keeps what compaction would, and most are never decoded."""

    def __init__(self, state: ShardState, now: Moment) -> None:
        self._state, self._now = state, now
        self.latest: dict[bytes, bytes] = {}  # In the order of the log.
        self._places: dict[bytes, tuple[str, str]] = {}  # The group and topic for each start of a key.
        self._topic_ids: dict[bytes, bytes] = {}  # So that offsets share them.

    def take(self, batches: Batches) -> None:
        for header, batch in batches:
            if not header.attributes & CONTROL:
                self._take_records(header, batch)
            elif (marker := read_marker(batch, header)) is not None:
                self._state.replay_marker(marker)

    def _take_records(self, header: BatchHeader, batch: memoryview) -> None:
        producer_id = header.producer_id if header.attributes & TRANSACTIONAL else -1
        if header.attributes & COMPRESSION_BITS:
            body = body_of(batch, header).tobytes()
        else:
            body = batch.tobytes()[HEADER_BYTES:]
        cursor = Cursor(body)
        data = body  # Compiled, this is a pointer, whose slices need no slice object.
        for _ in range(header.record_count):
            cursor.advance()
            key_start, key_end, value = cursor.key_start, cursor.key_start + cursor.key_size, None
            if cursor.value_size >= 0:
                value = data[cursor.value_start : cursor.value_start + cursor.value_size]
            if cursor.key_size > _INDEX_BYTES and cursor.value_size == _USUAL_BYTES:
                at = key_end - _INDEX_BYTES
                if place := self._places.get(data[key_start:at]):
                    index = (data[at] ^ 0x80) - 0x80
                    index = ((index * 256 + data[at + 1]) * 256 + data[at + 2]) * 256 + data[at + 3]
                    if self._take_usual(place, index, value, producer_id):
                        continue
            self._take_any(data[key_start:key_end] if cursor.key_size > 0 else b"", value, producer_id)

    def _take_usual(self, place: tuple[str, str], index: int, value: bytes | None, producer_id: int) -> bool:
        """What `_take_any` would do, in a tenth of the time. False, having done nothing, for any other value."""
        version, offset, epoch, no_metadata, timestamp_ms, tag, topic_id = _unpack_usual(value or b"")
        if (version, no_metadata, tag) != USUAL_OFFSET_MARKS:
            return False
        state, (group_id, topic) = self._state, place
        stored = OffsetCommitValue(offset, epoch, "", timestamp_ms, -1, self._topic_ids.setdefault(topic_id, topic_id))
        topics = state.offsets.get(group_id)
        offsets = None if topics is None else topics.get(topic)
        if offsets is None or producer_id >= 0 or group_id in state.pending.groups:
            state.replay((OffsetCommitKey(group_id, topic, index), stored), self._now, producer_id)
        else:
            offsets[index] = stored
        return True

    def _take_any(self, key: bytes, value: bytes | None, producer_id: int) -> None:
        if key[: len(OFFSET_KEY_START)] > OFFSET_KEY_START:
            self.latest.pop(key, None)
            if value is not None:
                self.latest[key] = value
        elif (record := decode_record(key, value)) is not None:
            self._state.replay(record, self._now, producer_id)
            named = record[0]
            # Bytes may follow the fields of a key, and then it does not end with its partition.
            if isinstance(named, OffsetCommitKey) and key == encode_record((named, None))[0]:
                self._places[key[:-_INDEX_BYTES]] = named.group, named.topic
