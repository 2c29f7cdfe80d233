"""Files cut, changed, zeroed or removed at arbitrary bytes: what is mended, what is cut off and what is reported."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ottla.protocol.batch import has_valid_crc, split_batches
from ottla.storage.errors import DamagedLog
from ottla.storage.flushing import checkpoint, flush
from ottla.storage.truncation import truncate
from tests.storage.model import Model
from tests.storage.rig import START_MS, Rig
from tests.support.effort import share_or_whole

SEEDS = st.integers(0, 2**32)
HOW = st.sampled_from(["cut", "flip", "zero", "remove"])
OFTEN = settings(max_examples=share_or_whole(150, 3000))
# The CRC leaves out a batch's offset and leader epoch. Recovery and seeks check the first; nothing can the second.
OFFSET_BYTES, EPOCH_BYTES = range(8), range(12, 16)


def written_log(run, random):
    """Two checkpoints, a flush, and a tail that has had neither."""
    rig, model = Rig(run, segment_bytes=random.choice((500, 1500)), index_interval_bytes=150), Model()
    for job in (checkpoint, checkpoint, flush, None):
        for _ in range(random.randint(1, 12)):
            batch = model.next_batch(random)
            rig.log.append(memoryview(batch.data), batch.header, START_MS)
            model = model.plus(batch)
        if job:
            run(job(rig.log))
    return rig, model


def damage_batch(rig, model, random, how, *, flushed):
    """Returns the first offset that was harmed."""
    log = rig.log
    header = random.choice([b.header for b in model.batches if (b.header.base_offset < log.flushed_offset) == flushed])
    segment = log.segments_from(header.base_offset)[0]
    unchecked = [*EPOCH_BYTES, *(OFFSET_BYTES if flushed else ())]
    # The last four bytes are left too, as zeroing those that are zero already does no harm.
    byte = random.choice([byte for byte in range(header.size_bytes - 4) if byte not in unchecked])
    rig.damage(segment.path, segment.locate(header.base_offset) + byte, how)
    return segment.base_offset if how == "remove" else header.base_offset


@OFTEN
@given(seed=SEEDS, how=st.sampled_from(["cut", "flip", "zero"]))
def test_damage_past_the_flushed_point_is_cut_off(run, seed, how):
    rig, model = written_log(run, random := Random(seed))
    model = model.before(damage_batch(rig, model, random, how, flushed=False))
    rig.reopen()
    model.check(rig, random)
    assert b"".join(rig.segment_files().values()) == model.data
    batch = model.next_batch(random)
    rig.log.append(memoryview(batch.data), batch.header, START_MS)
    rig.reopen()
    model.plus(batch).check(rig, random)


@OFTEN
@given(seed=SEEDS, how=HOW, also=st.sampled_from([None, "checkpoint"]), also_how=HOW)
def test_damage_before_the_flushed_point_deletes_nothing_and_is_noticed(run, seed, how, also, also_how):
    rig, model = written_log(run, random := Random(seed))
    harmed_offset = damage_batch(rig, model, random, how, flushed=True)
    if also:
        rig.damage(f"{rig.folder}/{also}", random.randrange(20), also_how)
    files = rig.segment_files()
    try:
        log = rig.reopen()
        served = rig.read_all()
    except DamagedLog:
        pass
    else:
        if how == "remove":  # Without its oldest segment, a log looks as it does after retention.
            assert harmed_offset == 0 < log.start_offset
            assert served == model._replace(start=log.start_offset).data
        else:  # A start does not read checkpointed records, so it is a consumer's check that ends here.
            sound = b"".join(batch for header, batch in split_batches(served) if has_valid_crc(batch, header))
            assert sound.startswith(model.before(harmed_offset).data)
            assert len(sound) < len(model.data)
    assert rig.segment_files() == files


@OFTEN
@given(seed=SEEDS, hows=st.lists(HOW, min_size=1, max_size=12))
def test_damage_to_any_other_files_changes_no_answer(run, seed, hows):
    rig, model = written_log(run, random := Random(seed))
    for how in hows:
        if paths := rig.paths("index", ".snapshot", "checkpoint", "flushed-offset"):
            path = random.choice(paths)
            rig.damage(path, random.randrange(rig.disk.file_size(path) or 1), how)
    rig.reopen()
    if random.random() < 0.5:
        run(truncate(rig.log, offset := random.randint(0, model.end)))
        model = model.before(offset)
    model.check(rig, random)
    run(checkpoint(rig.log))
    rig.reopen()
    model.check(rig, random)


def test_changed_offset_in_a_flushed_batch_stops_a_seek(run):
    rig = Rig(run, segment_bytes=500)
    rig.append(8)
    run(checkpoint(rig.log))
    rig.damage(rig.log.segments[0].path, 207, "flip")
    rig.reopen()
    with pytest.raises(DamagedLog, match="near byte 200"):
        rig.read(3, 8)


def test_log_with_a_damaged_checkpoint_is_not_cut_at_all(run):
    rig = Rig(run)
    rig.append(2)
    run(checkpoint(rig.log))
    rig.append(2)
    rig.damage(f"{rig.folder}/checkpoint", 3, "flip")
    rig.damage(rig.log.segments[0].path, 350, "cut")
    with pytest.raises(DamagedLog, match="byte 300"):
        rig.reopen()
    assert rig.disk.file_size(rig.log.segments[0].path) == 350
