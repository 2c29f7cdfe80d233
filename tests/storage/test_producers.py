"""Which batches of an idempotent producer are taken, recognised as retries, or refused."""

import pytest

from ottla.protocol.batch import Record, build_batch
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.storage.producers import Producers
from tests.storage.rig import placed

LAST_SEQUENCE = 2**31 - 1


def header(sequence, records=1, offset=0, epoch=0, producer_id=1):
    values = [Record(None, b"", 5)] * records
    return placed(build_batch(values, producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence), offset)[1]


def refusal(producers, batch, log_end_offset=99):
    with pytest.raises(Refusal) as raised:
        producers.find_duplicate(batch, log_end_offset)
    return raised.value.code


@pytest.mark.parametrize(("records", "following"), [(2, 0), (5, 3)])
def test_sequence_wraps_around_also_in_a_snapshot(records, following):
    live = Producers()
    live.note(last := header(LAST_SEQUENCE - 1, records, offset=40), 0)
    for producers in (live, Producers.from_snapshot(live.snapshot(), 0)):
        assert producers.find_duplicate(header(following), 99) is None
        assert producers.find_duplicate(last, 99) == (LAST_SEQUENCE - 1, records - 1, 40, 5)
        assert refusal(producers, header(following + 1)) == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER


def test_new_epoch_begins_at_zero_and_fences_the_old():
    producers = Producers()
    producers.note(header(0, epoch=1), 0)
    assert producers.find_duplicate(header(0, epoch=2), 99) is None
    assert refusal(producers, header(1, epoch=2)) == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert refusal(producers, header(1, epoch=0)) == ErrorCode.INVALID_PRODUCER_EPOCH


def test_unknown_producer_may_begin_anywhere_except_in_a_log_never_written():
    assert Producers().find_duplicate(header(7), 99) is None
    assert refusal(Producers(), header(7), log_end_offset=0) == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER


def test_producers_silent_longest_are_forgotten_first():
    producers = Producers()
    producers.max_count = 2

    def known():
        return [id_ for id_ in (1, 2, 3) if producers.find_duplicate(header(0, producer_id=id_), 99)]

    for now_ms, (producer_id, sequence) in enumerate([(1, 0), (2, 0), (1, 1), (3, 0)]):
        producers.note(header(sequence, producer_id=producer_id), now_ms)
    assert known() == [1, 3]
    producers.forget_silent_since(2)
    assert known() == [3]
