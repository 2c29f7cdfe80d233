"""Which segments retention deletes, and what the log is afterwards."""

import errno

import pytest

from ottla.storage.flushing import checkpoint
from ottla.storage.retention import apply_retention
from tests.storage.rig import START_MS, Rig


def expire(rig, elapsed_ms=0):
    rig.clock.time_ms = START_MS + elapsed_ms
    rig.run(apply_retention(rig.log))
    return rig.base_offsets()


def test_segment_goes_once_its_newest_record_is_too_old(on_disk):
    rig = on_disk(segment_bytes=200, retention_ms=1000)
    for elapsed_ms in (50, 0, 900, 900, 0):
        rig.append(timestamp=START_MS + elapsed_ms)
    assert expire(rig, 1050) == [0, 2, 4]
    assert expire(rig, 1051) == [2, 4]  # The last is older, but the log has no holes.
    assert rig.base_offsets(".index") == rig.base_offsets(".timeindex") == [2, 4]
    assert rig.reopen().start_offset == 2


def test_size_limit_leaves_at_least_that_many_bytes(on_disk):
    rig = on_disk(segment_bytes=200, retention_bytes=400)
    rig.append(5)
    assert expire(rig) == [0, 2, 4]
    rig.append()
    assert expire(rig) == [2, 4]


@pytest.mark.parametrize("limit", [{"retention_ms": 10}, {"retention_bytes": 0}])
def test_offsets_and_producers_go_on_after_everything_has_expired(on_disk, limit):
    rig = on_disk(**limit)
    rig.append(records=3, producer_id=7, producer_epoch=0, base_sequence=0)
    assert expire(rig, 11) == expire(rig, 99) == [3]
    log = rig.reopen()
    assert (log.start_offset, log.high_watermark, log.end_offset, len(log.producers)) == (3, 3, 3, 1)
    stored = rig.append()
    assert rig.read(3, 4) == stored


def test_records_above_the_high_watermark_are_kept(on_disk):
    rig = on_disk(segment_bytes=200, retention_bytes=0)
    rig.append(6)
    rig.log.high_watermark = 3
    assert expire(rig) == [2, 4]


def test_reply_under_way_outlives_its_segment(on_disk):
    rig = on_disk(retention_bytes=0)
    stored = rig.append()
    reply = rig.log.read(0, 1, 100, at_least_one=True)
    assert expire(rig) == [1]
    assert reply.file.read(0, 100) == stored


def test_retention_frees_a_disk_too_full_for_a_new_segment(run):
    rig = Rig(run, segment_bytes=2000, retention_ms=10)
    rig.append(30)
    rig.disk.capacity_bytes = rig.disk.used_bytes()
    assert expire(rig, 11) == [20]
    assert expire(rig, 11) == [30]


def test_segments_that_could_not_be_deleted_go_with_the_next(run, monkeypatch):
    def refuse(path):
        raise OSError(errno.EMFILE, "Too many open files", path)

    rig = Rig(run, segment_bytes=100, retention_bytes=100)
    rig.append(3)
    with monkeypatch.context() as patch:
        patch.setattr(rig.disk, "sync_folder", refuse)
        with pytest.raises(OSError, match="Too many"):
            expire(rig)
    run(checkpoint(rig.log))
    rig.append()
    assert expire(rig) == [3]
