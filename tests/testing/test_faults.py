"""What failed, delayed and unanswered requests and cut links look like on the wire."""

import time
from random import Random

import pytest

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.metadata import MetadataRequest
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, produce_request, values_in
from tests.testing.rig import connect, values, write


def send(wire, value, **options):
    wire.send(apis.PRODUCE, produce_request("t", batch_of(value), **options), 12, replies=options.get("acks") != 0)


def code(wire):
    return wire.receive().responses[0].partition_responses[0].error_code


def test_faults_strike_in_order_so_many_times_and_a_failed_request_has_no_effect(one, wire):
    first, second = one.fail_next("Produce", "not_enough_replicas", times=2), one.fail_next("PRODUCE", 1234)
    for value in (b"a", b"b", b"c", b"d"):
        send(wire, value)
    assert [code(wire) for _ in range(4)] == [19, 19, 1234, 0]
    assert (first.hits, first.is_active, second.hits, values(one)) == (2, False, 1, [b"d"])


def test_an_endless_fault_lasts_for_its_block(one, wire):
    with one.fail_next("Produce", ErrorCode.CORRUPT_MESSAGE, times=None):
        assert [wire.produce("t", batch_of(b"a")).error_code for _ in range(3)] == [2, 2, 2]
    assert wire.produce("t", batch_of(b"b")).error_code == 0


def test_a_fault_strikes_only_its_broker_and_client_and_never_a_follower(three):
    faults = [
        three.fail_next("Fetch", "CORRUPT_MESSAGE", times=None),
        three.fail_next("Produce", "CORRUPT_MESSAGE", broker=2),
        three.fail_next("Produce", "CORRUPT_MESSAGE", client_id="victim"),
    ]
    write(three, b"a")
    assert [fault.hits for fault in faults] == [0, 0, 0]
    for broker, client_id in (2, "any"), (1, "victim"):
        with connect(three, broker, client_id=client_id) as wire:
            assert wire.produce("t", batch_of(b"b")).error_code == 2


def test_an_error_waits_for_the_reply_before_it(one, wire):
    one.fail_next("Metadata", "TOPIC_AUTHORIZATION_FAILED")
    wire.send(apis.FETCH, fetch_request("t", 0, max_wait_ms=60_000), 12)
    wire.send(apis.METADATA, MetadataRequest(None))
    write(one, b"a")
    assert values_in(wire.receive().responses[0].partitions[0].records) == [b"a"]
    metadata = wire.receive()
    assert ([(topic.name, topic.error_code) for topic in metadata.topics], len(metadata.brokers)) == ([("t", 29)], 1)


def test_a_request_with_no_place_for_an_error_passes_uncounted(one, wire):
    fault = one.fail_next("Metadata", "LEADER_NOT_AVAILABLE")
    assert wire.call(apis.METADATA, MetadataRequest([])).brokers
    assert fault.hits == 0


def test_a_fetch_in_a_session_is_made_to_name_its_partitions_before_it_fails(one, wire):
    request = fetch_request("t", 0)
    request.session_epoch = 0
    session_id = wire.call(apis.FETCH, request, 12).session_id
    fault = one.fail_next("Fetch", "OFFSET_OUT_OF_RANGE")
    later = type(request)(session_id=session_id, session_epoch=1)
    assert (wire.call(apis.FETCH, later, 12).error_code, fault.hits) == (ErrorCode.FETCH_SESSION_ID_NOT_FOUND, 0)
    response = wire.call(apis.FETCH, request, 12)
    assert (response.error_code, response.responses[0].partitions[0].error_code, fault.hits) == (0, 1, 1)


def test_an_unsupported_version_of_api_versions_is_refused_in_the_oldest_layout(one, wire):
    one.fail_next("ApiVersions", "UNSUPPORTED_VERSION")
    wire.send(apis.API_VERSIONS, ApiVersionsRequest("a", "1"), 3)
    assert apis.API_VERSIONS.parse_response(wire.read_frame(), 0)[1].error_code == 35


def test_a_producer_with_no_acks_has_no_reply_to_drop_and_is_failed_by_hanging_up(one, wire):
    dropping = one.drop_next_reply("Produce")
    send(wire, b"a", acks=0)
    assert values(one, at_least=1) == [b"a"]
    one.fail_next("Produce", "CORRUPT_MESSAGE")
    send(wire, b"b", acks=0)
    assert wire.is_closed_by_broker()
    assert (dropping.hits, values(one)) == (0, [b"a"])


def test_a_delay_holds_up_its_own_connection_only(one, wire):
    fault = one.delay_next("Produce", ms=600_000)
    send(wire, b"held")
    send(wire, b"behind it")
    wait_until(lambda: fault.hits, "the delay")
    write(one, b"other")
    assert (values(one), wire.has_reply()) == ([b"other"], False)


def test_a_delayed_write_still_lands_after_its_client_has_left(one, wire):
    one.delay_next("Produce", ms=50)
    began = time.monotonic()
    send(wire, b"a")
    send(wire, b"b")
    wire.close()
    assert values(one, at_least=2) == [b"a", b"b"]
    assert time.monotonic() - began >= 0.045


def test_a_dropped_reply_follows_a_committed_write_and_nothing_behind_it_is_served(three):
    with connect(three, 1) as wire:
        three.delay_next("Produce", ms=0)
        three.drop_next_reply("Produce")
        wire.socket.sendall(
            b"".join(
                wire.frame(apis.PRODUCE, produce_request("t", batch_of(value)), 12) for value in (b"a", b"b", b"c")
            )
        )
        assert code(wire) == 0
        assert wire.is_closed_by_broker()
    with connect(three, 1) as wire:
        assert (wire.list_offset("t").offset, values(three)) == (2, [b"a", b"b"])


def test_a_reply_that_is_dropped_silently_leaves_the_client_waiting(one, wire):
    one.drop_next_reply("Produce", silent=True)
    send(wire, b"a")
    assert values(one, at_least=1) == [b"a"]
    wire.socket.settimeout(0.05)
    with pytest.raises(TimeoutError):
        wire.receive()


def test_garbage_closes_its_connection_only(one, wire):
    for garbage in (b"GET / HTTP/1.1\r\n\r\n", b"\0\0\0\1x", b"\0\0\0\x0c\0\0\0\x09\0\0\0\1\0\0\xff\xff"):
        with connect(one) as other:
            other.socket.sendall(garbage)
            assert other.is_closed_by_broker()
    assert wire.produce("t", batch_of(b"a")).error_code == 0


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_faults_sizes_and_chunks_keeps_replies_in_order_and_writes_exact(one, wire, seed):
    random, written = Random(seed), []
    for _ in range(4):
        plan = [(random.randbytes(random.choice([1, 5000, 300_000])), random.random() < 0.4) for _ in range(6)]
        data = b""
        for value, fails in plan:
            one.fail_next("Produce", 2) if fails else one.delay_next("Produce", ms=random.choice([0, 1]))
            data += wire.frame(apis.PRODUCE, produce_request("t", batch_of(value)), random.choice([3, 12]))
        while data:
            size = random.choice([1, 3, 4000, 500_000])
            wire.socket.sendall(data[:size])
            data = data[size:]
        assert [code(wire) for _ in plan] == [2 * fails for _, fails in plan]
        written += [value for value, fails in plan if not fails]
        assert [record.value for record in wire.read_all("t")] == written
    one.drop_next_reply("Fetch")
    wire.send(apis.FETCH, fetch_request("t", 0), 12)  # Its reply comes in many pieces, and none may get through.
    assert wire.is_closed_by_broker()


def test_clients_are_cut_off_from_one_broker_while_it_replicates(three):
    three.move_leader("t", to=2)
    with connect(three, 1) as old:
        old.describe_topic("t")
        three.cut(1)
        assert old.is_closed_by_broker()
    with connect(three, 1) as new, pytest.raises(ConnectionError):
        new.describe_topic("t")
    write(three, b"a")
    assert three.isr("t") == [1, 2, 3]
    three.heal(1)
    with connect(three, 1) as new:
        assert new.describe_topic("t").error_code == 0


def test_a_silent_link_holds_both_ways_and_then_carries_on(three):
    with connect(three, 1) as wire:
        three.cut(1, 2, silent=True)
        send(wire, b"a")
        three.records("t", at_least=1)
        three.cut(1, silent=True)
        send(wire, b"b")
        three.heal(2)
        assert values(three, committed_only=True) == [b"a"]
        assert (values(three), wire.has_reply()) == ([b"a"], False)
        three.heal()
        assert [code(wire), code(wire)] == [0, 0]


@pytest.mark.parametrize("silent", [False, True])
@pytest.mark.parametrize("ends", [(1, 3), (3, 1)])
def test_a_cut_between_brokers_holds_back_commits_until_it_is_healed(three, ends, silent):
    write(three, b"a")
    three.cut(*ends, silent=silent)
    with connect(three, 1) as wire:
        assert wire.produce("t", batch_of(b"b"), timeout_ms=30).error_code == ErrorCode.REQUEST_TIMED_OUT
        three.heal(*ends)
        assert wire.produce("t", batch_of(b"c")).error_code == 0


def test_a_write_that_no_follower_has_is_lost_with_its_leader(three):
    write(three, b"safe")
    three.cut(1, 2)
    three.cut(1, 3)
    write(three, b"doomed", acks=1)
    three.kill(1)
    three.heal()
    three.restart(1)
    three.move_leader("t", to=1)
    assert values(three) == [b"safe"]
