"""What a log says of transactions: its stable offset, its aborted index and its producers, also after faults."""

import struct

import pytest

from ottla.protocol.batch import HEADER_BYTES, TRANSACTIONAL, Record, build_batch, read_header
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Marker, build_marker
from ottla.storage import transactions as transactions_module
from ottla.storage.files import read_file
from ottla.storage.flushing import checkpoint
from ottla.storage.retention import delete_before
from ottla.storage.truncation import truncate
from tests.storage.rig import START_MS, Rig
from tests.support.batches import altered


def data(producer_id, sequence=0, epoch=0, attributes=TRANSACTIONAL):
    producer = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
    return build_batch([Record(None, b"value", START_MS)], attributes=attributes, **producer)


def marker(producer_id, commits=False, epoch=0, coordinator_epoch=0):
    return build_marker(Marker(producer_id, epoch, coordinator_epoch, commits), START_MS + 1)


def stable_at(log, high_watermark):
    log.high_watermark = high_watermark
    return log.last_stable_offset


def refusal(log, batch):
    with pytest.raises(Refusal) as raised:
        log.producers.find_duplicate(read_header(batch), log.end_offset)
    return raised.value.code


@pytest.mark.parametrize("restart", [None, "killed", "checkpointed"])
def test_transaction_holds_the_stable_offset_until_its_marker_is_committed(run, restart):
    rig = Rig(run)
    rig.append()
    for batch in (data(1), data(2), marker(1, commits=True), data(3), marker(2)):
        rig.write(batch)
    if restart == "checkpointed":
        run(checkpoint(rig.log))
    log = rig.reopen() if restart else rig.log
    assert [stable_at(log, offset) for offset in range(1, 7)] == [1, 1, 1, 2, 2, 4]


def test_stable_offset_is_not_below_the_start(run):
    rig = Rig(run)
    rig.write(data(1))
    rig.append(3)
    run(delete_before(rig.log, 2))
    assert rig.reopen().last_stable_offset == 2


def test_markers_beyond_the_bound_hold_readers_back_longer_and_never_less(run, monkeypatch):
    monkeypatch.setattr(transactions_module, "_MAX_UNCOMMITTED_MARKERS", 2)
    rig = Rig(run)
    for sequence in range(4):
        rig.write(data(1, sequence))
        rig.write(marker(1))
    assert [stable_at(rig.log, offset) for offset in (1, 2, 4, 7, 8)] == [0, 2, 2, 2, 8]


def test_truncating_a_marker_opens_its_transaction_again(run):
    rig = Rig(run)
    for batch in (data(1), marker(1, epoch=1, coordinator_epoch=5)):
        rig.write(batch)
    run(checkpoint(rig.log))
    run(truncate(log := rig.reopen(), 1))
    producer = log.producers.get(1)
    assert (producer.epoch, producer.coordinator_epoch, producer.transaction_start_offset) == (0, -1, 0)
    rig.write(marker(1, commits=True))
    assert rig.aborted(0)[1] == []


@pytest.mark.parametrize("restarts", [False, True])
def test_marker_makes_a_producer_known_and_a_higher_epoch_begins_at_zero(run, restarts):
    rig = Rig(run)
    for batch in (marker(1, epoch=3, coordinator_epoch=7), data(2), marker(2, epoch=1), data(3), marker(3), data(3, 1)):
        rig.write(batch)
    if restarts:
        run(checkpoint(rig.log))
        rig.reopen()
    log = rig.log
    assert {
        id_: (p.epoch, p.coordinator_epoch, p.transaction_start_offset, p.last_sequence, p.last_timestamp - START_MS)
        for id_, p in log.producers.items()
    } == {1: (3, 7, -1, -1, 1), 2: (1, 0, -1, -1, 1), 3: (0, 0, 5, 1, 0)}
    assert log.producers.find_duplicate(read_header(data(2, 0, epoch=1)), log.end_offset) is None
    assert refusal(log, data(2, 1, epoch=1)) == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert refusal(log, data(2, 1, epoch=0)) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert refusal(log, data(3, 2, attributes=0)) == ErrorCode.INVALID_TXN_STATE


def test_emptied_batches_keep_epoch_and_sequence_and_open_nothing(run):
    rig = Rig(run)
    rig.write(altered(data(1, 8)[:HEADER_BYTES], record_count=0), gap=3)
    rig.write(altered(marker(2, epoch=4)[:HEADER_BYTES], record_count=0))
    assert (rig.log.producers.get(1).last_sequence, rig.log.producers.get(2).epoch) == (8, 4)
    assert stable_at(rig.log, 5) == 5


def test_producer_with_an_open_transaction_is_never_forgotten(run):
    rig = Rig(run, max_producers=2)
    for batch in (data(1), data(2, attributes=0), data(3)):
        rig.write(batch)
    rig.log.producers.forget_silent_since(START_MS + 1)
    assert [id_ for id_, _ in rig.log.producers.items()] == [1, 3]
    assert refusal(rig.log, data(4)) == ErrorCode.THROTTLING_QUOTA_EXCEEDED


def test_marker_that_does_not_fit_changes_nothing(run):
    rig = Rig(run)
    rig.write(data(1))
    rig.disk.capacity_bytes = rig.disk.used_bytes() + 10
    with pytest.raises(OSError, match="No space"):
        rig.write(marker(1, epoch=1))
    assert (rig.log.producers.get(1).epoch, stable_at(rig.log, 1), rig.aborted(0)[1]) == (0, 0, [])


@pytest.mark.parametrize("how", [None, "remove", "cut", "flip", "zero"])
def test_aborted_index_is_kafkas_and_is_rebuilt_from_its_segment_alone(run, how):
    rig = Rig(run, segment_bytes=250)
    for batch in (data(1), data(2), data(3), marker(2), marker(3, commits=True), marker(1), data(4), data(4, 1)):
        rig.write(batch)
    run(checkpoint(rig.log))
    (path,) = rig.paths(".txnindex")
    if how:
        rig.damage(path, 9, how)
    for snapshot in rig.paths(".snapshot"):
        rig.disk.remove(snapshot)
    rig.reopen()
    assert rig.aborted(0)[1] == [(2, 1), (1, 0)]
    assert rig.aborted(4)[1] == [(1, 0)]
    assert rig.aborted(6)[1] == []
    assert list(struct.iter_unpack(">hqqqq", read_file(rig.disk, path))) == [(0, 2, 1, 3, 0), (0, 1, 0, 5, 6)]


def test_list_of_aborts_and_its_cost_do_not_grow_with_the_log(run):
    rig = Rig(run, segment_bytes=200_000, index_interval_bytes=200)
    for sequence in range(3000):
        rig.write(data(1, sequence))
        rig.write(marker(1))
    run(checkpoint(rig.log))
    for offset in (0, 2000, 5990):
        before = rig.disk.bytes_read
        _, aborted = rig.aborted(offset, max_bytes=300)
        assert aborted[:2] == [(1, offset), (1, offset + 2)]
        assert len(aborted) <= 5
        assert rig.disk.bytes_read - before < 40_000
