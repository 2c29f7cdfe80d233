"""A log whose offsets have gaps, as a follower's has when it copies a compacted one."""

import pytest

from ottla.protocol.batch import Record, build_batch, read_header
from ottla.protocol.errors import Refusal
from ottla.storage.errors import DamagedLog
from ottla.storage.flushing import checkpoint, flush
from ottla.storage.truncation import restart_at, truncate
from tests.storage.rig import START_MS, Rig


def with_gaps(run, *gaps, **config):
    rig = Rig(run, **config)
    for gap in gaps:
        rig.write(build_batch([Record(None, bytes(32), START_MS)]), gap)
    return rig


def test_read_in_a_gap_goes_on_to_the_next_batch(run):
    rig = with_gaps(run, 2, 0, 5, 3, segment_bytes=200)
    assert rig.base_offsets() == [0, 4]
    found = [read_header(rig.read(offset, 14)).base_offset for offset in range(14)]
    assert found == [2, 2, 2, 3, 9, 9, 9, 9, 9, 9, 13, 13, 13, 13]


def test_truncation_in_a_gap_ends_the_log_with_the_batch_before(run):
    rig = with_gaps(run, 0, 5, 3)
    run(truncate(rig.log, 9))
    assert rig.log.end_offset == rig.reopen().end_offset == 7


def test_unflushed_gaps_are_recovered_unless_the_next_batch_contradicts_them(run):
    rig = with_gaps(run, 4, 0, 0, 4)
    assert rig.reopen().end_offset == 12
    rig.damage(rig.log.segments[0].path, 106, "flip")
    assert rig.reopen().end_offset == 5


def test_gap_in_one_segment_hides_no_damage_in_another(run):
    rig = with_gaps(run, 4, 0, 0, 0, 0, 0, 0, segment_bytes=300)
    run(checkpoint(rig.log))
    rig.damage(rig.log.segments[1].path, 107, "flip")
    rig.reopen()
    with pytest.raises(DamagedLog, match="near byte 100"):
        rig.read(8, 11)


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_log_that_starts_afresh_inside_a_batch_takes_that_batch_and_no_other_from_before(run, is_checkpointed):
    rig = Rig(run)
    run(restart_at(rig.log, 12))
    batch = build_batch([Record(None, b"", START_MS + delta) for delta in range(5)])
    with pytest.raises(Refusal, match="cannot follow"):
        rig.write(batch, gap=-5)
    assert rig.write(batch, gap=-2, epoch=3) == 10
    stored = bytes(batch) + rig.append(epoch=3)
    with pytest.raises(Refusal, match="cannot follow"):
        rig.write(batch, gap=-2)
    if is_checkpointed:
        run(checkpoint(rig.log))
    log = rig.reopen()
    assert (log.start_offset, log.end_offset, log.epochs.starts, rig.read(13, 16)) == (12, 16, [(3, 12)], stored)
    assert rig.ask(lambda: log.find_timestamp(0)) == (12, START_MS + 2, 3)
    run(truncate(log, 13))
    assert (log.start_offset, log.end_offset, rig.reopen().size_bytes) == (12, 12, 0)


def test_gap_too_wide_for_an_index_is_refused(run):
    rig = with_gaps(run, 0, 2**31 - 1)
    with pytest.raises(Refusal, match="cannot follow"):
        rig.write(build_batch([Record(None, b"", START_MS)]), gap=2**31)
    assert rig.base_offsets() == [0, 1]


@pytest.mark.parametrize(("number", "offset"), [(1, 14), (1, 7), (2, 14)])
def test_changed_offset_at_a_segments_end_does_not_make_a_torn_tail_of_flushed_records(run, number, offset):
    """It lands past the flushed offset, just on it, or in the last segment."""
    rig = with_gaps(run, 2, 0, 0, 0, 0, 0, segment_bytes=200)
    run(flush(rig.log))
    rig.disk.open(rig.paths(".log")[number]).write(offset.to_bytes(8), 100)
    files = rig.segment_files()
    with pytest.raises(DamagedLog, match="byte 100"):
        rig.reopen()
    assert rig.segment_files() == files
