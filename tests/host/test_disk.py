"""What a Disk promises, held against the real one and the one in memory alike."""

import errno
import os
from random import Random

import pytest

from ottla.host.disk import SystemDisk
from tests.simulation.disk import MemoryDisk


@pytest.fixture(params=["system", "memory"])
def disk(request, tmp_path):
    disk = SystemDisk() if request.param == "system" else MemoryDisk(Random(0))
    disk.make_folder(str(tmp_path))
    return disk


def test_file_is_read_written_and_cut_by_position(disk, tmp_path):
    file = disk.open(f"{tmp_path}/a", create=True)
    file.write(b"abc", 0)
    file.write(memoryview(b"xyz"), 5)
    file.sync()
    assert file.read(1, 100) == file.read_cached(1, 100) == b"bc\0\0xyz"
    assert file.read(8, 1) == file.read_cached(8, 1) == b""
    file.truncate(2)
    assert file.size() == disk.file_size(f"{tmp_path}/a") == 2
    assert disk.open(f"{tmp_path}/a", create=True).read(0, 9) == b"ab"


def test_missing_file_is_an_error_except_to_remove(disk, tmp_path):
    for call in (disk.open, disk.file_size, disk.list_folder, disk.sync_folder):
        with pytest.raises(FileNotFoundError):
            call(f"{tmp_path}/absent")
    disk.remove(f"{tmp_path}/absent")


def test_open_file_outlives_its_name(disk, tmp_path):
    old, new = disk.open(f"{tmp_path}/a", create=True), disk.open(f"{tmp_path}/b", create=True)
    old.write(b"old", 0)
    new.write(b"new", 0)
    disk.rename(f"{tmp_path}/b", f"{tmp_path}/a")
    assert disk.open(f"{tmp_path}/a").read(0, 9) == b"new"
    disk.remove(f"{tmp_path}/a")
    assert (old.read(0, 9), new.read(0, 9), disk.list_folder(str(tmp_path))) == (b"old", b"new", [])


def test_folders_are_made_listed_renamed_and_removed_whole(disk, tmp_path):
    disk.make_folder(f"{tmp_path}/x/z")
    disk.open(f"{tmp_path}/x/a", create=True)
    disk.rename(f"{tmp_path}/x", f"{tmp_path}/y")
    assert disk.list_folder(f"{tmp_path}/y") == ["a", "z"]
    assert [disk.is_folder(f"{tmp_path}/{name}") for name in ("x", "y/a", "y/z")] == [False, False, True]
    disk.remove_tree(f"{tmp_path}/y")
    assert disk.list_folder(str(tmp_path)) == []


def test_lock_excludes_within_a_process_until_it_is_released(disk, tmp_path):
    lock = disk.try_lock(f"{tmp_path}/.lock")
    assert disk.try_lock(f"{tmp_path}/.lock") is None
    lock.release()
    assert disk.try_lock(f"{tmp_path}/.lock") is not None


def test_descriptor_closes_with_the_last_reference(tmp_path):
    descriptor = SystemDisk().open(f"{tmp_path}/a", create=True).descriptor
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(descriptor)


def test_short_write_is_carried_on(tmp_path, monkeypatch):
    file, pwrite = SystemDisk().open(f"{tmp_path}/a", create=True), os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda descriptor, data, position: pwrite(descriptor, data[:2], position))
    file.write(b"abcde", 1)
    assert file.read(0, 9) == b"\0abcde"


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.skipif(not hasattr(os, "RWF_NOWAIT"), reason="only Linux tells cold from cached")
@pytest.mark.parametrize(
    ("preadv", "expected"), [(failing(errno.EAGAIN), None), (lambda *_: 1, None), (failing(errno.EOPNOTSUPP), b"abc")]
)
def test_read_is_cold_unless_all_is_cached_or_the_file_system_cannot_tell(tmp_path, monkeypatch, preadv, expected):
    file = SystemDisk().open(f"{tmp_path}/a", create=True)
    file.write(b"abc", 0)
    monkeypatch.setattr(os, "preadv", preadv)
    assert file.read_cached(0, 3) == expected


@pytest.mark.skipif(not hasattr(os, "fdatasync"), reason="macOS flushes with fcntl")
def test_folder_that_cannot_be_flushed_at_all_is_no_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.EINVAL))
    SystemDisk().sync_folder(str(tmp_path))
    monkeypatch.setattr(os, "fsync", failing(errno.EIO))
    with pytest.raises(OSError, match="Input/output error"):
        SystemDisk().sync_folder(str(tmp_path))
