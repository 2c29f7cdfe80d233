"""Fetched bytes become records, or an error with its place."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ottla import CorruptRecords, LogTruncated, Position, TopicPartition
from ottla.client.consumer.config import ConsumerConfig
from ottla.client.consumer.cursor import Cursor
from ottla.client.consumer.parcel import Decoders
from ottla.client.consumer.unpack import unpack_records
from ottla.protocol.batch import HEADER_BYTES, Record, build_batch, place, read_header, read_records, seal, with_body
from ottla.protocol.compression import Compression
from ottla.protocol.messages.offset_for_leader_epoch import EpochEnd
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.records import build_records

PLACE = TopicPartition("t", 0)
seeded = settings(derandomize=True, max_examples=50, deadline=None)
fields = st.none() | st.binary(max_size=150)
headers = st.lists(st.tuples(st.binary(max_size=3), fields), max_size=2)
batches = st.lists(st.builds(Record, fields, fields, st.integers(0, 2**62), headers), min_size=1, max_size=5)


def batch_at(offset, deltas=(0,), last_delta=None):
    header = read_header(build_batch([Record(None, b"")]))
    header.record_count, header.last_offset_delta = len(deltas), deltas[-1] if last_delta is None else last_delta
    body = build_records([(delta, 0, None, b"v", ()) for delta in deltas])
    place(batch := with_body(header, memoryview(body), Compression.NONE), header, offset, 3)
    return bytearray(batch)


def cursor_over(*batches, offset=0):
    cursor = Cursor(PLACE, ConsumerConfig(bootstrap_servers="unused:1"))
    cursor.begin_at(Position(offset))
    cursor.take_batches(b"".join(batches), ())
    return cursor


def drain(cursor, offsets):
    while parcel := cursor.next_parcel(Decoders(None, None)):
        offsets.append(parcel.records[parcel.taken].offset)
        parcel.taken += 1
    return offsets


@seeded
@given(batches, st.integers(0, 6))
def test_records_are_those_that_the_plain_reader_finds(records, first):
    header = read_header(batch := build_batch(records))
    unpacked = unpack_records(bytes(batch[HEADER_BYTES:]), header, PLACE, first)
    plain = read_records(batch, header)[first:]
    assert [(r.key, r.value, r.timestamp, list(r.headers), r.offset) for r in unpacked] == plain


@seeded
@given(batches, st.data())
def test_a_body_that_is_cut_or_changed_is_refused_or_read_as_the_plain_reader_does(records, data):
    header = read_header(batch := build_batch(records))
    at = data.draw(st.integers(HEADER_BYTES, len(batch) - 1))
    with pytest.raises(MalformedMessage):
        unpack_records(bytes(batch[HEADER_BYTES:at]), header, PLACE, 0)
    batch[at] = data.draw(st.integers(0, 255))
    try:
        unpacked = unpack_records(bytes(batch[HEADER_BYTES:]), header, PLACE, 0)
    except MalformedMessage:
        return
    assert [(r.key, r.value, r.timestamp, list(r.headers), r.offset) for r in unpacked] == read_records(batch, header)


def test_the_position_passes_a_tail_that_was_compacted_away_but_not_a_batch_that_is_cut_short():
    cursor = cursor_over(batch_at(0, (0, 2, 5), 7), batch_at(8, (), 3), batch_at(12)[:-1], offset=1)
    assert (drain(cursor, []), cursor.position) == ([2, 5], Position(12, 3))


@pytest.mark.parametrize("damage", ["crc", "body"])
def test_a_damaged_batch_is_an_error_after_the_records_before_it(damage):
    bad = batch_at(1, (0, 1))
    bad[HEADER_BYTES] ^= 0x40
    if damage == "body":
        seal(memoryview(bad), read_header(bad))
    cursor, offsets = cursor_over(batch_at(0), bad, batch_at(3)), []
    with pytest.raises(CorruptRecords, match=r"offset 1 of t-0 is damaged\. Seek to 3"):
        drain(cursor, offsets)
    assert (offsets, cursor.position.offset) == ([0], 1)


def test_bytes_that_are_no_batch_are_an_error_and_not_an_endless_fetch():
    with pytest.raises(CorruptRecords):
        drain(cursor_over(bytes(100)), [])


def test_a_truncation_is_raised_after_what_was_fetched():
    cursor, offsets = cursor_over(batch_at(0, (0, 1, 2))), []
    cursor.take_epoch_end(cursor.fetch_position, EpochEnd(leader_epoch=3, end_offset=1), 4)
    with pytest.raises(LogTruncated) as truncated:
        drain(cursor, offsets)
    assert (offsets, truncated.value.divergence) == ([0, 1, 2], Position(1, 3))
