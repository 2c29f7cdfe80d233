"""How much a start reads, and what it makes of a folder that a crash left behind."""

from random import Random

import pytest

from ottla.protocol.batch import Record, build_batch
from ottla.storage.checkpoint import FORMAT, Checkpoint, write_checkpoint
from ottla.storage.errors import UnusableFolder
from ottla.storage.flushing import checkpoint
from tests.simulation.disk import MemoryDisk
from tests.storage.rig import START_MS, Rig, placed


def test_start_reads_little_but_the_unflushed_tail(run):
    rig = Rig(run, segment_bytes=200_000)
    rig.append(5000)
    run(checkpoint(rig.log))
    assert rig.reopen().end_offset == 5000
    clean_bytes = rig.disk.bytes_read
    assert clean_bytes < 8000
    tail = rig.append(30)
    assert rig.reopen().end_offset == 5030
    assert rig.disk.bytes_read == clean_bytes + len(tail)


def test_batch_larger_than_one_read_is_recovered(on_disk):
    rig = on_disk()
    stored = rig.append()
    large, header = placed(build_batch([Record(None, bytes(3 << 20), START_MS)]), 1)
    rig.log.append(large, header, START_MS)
    stored += bytes(large) + rig.append()
    rig.reopen()
    assert rig.read_all() == stored


def test_high_watermark_is_that_of_the_checkpoint(on_disk):
    rig = on_disk()
    rig.append(3)
    rig.log.high_watermark = 2
    rig.run(checkpoint(rig.log))
    rig.append()
    assert (rig.reopen().high_watermark, rig.log.flushed_offset, rig.log.end_offset) == (2, 3, 4)


def test_log_that_was_never_flushed_cannot_lose_its_start_and_keep_the_rest(run):
    for seed in range(60):
        rig = Rig(run, MemoryDisk(Random(seed)), segment_bytes=100)
        rig.disk.sync_folder("/data")
        stored = rig.append(3)
        rig.disk.crash(power_loss=True)
        assert rig.reopen().start_offset == 0
        assert stored.startswith(rig.read_all())


def test_empty_log_does_without_its_segment(run):
    rig = Rig(run)
    run(checkpoint(rig.log))
    rig.disk.remove(rig.log.segments[0].path)
    assert rig.reopen().end_offset == 0


def test_a_file_whose_name_is_too_large_for_an_offset_is_no_segment(on_disk):
    rig = on_disk()
    stored = rig.append(3)
    rig.disk.open(f"{rig.folder}/{2**63:020d}.log", create=True)
    assert (rig.reopen().end_offset, rig.read_all()) == (3, stored)


def test_checkpoint_of_a_newer_format_is_refused(run):
    rig = Rig(run)
    write_checkpoint(rig.disk, rig.folder, Checkpoint(FORMAT + 1))
    with pytest.raises(UnusableFolder, match="Upgrade Ottla"):
        rig.reopen()
