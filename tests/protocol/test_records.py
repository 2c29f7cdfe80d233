"""The record loops give the same answers compiled and as plain Python, for good bytes and bad."""

import importlib.util
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ottla.protocol import records as installed
from ottla.protocol.primitives import MalformedMessage
from tests.support.mutations import mutated

_spec = importlib.util.spec_from_file_location("plain_records", Path(installed.__file__).with_name("records.py"))
plain = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(plain)

INT64 = st.integers(-(2**63), 2**63 - 1)
FIELD = st.none() | st.binary(max_size=5) | st.just(bytes(70))
SIZES = st.integers(0, 70) | st.integers(8180, 8195)  # Around those at which a varint grows.
RECORDS = st.lists(
    st.tuples(INT64, FIELD, FIELD, st.lists(st.tuples(st.binary(max_size=3), FIELD), max_size=2)), max_size=3
).map(lambda records: [(index, *record) for index, record in enumerate(records)])


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except MalformedMessage as error:
        return str(error)


@given(RECORDS)
def test_records_round_trip_in_both_builds(records):
    body = bytes(plain.build_records(records))
    assert not plain.COMPILED
    assert installed.build_records(records) == body
    assert installed.parse_records(body, len(records)) == plain.parse_records(body, len(records)) == records


@settings(max_examples=settings.default.max_examples * 4)
@given(RECORDS, INT64, st.data())
def test_both_builds_agree_on_damaged_records(records, delta, data):
    body = data.draw(mutated(plain.build_records(records)))
    calls = {
        "survey_records": (),
        "parse_records": (),
        "find_record": (1, delta),
        "find_keyless": (2,),
        "find_untimely": (2, delta, 2**64, 0),
    }
    for name, rest in calls.items():
        compiled, interpreted = (
            outcome(getattr(build, name), body, len(records), *rest) for build in (installed, plain)
        )
        assert compiled == interpreted, name


def surveyed_by_parsing(body, count):
    cursor, seen = plain.Cursor(body), []
    for index in range(count):
        cursor.advance()
        if cursor.offset_delta != index:
            raise MalformedMessage("the records' offsets are not consecutive")
        seen.append((cursor.timestamp_delta, cursor.key_size < 0, cursor.record_size))
    if cursor.position != len(body):
        raise MalformedMessage("bytes follow the last record")
    deltas, keyless, sizes = zip(*seen, strict=True)
    return min(deltas), max(deltas), any(keyless), max(sizes)


@pytest.mark.parametrize("delta", [0, -64, 64, -8192, 8192])
@pytest.mark.parametrize("key", [None, b"", b"k", bytes(64)])
def test_the_quick_check_of_usual_records_agrees_with_the_cursor_whichever_byte_is_wrong(delta, key):
    good = plain.build_records([(0, delta, key, b"abc", []), (1, 0, None, None, []), (2, 1, key, bytes(4), [])])
    places = [at for at in range(len(good)) if any(good[max(at - 2, 0) : at + 3])]
    bodies = [
        good[:at] + bytes([byte]) + good[at + 1 :] for at in places for byte in (0, 1, 2, 3, 20, 0x7F, 0x80, 0xFF)
    ]
    for body in (good, *bodies, *(good[:at] for at in places)):
        expected = outcome(surveyed_by_parsing, body, 3)
        assert outcome(installed.survey_records, body, 3) == outcome(plain.survey_records, body, 3) == expected


@pytest.mark.parametrize("build", [installed, plain], ids=["installed", "plain"])
def test_a_varint_may_be_padded_only_as_far_as_java_reads(build):
    size, *rest = build.build_records([(0, 0, None, b"v", [])])
    assert build.parse_records(bytes([size | 0x80, 0x80, 0x80, 0x80, 0, *rest]), 1) == [(0, 0, None, b"v", [])]
    with pytest.raises(MalformedMessage, match="too long"):
        build.survey_records(bytes([size | 0x80, 0x80, 0x80, 0x80, 0x80, 0, *rest]), 1)


@given(SIZES, st.none() | SIZES, st.integers(0, 61))
def test_a_lone_record_is_built_as_one_of_many_is(key_size, value_size, room_bytes):
    key, value = b"\xf1" * key_size, None if value_size is None else b"\xf2" * value_size
    expected = bytes(room_bytes) + plain.build_records([(0, 0, key, value, ())])
    assert installed.build_record(key, value, room_bytes) == plain.build_record(key, value, room_bytes) == expected
