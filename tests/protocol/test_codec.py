"""Every version of every message survives the wire, and bad bytes raise only MalformedMessage."""

import contextlib
import tracemalloc
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ottla.protocol import apis
from ottla.protocol.api import Api
from ottla.protocol.codec import decode, encode
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic
from ottla.protocol.primitives import MalformedMessage
from tests.support.any_message import any_message
from tests.support.mutations import mutated

APIS = [api for api in vars(apis).values() if isinstance(api, Api)]
LAYOUTS = [(m, v, api.is_flexible(v)) for api in APIS for m in (api.request, api.response) for v in api.versions]


@pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
def test_messages_round_trip_and_no_prefix_of_one_is_a_message(api):
    random = Random(api.key)
    for message, version, flexible in LAYOUTS:
        if message in (api.request, api.response):
            original = any_message(message, version, random)
            data = encode(original, version, flexible)
            assert decode(message, version, flexible, data) == original
            for size in range(len(data)):
                with pytest.raises(MalformedMessage):
                    decode(message, version, flexible, data[:size])


@settings(max_examples=settings.default.max_examples * 5)
@given(st.sampled_from(LAYOUTS), st.integers(), st.data())
def test_any_bytes_are_refused_or_give_a_message_that_can_be_written(layout, seed, data):
    message, version, flexible = layout
    valid = encode(any_message(message, version, Random(seed)), version, flexible)
    with contextlib.suppress(MalformedMessage):
        encode(decode(message, version, flexible, data.draw(mutated(valid) | st.binary())), version, flexible)


@pytest.mark.parametrize("count", [999_999, 2**31 - 1])
def test_nothing_is_allocated_for_a_claimed_count(count):
    decode(MetadataRequest, 1, False, bytes(4))  # Works out the layout.
    tracemalloc.start()
    try:
        with pytest.raises(MalformedMessage):
            decode(MetadataRequest, 1, False, count.to_bytes(4) + bytes(20))
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()


def test_a_message_of_millions_of_real_elements_is_refused():
    with pytest.raises(MalformedMessage, match="claims"):
        decode(MetadataRequest, 1, False, (2_000_000).to_bytes(4) + bytes(4_000_000))


def test_a_string_must_fit_the_wire_also_once_bad_bytes_are_replaced():
    def name_from(raw):
        return decode(MetadataRequest, 1, False, b"\0\0\0\1" + len(raw).to_bytes(2) + raw).topics[0].name

    assert name_from(b"a" * 32767) == "a" * 32767
    assert name_from(b"\xff" * 10922) == "\ufffd" * 10922
    with pytest.raises(MalformedMessage):
        name_from(b"\xff" * 10923)
    with pytest.raises(MalformedMessage):
        decode(MetadataRequest, 9, True, encode(MetadataRequest([WantedTopic(name="a" * 32768)]), 9, True))
