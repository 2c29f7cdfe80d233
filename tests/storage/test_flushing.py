"""What a flush and a checkpoint promise, also on a disk that is full or failing."""

import contextlib
import errno
from random import Random

import pytest

from ottla.storage.errors import DiskFailure
from ottla.storage.flushing import checkpoint, flush, needs_checkpoint
from ottla.storage.retention import apply_retention
from ottla.storage.truncation import restart_at, truncate
from tests.simulation.disk import MemoryDisk, MemoryFile
from tests.storage.rig import Rig


def test_records_are_unsettled_from_the_nth_until_the_flush(run):
    rig = Rig(run, flush_messages=3)
    rig.append(2)
    assert rig.log.settled_offset == 2
    rig.append()
    assert rig.log.settled_offset == 0
    run(flush(rig.log))
    assert rig.log.settled_offset == 3


def test_idle_log_needs_no_checkpoint(run):
    rig = Rig(run)
    assert not needs_checkpoint(rig.log)
    rig.append()
    assert needs_checkpoint(rig.log)
    run(checkpoint(rig.log))
    assert not needs_checkpoint(rig.log)
    assert not needs_checkpoint(rig.reopen())


@pytest.mark.parametrize("job", [flush, checkpoint])
def test_failed_fsync_is_no_error_to_retry(run, monkeypatch, job):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    rig = Rig(run)
    rig.append()
    monkeypatch.setattr(MemoryFile, "sync", fail)
    with pytest.raises(DiskFailure, match="cannot flush"):
        run(job(rig.log))
    assert rig.log.flushed_offset == 0


def test_failed_write_does_not_come_back_to_hide_later_flushed_records(run):
    for seed in range(40):
        rig = Rig(run, MemoryDisk(Random(seed)), segment_bytes=250)
        stored = rig.append()
        run(flush(rig.log))
        rig.disk.capacity_bytes = rig.disk.used_bytes() + 50
        with pytest.raises(OSError, match="No space"):
            rig.append()
        rig.disk.capacity_bytes = None
        stored += rig.append(records=3)  # It rolls.
        run(flush(rig.log))
        rig.disk.crash(power_loss=True)
        rig.reopen()
        assert rig.read_all() == stored


def test_disk_that_fills_at_any_write_keeps_the_log_whole(on_disk, monkeypatch):
    rig = on_disk(segment_bytes=200, index_interval_bytes=0, retention_bytes=300)
    file_type, writes_left = type(rig.disk.open(rig.log.segments[0].path)), 0
    write = file_type.write

    def write_until_full(file, data, position):
        nonlocal writes_left
        writes_left -= 1
        write(file, data if writes_left >= 0 else data[: len(data) // 2], position)
        if writes_left < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(file_type, "write", write_until_full)
    monkeypatch.setattr(file_type, "sync", lambda _: None)  # No power is lost here, so none need be waited for.
    monkeypatch.setattr(rig.disk, "sync_folder", lambda _: None)
    for writes in range(1000):
        writes_left = 1000
        rig.run(restart_at(rig.log, 0))
        writes_left, stored = writes, b""
        for job in [*[None] * 3, flush, checkpoint, *[None] * 3, apply_retention, lambda log: truncate(log, 5)]:
            with contextlib.suppress(OSError):
                if job is None:
                    stored += rig.append()
                else:
                    rig.run(job(rig.log))
        start, end, has_filled = rig.log.start_offset, rig.log.end_offset, writes_left < 0
        assert end in (len(stored) // 100, 5)
        assert rig.read_all() == b"".join(rig.segment_files().values()) == stored[100 * start : 100 * end]
        rig.reopen()  # Still full.
        assert rig.read_all() == stored[100 * start : 100 * end]
        if not has_filled:
            break
    assert (start, end) == (2, 5)
