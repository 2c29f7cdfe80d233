"""A real broker process that is short of memory, of file descriptors or of disk, while one client behaves well."""

import contextlib
import itertools
import os
import resource
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from ottla.protocol import apis
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from tests.support.processes import HOST, BrokerProcess
from tests.support.tools import require
from tests.support.waiting import wait_until
from tests.support.wire import Wire, batch_of, values_in

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it uses prlimit and namespaces")]

MIB = 1 << 20
MEMORY_CAP_BYTES = 512_000_000
STORAGE_ERROR = 56
BUSY_LOGS = {"log.flush.offset.checkpoint.interval.ms": 20, "log.retention.check.interval.ms": 20}


class Writer:
    """Remembers what was acknowledged."""

    def __init__(self, wire, topic="good"):
        self.wire, self.topic, self.acknowledged, self._numbers = wire, topic, [], itertools.count()
        wire.create_topic(topic, configs={"segment.bytes": MIB})

    def write(self, size):
        value = str(next(self._numbers)).encode().ljust(size)
        if not (result := self.wire.produce(self.topic, batch_of(value))).error_code:
            assert result.base_offset == len(self.acknowledged)
            self.acknowledged.append(value)
        return result.error_code

    def write_and_read(self, size):
        assert self.write(size) == 0
        assert values_in(self.wire.fetch(self.topic, len(self.acknowledged) - 1).records) == self.acknowledged[-1:]

    def check(self, wire):
        assert [record.value for record in wire.read_all(self.topic)] == self.acknowledged


@pytest.fixture
def crowd():
    """Sockets that close after the test. This process needs a descriptor for each."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        yield stack


def creation_error(wire, name):
    return wire.call(apis.CREATE_TOPICS, CreateTopicsRequest([NewTopic(name, 1, 1)])).topics[0].error_code


def is_at_rest(process):
    """A condition that a process which spins never meets, on a machine that has a core for it."""
    began_s, used_s = time.monotonic(), sum(process.cpu_times()[:2])
    return lambda: time.monotonic() - began_s > 0.3 + 3 * (sum(process.cpu_times()[:2]) - used_s)


def check_after_a_crash(broker, writer):
    assert "Traceback" not in broker.log
    broker.check_running()
    broker.kill()
    broker.start()
    with Wire(broker.port) as wire:
        writer.check(wire)


def test_a_good_client_works_on_in_512_mb_among_thousands_of_bad_ones(tmp_path, crowd):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 8000:
        pytest.skip("the limit on open files is below 8,000")
    broker = crowd.enter_context(BrokerProcess(tmp_path, {"socket.listen.backlog.size": 1024}))
    resource.prlimit(broker.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    writer = Writer(wire := crowd.enter_context(Wire(broker.port)))
    wire.create_topic("wide", width := 300)
    for index in range(width):  # Small enough to be copied into a response. From files, they would cost no memory.
        assert wire.produce("wide", batch_of(bytes(30_000)), index).error_code == 0

    idle = []
    for number in range(5000):
        idle.append(crowd.enter_context(Wire(broker.port)))
        if number % 500 == 499:
            assert idle[-1].describe_topic("good").error_code == 0
            writer.write_and_read(100)
    trickling = [crowd.enter_context(socket.create_connection((HOST, broker.port))) for _ in range(200)]
    for number, one in enumerate(trickling):
        one.sendall(struct.pack(">ihhih", (100, 30, 9, 3)[number % 4] * MIB, apis.PRODUCE.key, 9, 1, -1))
        one.setblocking(False)
    everything = FetchRequest(topics=[FetchTopic("wide", partitions=[FetchPartition(i) for i in range(width)])])
    for number in range(200):
        deaf = crowd.enter_context(Wire(broker.port))
        deaf.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        everything.min_bytes, everything.max_wait_ms = (1 << 30, 500) if number % 2 else (1, 0)
        deaf.socket.sendall(deaf.frame(apis.FETCH, everything, 12) * 4)

    rounds = itertools.count(1)

    def carry_on():
        piece = bytes(400_000 if (number := next(rounds)) < 7 else 1)  # Together, more than the cap.
        for one in trickling:
            with contextlib.suppress(OSError):
                one.send(piece)
        writer.write_and_read(900_000 if number % 4 == 0 else 100)
        return number > 12 and all(cause in broker.log for cause in ("max.request.bytes", "max.response.bytes"))

    wait_until(carry_on, "the broker to drop some of each kind", interval_s=0.05)
    writer.check(wire)
    assert all(one.describe_topic("good").error_code == 0 for one in idle[::250])
    status = Path(f"/proc/{broker.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) * 1024 < MEMORY_CAP_BYTES
    assert "Traceback" not in broker.log
    print("peak resident memory:", status.split("VmHWM:")[1].splitlines()[0])


def test_connections_cannot_take_the_descriptors_that_logs_need(tmp_path, crowd):
    broker = crowd.enter_context(BrokerProcess(tmp_path, BUSY_LOGS | {"socket.listen.backlog.size": 1024}))
    resource.prlimit(broker.process.pid, resource.RLIMIT_NOFILE, (200, 200))
    writer = Writer(wire := crowd.enter_context(Wire(broker.port)))
    with contextlib.ExitStack() as flood:
        assert [flood.enter_context(Wire(broker.port)) for _ in range(300)][-1].is_closed_by_broker()
        assert "ulimit -n" in broker.log
        assert creation_error(wire, "another") == 0
        for _ in range(8):
            writer.write_and_read(400_000)

    def is_let_in():
        with contextlib.suppress(ConnectionError), Wire(broker.port) as late:
            return late.describe_topic("another").partitions

    wait_until(is_let_in, "room for a connection")
    check_after_a_crash(broker, writer)


def test_with_no_descriptor_at_all_it_waits_without_spinning_and_resumes(tmp_path, crowd):
    broker = crowd.enter_context(BrokerProcess(tmp_path, BUSY_LOGS | {"broker.session.timeout.ms": 600}))
    writer, pid = Writer(wire := crowd.enter_context(Wire(broker.port))), broker.process.pid
    writer.write_and_read(100)
    _, hard = limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, hard))
    (late := crowd.enter_context(Wire(broker.port))).send(apis.METADATA, apis.METADATA.request([]))
    wait_until(lambda: "cannot accept" in broker.log, "the broker to notice")
    wait_until(is_at_rest(psutil.Process(pid)), "the broker to rest")
    wait_until(lambda: writer.write(400_000) == STORAGE_ERROR, "a roll to fail")
    wait_until(lambda: "cannot tend" in broker.log, "a checkpoint to fail")
    assert creation_error(wire, "another") != 0
    assert not late.has_reply()

    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert late.receive().brokers
    wait_until(lambda: writer.write(400_000) == 0, "writes to resume")
    assert creation_error(wire, "another") == 0
    assert broker.log.count("cannot accept") == 1
    check_after_a_crash(broker, writer)


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 8 MiB. It is mounted in the namespace of a process that only waits, and goes with it."""
    (folder := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && exec cat'
    command = [require("unshare"), "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        if not keeper.stdout.readline():
            pytest.skip("this machine lets no test mount a file system")
        enter = (require("nsenter"), f"--target={keeper.pid}", "--user", "--mount", "--preserve-credentials")
        yield folder, Path(f"/proc/{keeper.pid}/root{folder}"), enter


def test_a_full_disk_refuses_writes_serves_reads_and_resumes(tmp_path, small_disk, crowd):
    inside, outside, enter = small_disk
    broker = BrokerProcess(tmp_path, BUSY_LOGS, program=(*enter, sys.executable, "-m", "ottla"))
    broker.data_dir = inside / "data"
    crowd.enter_context(broker)
    writer, numbers = Writer(wire := crowd.enter_context(Wire(broker.port))), itertools.count()
    (ballast := outside / "ballast").write_bytes(bytes(2 * MIB))
    for size in (300_000, 3000, 30):  # Down to the last page.
        wait_until(lambda size=size: writer.write(size) == STORAGE_ERROR, "the disk to fill", interval_s=0)
    assert os.statvfs(outside).f_bavail < 8
    wait_until(lambda: creation_error(wire, f"topic-{next(numbers)}"), "the metadata store to fail")
    writer.check(wire)

    ballast.unlink()
    wait_until(lambda: writer.write(300_000) == 0, "writes to resume")
    assert creation_error(wire, "later") == 0
    check_after_a_crash(broker, writer)


@pytest.mark.parametrize(("limit", "is_warned"), [(256, True), (1024, False)])
def test_a_start_with_too_few_descriptors_for_many_partitions_is_warned(tmp_path, limit, is_warned):
    program = ("sh", "-c", f'ulimit -n {limit} && exec "$@"', "sh", sys.executable, "-m", "ottla")
    with BrokerProcess(tmp_path, program=program) as broker:
        assert (f"only {limit} files may be open" in broker.log) == is_warned
