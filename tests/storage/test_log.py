"""Appending, rolling and reading, on the real disk."""

import psutil
import pytest

from ottla.storage.flushing import checkpoint
from tests.storage.rig import START_MS


def test_segment_rolls_before_it_would_pass_its_size(on_disk):
    rig = on_disk(segment_bytes=300)
    stored = rig.append(7)
    assert rig.base_offsets() == [0, 3, 6]
    assert list(rig.segment_files().values()) == [stored[:300], stored[300:600], stored[600:]]


def test_segment_rolls_by_the_age_of_its_first_record_also_after_a_restart(on_disk):
    rig = on_disk(segment_ms=1000)
    rig.append(timestamp=5000)
    rig.run(checkpoint(rig.log))
    rig.reopen()
    for timestamp in (6000, 6001, 7001, 7002):
        rig.append(timestamp=timestamp)
    assert rig.base_offsets() == [0, 2, 4]


def test_segment_without_timestamps_ages_by_the_clock(on_disk):
    rig = on_disk(segment_ms=1000)
    for elapsed_ms in (0, 1000, 1001):
        rig.clock.time_ms = START_MS + elapsed_ms
        rig.append(timestamp=-1)
    assert rig.base_offsets() == [0, 2]


def test_segment_rolls_when_its_index_is_full(on_disk):
    rig = on_disk(segment_index_bytes=24, index_interval_bytes=0)
    rig.append(9)
    assert rig.base_offsets() == [0, 4, 8]  # Three entries of eight bytes, and none for a segment's first batch.


@pytest.mark.parametrize("restarts", [False, True])
def test_every_offset_and_time_is_found_through_a_long_index(on_disk, restarts):
    rig = on_disk(index_interval_bytes=0)
    batches = [rig.append(timestamp=10 * offset) for offset in range(1300)]
    if restarts:
        rig.run(checkpoint(rig.log))
        rig.reopen()
    with rig.log.files.blocking():
        for offset in range(1299, 0, -1):
            assert rig.log.load(rig.log.read(offset, 1300, 1, at_least_one=True)) == batches[offset]
            assert rig.log.find_timestamp(10 * offset - 5) == (offset, 10 * offset, 0)


def test_open_files_are_bounded_and_a_reply_keeps_its_own(on_disk, tmp_path):
    def open_files():
        return sum(file.path.startswith(str(tmp_path)) for file in psutil.Process().open_files())

    rig = on_disk(max_open=3, segment_bytes=100)
    first = rig.append()
    reply = rig.log.read(0, 1, 100, at_least_one=True)
    rest = rig.append(20)
    assert rig.read_all() == first + rest
    assert open_files() == 3 + 1
    rig.log.close()
    assert open_files() == 1
    assert reply.file.read(reply.position, reply.size) == first
