"""Cutting a follower's log and starting it afresh, with a crash or a close at every step."""

import asyncio
import itertools
from random import Random

import pytest

from ottla.storage.flushing import checkpoint, flush
from ottla.storage.truncation import restart_at, truncate
from tests.simulation.disk import Crashed, MemoryDisk
from tests.storage.rig import Rig

JOBS = [(truncate, 4), (truncate, 6), (restart_at, 0), (restart_at, 2), (restart_at, 50)]


def flushed_log(run, seed=0):
    """Offsets 2 to 10, in segments of two."""
    rig = Rig(run, MemoryDisk(Random(seed)), segment_bytes=200, index_interval_bytes=0)
    run(restart_at(rig.log, 2))
    stored = b"".join(rig.append(producer_id=1, producer_epoch=0, base_sequence=sequence) for sequence in range(8))
    run(checkpoint(rig.log))
    return rig, stored


def test_cut_falls_before_the_batch_that_holds_the_offset(on_disk):
    rig = on_disk(segment_bytes=400, flush_messages=1)
    kept = rig.append(records=3, epoch=1)
    rig.append(3, records=3, epoch=2)
    rig.run(checkpoint(log := rig.log))
    rig.run(truncate(log, 5))
    assert (log.end_offset, log.high_watermark, log.flushed_offset, log.settled_offset) == (3, 3, 3, 3)
    assert log.epochs.starts == [(1, 0)]
    assert list(rig.segment_files().values()) == [kept]
    assert rig.base_offsets(".snapshot") == [3]


def test_short_cut_reads_only_from_the_snapshot_before_the_high_watermark(run):
    rig = Rig(run)
    for sequence in range(3000):
        rig.append(producer_id=1, producer_epoch=0, base_sequence=sequence)
        if sequence in (2950, 2999):
            rig.log.high_watermark -= 5 if sequence == 2999 else 0
            run(checkpoint(rig.log))
    before = rig.disk.bytes_read
    run(truncate(rig.log, 2997))
    assert rig.disk.bytes_read - before < 40_000 < rig.log.size_bytes


def test_reply_under_way_outlives_a_restart_of_the_log(on_disk):
    rig = on_disk()
    stored = rig.append()
    reply = rig.log.read(0, 1, 100, at_least_one=True)
    rig.run(restart_at(rig.log, 0))
    rig.append(epoch=9)
    assert reply.file.read(0, 100) == stored


@pytest.mark.parametrize(("job", "offset"), JOBS)
def test_power_cut_at_any_step_leaves_a_prefix_or_the_result(run, job, offset):
    for step in itertools.count(4):
        rig, stored = flushed_log(run, seed=step)
        rig.disk.crash_at(step // 4, power_loss=True)
        try:
            run(job(rig.log, offset))
            break
        except Crashed:
            log = rig.reopen()
        assert stored.startswith(rig.read_all())
        if job is truncate:
            assert (log.start_offset, log.end_offset >= offset) == (2, True)
        else:
            assert log.start_offset == 2 or log.start_offset == log.end_offset == offset
    rig.disk.crash(power_loss=True)
    assert rig.reopen().end_offset == offset


@pytest.mark.parametrize(("job", "offset"), JOBS)
def test_close_at_any_step_leaves_the_log_whole_or_cut(run, job, offset):
    async def close_meanwhile(log, turns):
        jobs = asyncio.gather(job(log, offset), flush(log), checkpoint(log))
        for _ in range(turns):
            await asyncio.sleep(0)
        log.close()
        await jobs

    ends = set()
    for turns in range(16):
        rig, stored = flushed_log(run)
        run(close_meanwhile(rig.log, turns))
        ends.add(rig.reopen().end_offset)
        assert stored.startswith(rig.read_all())
    assert ends == {10, offset}
