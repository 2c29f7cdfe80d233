"""Opening logs by the thousand: what each costs, and that none suffers for another."""

from collections import Counter
from random import Random

import pytest

from ottla.storage.config import LogConfig
from ottla.storage.errors import DamagedLog
from ottla.storage.files import LogFiles, read_file, write_file
from ottla.storage.flushing import checkpoint
from ottla.storage.recovery import open_logs
from tests.simulation.disk import MemoryDisk
from tests.storage.rig import Rig, host_on


class CountingDisk:
    def __init__(self, disk):
        self._disk, self.calls = disk, Counter()

    def __getattr__(self, name):
        self.calls[name] += 1
        return getattr(self._disk, name)


def rigs_with_checkpoints(run, count):
    disk = MemoryDisk(Random(0))
    rigs = [Rig(run, disk, f"/data/t-{number}") for number in range(count)]
    for number, rig in enumerate(rigs):
        rig.append(number + 1)
        run(checkpoint(rig.log))
    return disk, rigs


@pytest.mark.parametrize("tail", [0, 1])
def test_opening_a_small_log_lists_its_folder_once_opens_four_files_and_writes_nothing(run, tail):
    disk, rigs = rigs_with_checkpoints(run, 5)
    for rig in rigs:
        rig.append(tail)
    counting, operations = CountingDisk(disk), disk.operations
    logs = run(open_logs(LogFiles(host_on(counting)), [(rig.folder, LogConfig()) for rig in rigs]))
    assert [log.end_offset for log in logs] == [number + 1 + tail for number in range(5)]
    assert counting.calls == {"list_folder": 5, "open": 4 * 5, "file_size": 3 * 5}
    assert disk.operations == operations


def test_logs_that_cannot_be_opened_do_not_hold_back_those_opened_with_them(run):
    disk, rigs = rigs_with_checkpoints(run, 5)
    disk.remove_tree(rigs[0].folder)
    disk.open(rigs[1].log.segments[0].path).truncate(10)
    disk.open(rigs[3].log.segments[0].path).write(b"damage", 390)
    outcomes = run(open_logs(LogFiles(host_on(disk)), [(rig.folder, LogConfig()) for rig in rigs]))
    summary = [type(one) if isinstance(one, Exception) else one.end_offset for one in outcomes]
    assert summary == [FileNotFoundError, DamagedLog, 3, DamagedLog, 5]


def test_a_small_file_is_read_whole_and_replaced_whole_whatever_its_size():
    disk = MemoryDisk(Random(0))
    for size in (10_000, 4097, 4096, 4095, 0, 1):
        write_file(disk, "/file", content := Random(size).randbytes(size))
        assert read_file(disk, "/file") == content
