"""The faults that the disk in memory brings about: tests that lean on it prove nothing if it is too kind."""

from random import Random

import pytest

from ottla.storage.files import read_file
from tests.simulation.disk import Crashed, MemoryDisk


def disk_with_flushed_file(seed=0):
    disk = MemoryDisk(Random(seed))
    file = disk.open("/a", create=True)
    file.write(b"F", 0)
    file.sync()
    disk.sync_folder("/")
    return disk, file


def after_power_cuts(change):
    """What the disk holds afterwards, for each of many seeds."""
    outcomes = []
    for seed in range(300):
        disk, file = disk_with_flushed_file(seed)
        change(disk, file)
        disk.crash(power_loss=True)
        disk = disk.restart()
        outcomes.append(tuple((name, read_file(disk, f"/{name}")) for name in disk.list_folder("/")))
    return outcomes


def test_power_cut_keeps_loses_tears_or_holes_what_was_not_flushed():
    def append(_, file):
        file.write(b"12", 1)
        file.write(b"34", 3)

    outcomes = after_power_cuts(append)
    contents = {content for ((_, content),) in outcomes}
    assert contents >= {b"F", b"F1", b"F12", b"F1234", b"F\0\x0034"}
    assert all(content.startswith(b"F") for content in contents)
    assert outcomes == after_power_cuts(append)


def test_power_cut_keeps_or_loses_each_name_but_never_half_a_rename():
    def rename_and_create(disk, _):
        disk.rename("/a", "/b")
        disk.open("/c", create=True).sync()

    names = {"".join(name for name, _ in outcome) for outcome in after_power_cuts(rename_and_create)}
    assert names == {"a", "b", "ac", "bc"}


def test_power_cut_can_undo_a_removal_or_a_truncation():
    assert set(after_power_cuts(lambda disk, _: disk.remove("/a"))) == {(), (("a", b"F"),)}
    assert set(after_power_cuts(lambda _, file: file.truncate(0))) == {(("a", b""),), (("a", b"F"),)}


def test_kill_revokes_files_and_locks_and_loses_nothing():
    disk, file = disk_with_flushed_file()
    disk.try_lock("/.lock")
    disk.crash_at(2, power_loss=False)
    file.write(b"1", 1)
    for call in (lambda: file.write(b"2", 2), file.size, lambda: disk.remove("/a")):
        with pytest.raises(Crashed):
            call()
    disk = disk.restart()
    assert read_file(disk, "/a") == b"F1"
    assert disk.try_lock("/.lock") is not None


def test_full_disk_takes_the_part_of_a_write_that_fits():
    disk, file = disk_with_flushed_file()
    disk.capacity_bytes = 3
    for call in (lambda: file.write(b"1234", 1), lambda: disk.open("/b", create=True)):
        with pytest.raises(OSError, match="No space left"):
            call()
    file.write(b"G", 0)
    assert file.read(0, 9) == b"G12"
