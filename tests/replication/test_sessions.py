"""Incremental fetch sessions, as a consumer sees them."""

import pytest

from ottla.protocol import apis
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic, ForgottenTopic
from tests.support.brokers import ThreadBroker
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, values_in


@pytest.fixture
def broker(tmp_path):
    with ThreadBroker(tmp_path, {"max.incremental.fetch.session.cache.slots": 2}) as broker:
        broker.connect().create_topic("t", 3)
        yield broker


def request(session_id, epoch, offsets=(), forget=(), **options):
    partitions = [FetchPartition(index, fetch_offset=offset) for index, offset in dict(offsets).items()]
    return FetchRequest(
        min_bytes=1,
        session_id=session_id,
        session_epoch=epoch,
        topics=[FetchTopic("t", partitions=partitions)] if partitions else [],
        forgotten_topics_data=[ForgottenTopic("t", partitions=list(forget))],
        **options,
    )


def news(response):
    assert response.error_code == 0
    return {p.partition_index: values_in(p.records) for topic in response.responses for p in topic.partitions}


def fetch(wire, *arguments, **options):
    return wire.call(apis.FETCH, request(*arguments, **options), 12)


def open_session(wire):
    response = fetch(wire, 0, 0, {0: 0, 1: 0, 2: 0})
    assert news(response) == {0: [], 1: [], 2: []}
    return response.session_id


def test_later_responses_hold_only_partitions_with_news_even_if_the_request_names_none(broker):
    wire = broker.connect()
    session = open_session(wire)
    assert news(fetch(wire, session, 1)) == {}
    wire.produce("t", batch_of(b"a"), 1)
    assert news(fetch(wire, session, 2)) == {1: [b"a"]}
    assert news(fetch(wire, session, 3)) == {1: [b"a"]}  # Until the client says that it has moved on.
    assert news(fetch(wire, session, 4, {1: 1})) == {}


def test_a_write_to_an_unnamed_partition_wakes_a_parked_fetch(broker):
    reader = broker.connect()
    session = open_session(reader)
    reader.send(apis.FETCH, request(session, 1, max_wait_ms=600_000), 12)
    wait_until(lambda: broker.broker.services.fetch_sessions._open[session].wake, "the fetch to park")
    broker.connect().produce("t", batch_of(b"a"), 2)
    assert news(reader.receive()) == {2: [b"a"]}


def test_a_forgotten_partition_is_neither_sent_nor_watched(broker):
    wire = broker.connect()
    session = open_session(wire)
    fetch(wire, session, 1, forget=[1])
    assert [bool(broker.partition("t", index).commit_watchers) for index in range(3)] == [True, False, True]
    wire.produce("t", batch_of(b"a"), 1)
    assert news(fetch(wire, session, 2)) == {}


def test_partitions_take_turns_when_only_one_fits(broker):
    wire = broker.connect()
    session, offsets, turns = open_session(wire), {}, []
    for index in [0, 1, 2] * 2:
        wire.produce("t", batch_of(b"a"), index)
    for epoch in range(1, 7):
        (index,) = [i for i, values in news(fetch(wire, session, epoch, offsets, max_bytes=1)).items() if values]
        turns.append(index)
        offsets = {index: turns.count(index)}
    assert turns == [0, 1, 2, 0, 1, 2]


def test_an_unknown_session_a_wrong_epoch_and_a_switch_to_topic_ids_are_refused_whole(broker):
    wire = broker.connect()
    session = open_session(wire)
    responses = [fetch(wire, session ^ 1, 1), fetch(wire, session, 2), wire.call(apis.FETCH, request(session, 1), 13)]
    assert [(r.error_code, r.session_id, r.responses) for r in responses] == [(70, 0, []), (71, 0, []), (106, 0, [])]


def test_the_closing_epoch_ends_a_session_and_opens_none(broker):
    wire = broker.connect()
    session = open_session(wire)
    closing = fetch(wire, session, -1, {0: 0})
    assert (closing.session_id, news(closing)) == (0, {0: []})
    assert fetch(wire, session, 1).error_code == 70
    assert not broker.partition("t").commit_watchers


def test_a_full_cache_declines_a_session_until_one_has_gone_stale(broker):
    wire = broker.connect()
    first, second, third = (open_session(wire) for _ in range(3))
    assert 0 not in (first, second)
    assert third == 0
    broker.skip_clock(120_000)
    assert open_session(wire) != 0
    assert fetch(wire, first, 1).error_code == 70
