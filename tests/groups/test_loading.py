"""A load comes to the state that replay does, and leaves the loop to others meanwhile."""

import asyncio
import random
from types import SimpleNamespace

import pytest

from ottla.groups import loading
from ottla.groups.coordinator import GroupCoordinator
from ottla.groups.effects import Moment
from ottla.groups.state import ShardState
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol import codec
from ottla.protocol.batch import TRANSACTIONAL, Record, build_batch, read_header
from ottla.protocol.compression import Compression
from ottla.protocol.markers import Marker, build_marker
from ottla.protocol.offsets_topic import (
    GroupMetadataKey,
    GroupMetadataValue,
    OffsetCommitKey,
    OffsetCommitValue,
    decode_record,
    encode_record,
)
from ottla.protocol.schema import NO_UUID
from tests.groups.rig import ManualClock, MemoryPartition, image_of, topic_of, with_rig
from tests.groups.transcript import CONFIG

TOPIC_ID = b"i" * 16


def loaded(batches):
    async def log():
        for batch in batches:
            yield [(read_header(batch), batch)]

    return asyncio.run(loading.load(CONFIG, ManualClock(), log()))


def batch_of(*records, **options):
    return build_batch([Record(*encode_record(record)) for record in records], **options)


def offset(group_id, index, position):
    return OffsetCommitKey(group_id, "t", index), OffsetCommitValue(position, 3, "", 99, topic_id=TOPIC_ID)


def any_offset(chance, may_delete):
    key, value = offset(chance.choice("gh"), chance.choice([0, 1, 70_000, -1]), chance.randrange(2**40))
    if chance.random() < 0.2:
        # Eighteen characters in the place of the topic's id give the usual size.
        value.metadata, value.topic_id = "m" * chance.choice([0, 18]), NO_UUID
    return key, None if may_delete and chance.random() < 0.3 else value


@pytest.mark.parametrize("seed", range(20))
def test_a_load_agrees_with_replay_whatever_is_overwritten_deleted_or_in_a_transaction(seed):
    chance, live, batches = random.Random(seed), ShardState(CONFIG), []
    for _ in range(60):
        producer_id = chance.choice([-1, -1, 1, 2])
        if producer_id > 0 and chance.random() < 0.6:
            live.replay_marker(marker := Marker(producer_id, 0, 0, commits=chance.random() < 0.7))
            batches.append(build_marker(marker, 0))
            continue
        records = [any_offset(chance, may_delete=producer_id < 0) for _ in range(chance.randint(1, 3))]
        for record in records:
            live.replay(record, Moment(0, 0), producer_id)
        options = {"producer_id": producer_id, "attributes": TRANSACTIONAL if producer_id > 0 else 0}
        batches.append(batch_of(*records, codec=chance.choice([Compression.NONE, Compression.GZIP]), **options))
    state = loaded(batches)
    assert (state.offsets, state.pending) == (live.offsets, live.pending)
    assert state.groups.keys() == live.offsets.keys() | live.pending.groups.keys()


def test_a_group_is_loaded_from_its_last_record_and_not_at_all_after_its_tombstone():
    kept, gone = GroupMetadataKey("kept"), GroupMetadataKey("gone")
    records = [(key, GroupMetadataValue("consumer", generation)) for generation in (1, 2) for key in (kept, gone)]
    state = loaded([batch_of(offset("gone", 0, 5), *records, (OffsetCommitKey("gone", "t", 0), None), (gone, None))])
    assert {group_id: group.generation for group_id, group in state.groups.items()} == {"kept": 2}


def test_the_codec_reads_one_offset_for_each_group_and_topic_and_the_rest_share_their_topic_id(monkeypatch):
    batches, decoded = [batch_of(offset(group_id, index, index)) for index in range(100) for group_id in "gh"], []
    monkeypatch.setattr(codec, "decode", lambda *given, decode=codec.decode: decoded.append(given[0]) or decode(*given))
    offsets = loaded(batches).offsets["g"]["t"]
    assert [(index, value.offset) for index, value in offsets.items()] == [(index, index) for index in range(100)]
    assert decoded == [OffsetCommitKey, OffsetCommitValue] * 2
    assert offsets[1].topic_id is offsets[99].topic_id


def test_a_usual_offset_is_written_as_the_codec_would():
    key, value = offset("grüppe", 70_000, 2**40)
    written = encode_record((key, value))
    assert written == (b"\0\1" + codec.encode(key, 0, False), b"\0\4" + codec.encode(value, 4, True))
    assert decode_record(*written) == (key, value)


@with_rig
async def test_partitions_load_one_at_a_time_so_that_a_request_waits_for_one_slice(rig):
    class Slow(MemoryPartition):
        async def scan(self, start_offset, end_offset):
            for _ in range(3):
                slices.append(self)
                yield []
                await asyncio.sleep(0)

    slices, partitions = [], [Slow(), Slow(), Slow()]
    for partition in partitions:
        partition.append_records([Record(b"", b"")])
    groups = GroupCoordinator(SimpleNamespace(clock=rig.clock), rig.tasks, CONFIG)
    groups.follow(image_of(topic_of(OFFSETS_TOPIC, 3)), dict(enumerate(partitions)))
    while any(shard.status for shard in groups.shards):
        await asyncio.sleep(0)
    groups.close()
    assert slices == [partition for partition in partitions for _ in range(3)]
