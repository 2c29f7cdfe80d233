"""A draft's bytes are those of the protocol's own writer."""

import threading

from hypothesis import given, settings
from hypothesis import strategies as st

from ottla.client.producer.delivery import Home
from ottla.client.producer.draft import Draft, encode_headers
from ottla.client.records import TopicPartition
from ottla.protocol.batch import HEADER_BYTES
from ottla.protocol.records import build_records

FIELD = st.none() | st.binary(max_size=8) | st.sampled_from([55, 63, 64, 8191, 8192]).map(bytes)
HEADERS = st.lists(st.tuples(st.binary(max_size=3), FIELD), max_size=2)
TIME = st.integers(0, 200) | st.sampled_from([2**62, 2**63 - 1])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(TIME, FIELD, FIELD, HEADERS), min_size=1, max_size=5), st.sampled_from([1, 20]))
def test_records_are_written_as_the_protocol_writes_them(records, repeats):
    records, base = records * repeats, records[0][0]
    draft = Draft(TopicPartition("t", 0), Home(threading.Lock(), 0, 0), base, 0)
    for timestamp, key, value, headers in records:
        draft.add(key, value, encode_headers(headers), timestamp)
    expected = build_records([(index, record[0] - base, *record[1:]) for index, record in enumerate(records)])
    assert draft.take()[HEADER_BYTES:] == expected
    assert draft.max_timestamp == max(record[0] for record in records)
