"""Whose a data folder is, where partitions go, and when their folders are removed."""

import asyncio
import itertools
from random import Random

import pytest

from ottla.host.disk import SystemDisk
from ottla.host.tasks import Tasks
from ottla.protocol.batch import Record, build_batch
from ottla.storage.config import LogConfig
from ottla.storage.errors import DamagedLog, UnusableFolder
from ottla.storage.flushing import checkpoint
from ottla.storage.folders import DataFolders
from tests.simulation.disk import Crashed, MemoryDisk
from tests.storage.rig import host_on, placed

OLD_ID, NEW_ID = b"o" * 16, b"n" * 16


class Machine:
    """Starts one broker's folders after another on the same disk."""

    def __init__(self, run, disk, root):
        self.run, self.disk, self.root, self.folders = run, disk, root, None
        self._random = Random(0)

    def start(self, names="a", cluster_id="one", broker_id=1, revision=10):
        if self.folders:
            self.folders.unlock()
        self.tasks = Tasks()
        paths = [f"{self.root}/{name}" for name in names]
        self.folders = DataFolders(host_on(self.disk, random=self._random), self.tasks, paths)
        self.folders.lock()
        self.folders.claim(cluster_id, broker_id, revision)
        return self.folders

    def open(self, topic_id, number=0, topic="t"):
        return self.settle(lambda: self.folders.open(topic, (topic_id, number), LogConfig()))

    def write(self, topic_id, number=0, topic="t", value=b"x"):
        log = self.open(topic_id, number, topic)
        log.append(*placed(build_batch([Record(None, value, 1)]), log.end_offset), 1)
        self.run(checkpoint(log))
        log.close()
        return log

    def settle(self, call):
        """Makes the call on the loop, and waits for the deletions that it starts."""

        async def call_and_wait():
            result = call()
            result = await result if asyncio.iscoroutine(result) else result
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
            return result

        return self.run(call_and_wait())

    def partitions(self, name="a"):
        path = f"{self.root}/{name}"
        return [name for name in self.disk.list_folder(path) if self.disk.is_folder(f"{path}/{name}")]


@pytest.fixture
def machine(run, tmp_path):
    return Machine(run, SystemDisk(), tmp_path)


def test_folder_is_locked_against_a_broker_in_the_same_process(machine, run):
    first, second = machine.start(), Machine(run, machine.disk, machine.root)
    with pytest.raises(UnusableFolder, match="in use by another broker"):
        second.start()
    first.unlock()
    second.start()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("meta.properties", "version=1\ncluster.id=x\nnode.id=1\n", "written by Apache Kafka"),
        ("recovery-point-offset-checkpoint", "0\n0\n", "written by Apache Kafka"),
        ("t-0/00000000000000000000.log", "", "holds partitions but no meta.properties"),
        ("meta.properties", "ottla.format=2\n", "Upgrade Ottla"),
        ("meta.properties", "ottla.format=1\n", "is damaged"),
    ],
)
def test_folder_that_is_not_ours_to_read_is_refused_untouched(machine, tmp_path, name, content, message):
    path = tmp_path / "a" / name
    path.parent.mkdir(parents=True)
    path.write_text(content)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(UnusableFolder, match=message):
        machine.start("ba")
    assert (sorted(tmp_path.rglob("*")), path.read_text()) == (before, content)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cluster_id": "two"}, "belongs to cluster one"),
        ({"broker_id": 2}, "Set broker.id=1"),
        ({"revision": 11}, "revision 12, but the store ends at 11"),
        ({"names": "a"}, "used together with another folder"),
        ({"names": "ac"}, "used together with another folder"),
    ],
)
def test_folders_refuse_what_does_not_go_with_them(machine, change, message):
    machine.start("ab").record_revision(12)
    with pytest.raises(UnusableFolder, match=message):
        machine.start(**{"names": "ab", "revision": 12} | change)
    machine.start("ba", revision=12)


def test_new_partitions_go_to_the_folder_with_the_fewest_and_stay_there(machine):
    machine.start("ab")
    for number in range(4):
        machine.write(OLD_ID, number)
    machine.start("cba")
    assert [machine.open(OLD_ID, number).end_offset for number in range(6)] == [1, 1, 1, 1, 0, 0]
    assert [machine.partitions(name) for name in "abc"] == [["t-0", "t-2"], ["t-1", "t-3"], ["t-4", "t-5"]]


def test_folder_is_deleted_by_topic_id_and_not_by_name(machine):
    machine.start()
    machine.write(OLD_ID)
    folders = machine.start()
    machine.settle(lambda: folders.delete((NEW_ID, 0)))
    machine.settle(lambda: folders.keep_only({(OLD_ID, 0)}))
    assert machine.partitions() == ["t-0"]
    machine.settle(lambda: folders.keep_only({(NEW_ID, 0)}))
    assert machine.partitions() == []


def test_topic_with_the_longest_name_is_deleted_and_made_again(machine, tmp_path):
    folders, name = machine.start(), "x" * 249
    old = machine.write(OLD_ID, 99999, name, b"old")
    old.read(0, 1, 100, at_least_one=True)  # A late reader opens the file again.
    machine.settle(lambda: folders.delete((OLD_ID, 99999)))
    machine.write(NEW_ID, 99999, name, b"new")
    assert [b"new" in path.read_bytes() for path in tmp_path.glob("a/*/*.log")] == [True]


def test_power_cut_during_a_deletion_leaves_all_of_a_partition_or_none(run):
    for step in itertools.count(5):
        machine = Machine(run, MemoryDisk(Random(step)), "")
        machine.start()
        machine.write(OLD_ID)
        machine.disk.crash_at(step // 5, power_loss=True)
        try:
            machine.settle(lambda folders=machine.folders: folders.delete((OLD_ID, 0)))
            break
        except Crashed:
            machine.disk = machine.disk.restart()
        is_held = machine.start().holds((OLD_ID, 0))
        machine.settle(lambda folders=machine.folders: folders.keep_only({(OLD_ID, 0)}))
        assert machine.open(OLD_ID).end_offset == is_held
        assert machine.partitions() == ["t-0"]


def test_partition_that_a_full_disk_cannot_hold_is_made_later(run):
    machine = Machine(run, MemoryDisk(Random(0)), "")
    machine.start()
    machine.disk.capacity_bytes = machine.disk.used_bytes() + 10
    with pytest.raises(OSError, match="No space"):
        machine.open(OLD_ID)
    assert machine.partitions() == []
    machine.disk.capacity_bytes = None
    assert machine.write(OLD_ID).end_offset == 1


@pytest.mark.parametrize(("name", "position"), [("00000000000000000000.log", 30), ("partition.metadata", 25)])
def test_damaged_replica_is_kept_until_set_aside_and_then_only_its_newest_copy(machine, tmp_path, name, position):
    for value in (b"first", b"second"):
        machine.start()
        machine.write(OLD_ID, value=value)
        path = tmp_path / "a/t-0" / name
        path.write_bytes(path.read_bytes()[:position] + b"A" + path.read_bytes()[position + 1 :])
        folders = machine.start()
        machine.settle(lambda folders=folders: folders.keep_only({(OLD_ID, 0)}))
        with pytest.raises(DamagedLog):
            machine.open(OLD_ID)
        machine.settle(lambda folders=folders: folders.set_aside((OLD_ID, 0)))
        assert machine.open(OLD_ID).end_offset == 0
        assert [value in path.read_bytes() for path in tmp_path.glob("a/*.stray/*.log")] == [True]
        assert len(machine.partitions()) == 2


def test_nameless_folder_that_was_never_flushed_makes_way(machine, tmp_path):
    machine.start()
    (tmp_path / "a/t-0").mkdir()
    machine.start()
    assert machine.write(OLD_ID).end_offset == 1
    assert len(list(tmp_path.glob("a/*.stray"))) == 1
