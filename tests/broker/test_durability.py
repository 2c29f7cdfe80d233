"""What a producer is told while the disk is slow to flush, full or failing."""

import resource

import pytest

from ottla.broker.connection import MAX_PARKED_REPLIES
from ottla.protocol import apis
from ottla.storage.errors import DiskFailure
from tests.support.disks import SwitchedDisk
from tests.support.waiting import wait_until
from tests.support.wire import Wire, batch_of, fetch_request, produce_request, values_in


@pytest.fixture
def disk():
    return SwitchedDisk()


@pytest.fixture
def broker(start_broker, disk):
    broker = start_broker(disk=disk)
    broker.connect().create_topic("t", configs={"flush.messages": 1})
    yield broker
    disk.may_sync.set()


def send(wire, batch, topic="t", **options):
    wire.send(apis.PRODUCE, produce_request(topic, batch, **options), 12)


def outcome(wire):
    result = wire.receive().responses[0].partition_responses[0]
    return result.error_code, result.base_offset


def wait_for_end_offset(broker, offset):
    wait_until(lambda: broker.partition("t").log.end_offset >= offset, "the appends")


@pytest.mark.parametrize("acks", [1, -1])
def test_pipelined_writes_append_at_once_and_share_the_fsync_that_they_wait_for(broker, wire, disk, acks):
    disk.may_sync.clear()
    send(wire, batch_of(b"v"), acks=acks)
    wait_until(lambda: disk.syncs_begun, "the first fsync")
    send(wire, batch_of(b"v"), "unknown")
    for _ in range(20):
        send(wire, batch_of(b"v"), acks=acks)
    wire.send(apis.FETCH, fetch_request("t", 0), 12)
    wait_for_end_offset(broker, 21)
    assert broker.connect().fetch("t", 0).records == b""
    assert not wire.has_reply()
    disk.may_sync.set()
    assert [outcome(wire) for _ in range(22)] == [(0, 0), (3, -1), *((0, offset) for offset in range(1, 21))]
    assert values_in(wire.receive().responses[0].partitions[0].records) == [b"v"] * 21
    assert disk.syncs_begun == 2


def test_a_duplicate_waits_like_its_original(broker, wire, disk):
    disk.may_sync.clear()
    batch, retrier = batch_of(b"v", producer_id=1, producer_epoch=0, base_sequence=0), broker.connect()
    send(wire, batch)
    wait_for_end_offset(broker, 1)
    send(retrier, batch)
    send(retrier, batch_of(b"behind the duplicate"))
    wait_for_end_offset(broker, 2)
    broker.connect().list_offset("t")
    assert not retrier.has_reply()
    disk.may_sync.set()
    assert [outcome(wire), outcome(retrier), outcome(retrier)] == [(0, 0), (0, 0), (0, 1)]


def test_parked_replies_are_bounded(broker, wire, disk):
    disk.may_sync.clear()
    count, request = MAX_PARKED_REPLIES + 50, produce_request("t", batch_of(b"v"))
    wire.socket.sendall(b"".join(wire.frame(apis.PRODUCE, request, 12) for _ in range(count)))
    wait_for_end_offset(broker, MAX_PARKED_REPLIES)
    broker.connect().list_offset("t")
    assert broker.partition("t").log.end_offset == MAX_PARKED_REPLIES
    disk.may_sync.set()
    assert [outcome(wire) for _ in range(count)] == [(0, offset) for offset in range(count)]


def test_a_flush_that_hangs_is_reported_as_an_unknown_outcome(broker, wire, disk):
    disk.may_sync.clear()
    send(wire, batch_of(b"v"))
    wait_until(lambda: disk.syncs_begun, "the fsync")
    broker.skip_clock(31_000)
    assert outcome(wire) == (7, -1)


def test_a_failed_fsync_stops_the_broker_and_acknowledges_nothing(broker, wire, disk):
    disk.fails_to_sync = True
    send(wire, batch_of(b"v"))
    assert wire.is_closed_by_broker()
    with pytest.raises(DiskFailure, match="cannot flush"):
        broker.stop()
    assert disk.syncs_begun == 1


def test_a_full_disk_fails_writes_until_there_is_space(broker, wire, disk):
    wire.produce("t", batch_of(b"before"))
    retried = batch_of(b"after", producer_id=1, producer_epoch=0, base_sequence=0)
    disk.is_full = True
    assert [wire.produce("t", retried, version=version).error_code for version in (3, 4)] == [6, 56]
    assert wire.produce("t", batch_of(bytes(5000))).error_code == 56
    assert [record.value for record in wire.read_all("t")] == [b"before"]
    disk.is_full = False
    assert wire.produce("t", retried).base_offset == 1
    assert [record.value for record in broker.restart().connect().read_all("t")] == [b"before", b"after"]


def test_a_real_process_outlives_a_file_size_limit(broker_process):
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can change another process's limits")
    pid, value = broker_process.process.pid, bytes(400_000)
    with Wire(broker_process.port) as wire:
        wire.create_topic("t")
        soft, hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1_000_000, hard))
        assert [wire.produce("t", batch_of(value)).error_code for _ in range(4)] == [0, 0, 56, 56]
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (soft, hard))
        assert wire.produce("t", batch_of(b"after")).base_offset == 2
    broker_process.kill()
    broker_process.start()
    with Wire(broker_process.port) as wire:
        assert [record.value for record in wire.read_all("t")] == [value, value, b"after"]
