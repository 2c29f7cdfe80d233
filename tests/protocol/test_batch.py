"""Batches agree with those of an independent implementation, kafka-python's, in every codec."""

import struct
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from ottla.protocol.batch import (
    HEADER_BYTES,
    BatchHeader,
    Record,
    build_batch,
    build_single,
    read_header,
    read_records,
    split_batches,
)
from ottla.protocol.compression import Compression
from ottla.protocol.validation import BatchRules, validate
from tests.support.wire import batch_of

FIELD = st.none() | st.binary(max_size=10) | st.just(b"compressible" * 50)
HEADERS = st.lists(st.tuples(st.text(max_size=3).map(str.encode), FIELD), max_size=2)
RECORDS = st.lists(st.builds(Record, FIELD, FIELD, st.integers(0, 2**41), HEADERS, st.just(-1)), min_size=1, max_size=4)


def with_text_keys(headers):
    return [(key.decode(), value) for key, value in headers]


@pytest.mark.parametrize("codec", Compression)
@settings(max_examples=settings.default.max_examples // 2)
@given(records=RECORDS)
def test_each_side_reads_what_the_other_builds(codec, records):
    ours = build_batch(records, codec, producer_id=5, producer_epoch=6, base_sequence=7)
    parsed = DefaultRecordBatch(bytes(ours))
    assert parsed.validate_crc()
    assert [(r.key, r.value, r.timestamp, r.headers, r.offset) for r in parsed] == [
        (r.key, r.value, r.timestamp, with_text_keys(r.headers), offset) for offset, r in enumerate(records)
    ]

    builder = DefaultRecordBatchBuilder(2, int(codec), False, 5, 6, 7, 1 << 20)
    for offset, record in enumerate(records):
        builder.append(offset, record.timestamp, record.key, record.value, with_text_keys(record.headers))
    theirs, header = validate(memoryview(builder.build()), BatchRules(), now_ms=2**41)
    assert read_records(theirs, header) == [record._replace(offset=offset) for offset, record in enumerate(records)]
    if codec == Compression.NONE:
        assert theirs[16:] == ours[16:]  # The leader epoch before it is the broker's to set.


def test_splitting_leaves_out_a_batch_that_is_cut_off():
    one = bytes(batch_of(b"a"))
    for size in range(len(one)):
        assert [batch for _, batch in split_batches(one * 2 + one[:size])] == [one, one]


@given(st.binary(min_size=HEADER_BYTES, max_size=HEADER_BYTES))
def test_a_header_is_written_as_it_was_read(data):
    assert read_header(data).pack() == data


@pytest.mark.parametrize("epoch", [2**15, -(2**15) - 1])
def test_a_field_that_does_not_fit_is_not_cut_down(epoch):
    with pytest.raises(OverflowError):
        BatchHeader(producer_epoch=epoch).pack()


@given(st.binary(max_size=80), st.none() | st.binary(max_size=80), st.integers(0, 2**62))
def test_a_brokers_own_record_makes_the_usual_batch(key, value, timestamp):
    batch = build_single(header := BatchHeader(), key, value, timestamp)
    assert (batch, header) == (build_batch([Record(key, value, timestamp)]), read_header(batch))


def test_a_header_is_read_as_it_was_written_at_the_ends_of_every_range():
    random = Random(0)
    for _ in range(200):
        fields = [
            random.choice([-(1 << bits), -1, 0, (1 << bits) - 1, random.getrandbits(bits)])
            for bits in (63, 31, 31, 7, 31, 15, 31, 63, 63, 63, 15, 31, 31)
        ]
        fields[4] %= 2**32  # Only the CRC has no sign.
        data = struct.pack(">qiibIhiqqqhii", *fields)
        header = read_header(b"xyz" + data, 3)
        assert (header.pack(), header.crc) == (data, fields[4])
    with pytest.raises(struct.error):
        read_header(data[:-1])
