"""Which batches may be stored, and the code for each that may not."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ottla.protocol.batch import (
    CONTROL,
    HEADER_BYTES,
    LOG_APPEND_TIME,
    TRANSACTIONAL,
    Record,
    build_batch,
    has_valid_crc,
    read_header,
    read_records,
)
from ottla.protocol.compression import Compression
from ottla.protocol.errors import Refusal
from ottla.protocol.records import build_records
from ottla.protocol.validation import BatchRules, TooMuchWork, validate
from tests.support.batches import CODECS, altered, bomb, with_raw_body
from tests.support.mutations import mutated
from tests.support.wire import batch_of

NOW_MS = 1_700_000_000_000
GOOD = bytes(batch_of(b"a", b"b", timestamp=NOW_MS))


def check(batch, **rules):
    return validate(memoryview(bytearray(batch)), BatchRules(**rules), NOW_MS)


def refusal(batch, **rules):
    with pytest.raises(Refusal) as raised:
        check(batch, **rules)
    return raised.value


def timed(*timestamps, codec=Compression.NONE):
    return build_batch([Record(None, b"v", timestamp) for timestamp in timestamps], codec)


WRONG = {
    "bad crc": (GOOD[:-2] + b"c\0", 2),
    "no batch": (b"", 87),
    "cut short": (GOOD[:-1], 87),
    "two batches": (GOOD * 2, 87),
    "old format": (altered(GOOD, magic=1), 87),
    "base offset": (altered(GOOD, base_offset=5), 87),
    "count too high": (altered(GOOD, record_count=3, last_offset_delta=2), 87),
    "count enormous": (altered(GOOD, record_count=2**31 - 1, last_offset_delta=2**31 - 2), 87),
    "count too low": (altered(GOOD, record_count=1, last_offset_delta=0), 87),
    "no records": (altered(GOOD[:HEADER_BYTES], record_count=0, last_offset_delta=-1), 87),
    "offsets beyond the count": (altered(GOOD, last_offset_delta=9), 87),
    "record out of place": (with_raw_body(build_records([(1, 0, None, b"v", [])])), 87),
    "control": (altered(GOOD, attributes=CONTROL), 87),
    "transactional without a producer": (altered(GOOD, attributes=TRANSACTIONAL), 87),
    "producer without sequence": (altered(GOOD, producer_id=1, producer_epoch=0), 87),
    "unknown codec": (altered(GOOD, attributes=5), 87),
    **{f"not {codec.name}": (altered(GOOD, attributes=codec), 87) for codec in CODECS},
}


@pytest.mark.parametrize(("batch", "code"), WRONG.values(), ids=WRONG)
def test_a_wrong_batch_gets_its_code(batch, code):
    assert refusal(batch).code == code


def test_the_size_limit_is_inclusive_and_on_the_batch_as_compressed():
    overhead = len(batch_of(bytes(1_048_000))) - 1_048_000
    assert len(check(batch_of(bytes(1_048_588 - overhead), timestamp=0))[0]) == 1_048_588
    assert refusal(batch_of(bytes(1_048_589 - overhead), timestamp=0)).code == 10
    compressed = batch_of(bytes(2_000_000), codec=Compression.LZ4, timestamp=0)
    assert check(compressed)[0] == compressed
    assert refusal(compressed, compression=Compression.NONE).code == 10
    assert refusal(compressed, max_inflated_record_bytes=1_000_000).code == 87


@pytest.mark.parametrize("codec", Compression)
def test_an_unset_max_timestamp_is_recomputed(codec):
    complete = timed(5, 9, 2, codec=codec)
    assert check(altered(complete, max_timestamp=-1))[0] == complete


def test_timestamps_out_of_range_are_named_but_an_absent_one_is_allowed():
    hour = 3_600_000
    refused = refusal(timed(NOW_MS + hour, NOW_MS + hour + 1, -1, NOW_MS - 10, NOW_MS - 11), max_age_ms=10)
    assert (refused.code, [culprit.batch_index for culprit in refused.culprits]) == (32, [1, 4])
    assert check(timed(*[-1] * 30_000), max_age_ms=10)[1].max_timestamp == -1


def test_a_producer_cannot_claim_append_time():
    claiming = altered(GOOD, attributes=LOG_APPEND_TIME)
    assert check(claiming)[0] == GOOD
    assert refusal(claiming, uses_append_time=True).code == 32


@pytest.mark.parametrize("rules", [{"requires_keys": True}, {"max_age_ms": 1}])
def test_naming_the_records_at_fault_does_not_build_them(rules):
    batch = build_batch([Record(None, None, 0, [(b"", None)] * 30_000)])
    tracemalloc.start()
    try:
        assert [culprit.batch_index for culprit in refusal(batch, **rules).culprits] == [0]
        assert tracemalloc.get_traced_memory()[1] < 3 * len(batch)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("codec", CODECS)
def test_inflation_stops_at_the_callers_allowance_and_at_the_limit(codec):
    batch = bomb(codec, 100_000)
    with pytest.raises(TooMuchWork):
        validate(batch, BatchRules(), NOW_MS, max_work_bytes=99_999)
    assert refusal(batch, max_inflated_bytes=99_999).code == 10


@settings(max_examples=settings.default.max_examples * 8)
@given(st.sampled_from(Compression), st.booleans(), st.sampled_from([None, *Compression]), st.data())
def test_a_damaged_batch_is_refused_or_can_be_read_back(codec, strict, stored_as, data):
    valid = build_batch([Record(b"key", b"value" * 5, NOW_MS, [(b"h", None)])] * 2, codec)
    batch = data.draw(mutated(valid))
    if len(batch) >= HEADER_BYTES:
        batch = altered(batch)  # With a CRC that matches, the damage reaches the parsers.
    rules = {"requires_keys": True, "max_age_ms": 1000} if strict else {}
    try:
        stored, header = check(batch, compression=stored_as, **rules)
    except Refusal:
        return
    assert (header, has_valid_crc(stored, header)) == (read_header(stored), True)
    assert [record.offset for record in read_records(stored, header)] == list(range(header.record_count))
