"""Quotas: their APIs, which one applies, and how a client that passes one is held back."""

import math
from random import Random

import confluent_kafka
import pytest

import ottla
from ottla.broker.quotas import MAX_METERS, Charge, Meter, Meters
from ottla.broker.settings import Settings
from ottla.metadata.image import QuotaEntity
from ottla.metadata.quotas import quota_for
from ottla.protocol import apis
from ottla.protocol.messages.client_quotas import AlterClientQuotasRequest, DescribeClientQuotasRequest, QuotaFilter
from ottla.protocol.messages.fetch import FetchRequest
from tests.support.clusters import ThreadCluster
from tests.support.quotas import alteration, entity, set_quota
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, produce_request, values_in

WIRE = entity(client_id="wire")
SLOW_WINDOWS = {"quota.window.size.seconds": 100, "connections.max.idle.ms": -1}  # Real time then plays no part.


class StillClock:
    now_ms = 0

    def monotonic_ms(self):
        return self.now_ms


@pytest.fixture
def broker(start_broker):
    broker = start_broker(SLOW_WINDOWS)
    broker.connect().create_topic("t")
    return broker


def described(wire, *components, strict=False):
    response = wire.call(apis.DESCRIBE_CLIENT_QUOTAS, DescribeClientQuotasRequest(list(components), strict))
    return response.error_code or sorted(value.value for entry in response.entries for value in entry.values)


def produce(wire, size):
    return wire.call(apis.PRODUCE, produce_request("t", batch_of(bytes(size))), 12)


def is_muted(broker, wire):
    """Sends a request, and waits until the broker has either answered it or holds it back."""

    def is_held():
        return any(len(one._frames) and one._parked[0].is_mute for one in broker.broker.listeners._connections)

    wire.send(apis.API_VERSIONS, apis.API_VERSIONS.request("test", "1"))
    wait_until(lambda: wire.has_reply() or broker.on_loop(is_held), "the request to arrive")
    return not wire.has_reply()


def test_filters_find_what_was_set_also_after_a_restart(broker, wire):
    entities = [{"user": "a"}, {"user": None}, {"client_id": "c"}, {"user": "a", "client_id": None}, {"user": "gone"}]
    for rate, names in enumerate(entities, 1):
        set_quota(wire, entity(**names), producer_byte_rate=rate)
    set_quota(wire, entity(user="gone"), producer_byte_rate=None)
    wire = broker.restart().connect()
    assert described(wire) == [1, 2, 3, 4]
    assert described(wire, QuotaFilter("user", 0, "a")) == [1, 4]
    assert described(wire, QuotaFilter("user", 0, "a"), strict=True) == [1]
    assert described(wire, QuotaFilter("user", 1)) == [2]
    assert described(wire, QuotaFilter("client-id", 2)) == [3, 4]
    assert described(wire, QuotaFilter("ip", 2)) == []
    assert [described(wire, QuotaFilter(*bad)) for bad in [("team", 2), ("user", 0), ("user", 7)]] == [35, 42, 42]


def test_a_bad_entry_changes_nothing_and_holds_up_no_other(wire):
    bad = [
        alteration(entity(user=f"u{number}"), consumer_byte_rate=5, producer_byte_rate=rate)
        for number, rate in enumerate([0, -1, 1.5, math.nan, math.inf, 1e19])
    ]
    bad += [alteration(parts, producer_byte_rate=5) for parts in ([], entity(ip="::1"), entity(user=""), WIRE * 2)]
    bad += [alteration(entity(user="r"), request_percentage=5), *[alteration(entity(user="twice"))] * 2]
    request = AlterClientQuotasRequest([*bad, alteration(entity(user="good"), producer_byte_rate=9)], True)
    for stored in ([], [9]):
        results = wire.call(apis.ALTER_CLIENT_QUOTAS, request).entries
        assert [result.error_code for result in results] == [42] * (len(bad) - 1) + [0]
        assert described(wire) == stored
        request.validate_only = False


def test_the_most_specific_quota_applies_and_a_default_is_not_shared():
    order = [("u", "c"), ("u", ""), ("u", None), ("", "c"), ("", ""), ("", None), (None, "c"), (None, "")]
    quotas = {QuotaEntity(*names): {"key": rate} for rate, names in enumerate(order, 1)}
    for rate, (user, client_id) in enumerate(order, 1):
        sharers = (None if user is None else "u", None if client_id is None else "c")
        assert quota_for(quotas, "key", "u", "c") == (sharers, rate)
        quotas[QuotaEntity(user, client_id)] = {"other key": 1}
    assert quota_for(quotas, "key", "u", "c") is None


def test_ten_seconds_of_quota_go_at_once_and_the_rest_is_waited_for():
    charge = Charge(Meter(11, 1000), 1000, clock := StillClock())
    for now_ms, size, throttle_ms in [(0, 10_000, 0), (0, 2500, 2500), (3400, 0, 2100), (11_000, 10_000, 0)]:
        clock.now_ms = now_ms
        charge.take(size)
        assert charge.throttle_ms == throttle_ms


@pytest.mark.parametrize("may_refuse", [False, True])
def test_a_client_that_waits_as_told_gets_its_rate(may_refuse):
    random, taken = Random(0), 0
    charge = Charge(Meter(11, 1000), 10_000, clock := StillClock())
    while clock.now_ms < 600_000:
        taken += (size := random.randrange(5000)) * charge.take(size, may_refuse=may_refuse)
        clock.now_ms += charge.throttle_ms + 1
    assert taken / 600 == pytest.approx(10_000, rel=0.1)


def test_meters_are_bounded_and_those_in_use_are_kept():
    meters = Meters(Settings(), StillClock())
    meters.quotas = {QuotaEntity(None, ""): {"key": 1}}
    for number in range(MAX_METERS + 100):
        meters.charge("key", "u", str(number))
        (busy := meters.charge("key", "u", "busy")).take(1)
    assert (len(meters), busy.throttle_ms) == (MAX_METERS, (MAX_METERS + 100 - 10) * 1000)


def test_a_producer_past_its_quota_is_answered_and_then_muted(broker, wire):
    produce(wire, 10)  # The connection is older than the quota, and its shortcut has learnt the request.
    set_quota(broker.connect(), WIRE, producer_byte_rate=100)
    assert produce(wire, 60_000).throttle_time_ms == 0
    response = produce(wire, 60_000)
    assert response.responses[0].partition_responses[0].base_offset == 2
    assert 100_000 < response.throttle_time_ms < 205_000
    assert is_muted(broker, wire)
    assert produce(broker.connect(client_id="other"), 500_000).throttle_time_ms == 0
    assert produce(broker.connect(), 1).throttle_time_ms > 0  # The same client id shares the quota.
    broker.skip_clock(response.throttle_time_ms)
    assert wire.receive().error_code == 0
    set_quota(wire, WIRE, producer_byte_rate=None)
    assert (produce(wire, 500_000).throttle_time_ms, is_muted(broker, wire)) == (0, False)


def test_acks_zero_is_held_back_and_loses_nothing_though_the_client_leaves(broker, wire):
    set_quota(wire, entity(user=None), producer_byte_rate=10)
    with broker.connect() as producer:
        request = produce_request("t", batch_of(bytes(12_000)), acks=0)
        producer.socket.sendall(producer.frame(apis.PRODUCE, request, 12, replies=False) * 2)
    wait_until(lambda: wire.list_offset("t").offset, "the first write")
    assert wire.list_offset("t").offset == 1
    broker.skip_clock(250_000)
    wait_until(lambda: wire.list_offset("t").offset == 2, "the second write")


@pytest.mark.parametrize("session_epoch", [-1, 0])
def test_a_fetch_past_its_quota_is_empty_and_opens_no_session(broker, wire, session_epoch):
    produce(wire, 150_000)
    set_quota(wire, WIRE, consumer_byte_rate=100)
    (request := fetch_request("t", 0)).session_epoch = session_epoch
    first = broker.connect().call(apis.FETCH, request, 12)
    assert len(first.responses[0].partitions[0].records) > 150_000  # Above the whole quota, yet it must get through.
    second = wire.call(apis.FETCH, request, 12)
    assert (second.responses, second.session_id, second.throttle_time_ms > 1_900_000) == ([], 0, True)
    assert len(broker.broker.services.fetch_sessions._open) == session_epoch + 1
    assert is_muted(broker, wire)


def test_a_parked_fetch_that_is_emptied_gets_its_records_later_in_the_same_session(broker, wire):
    set_quota(wire, WIRE, consumer_byte_rate=100)
    produce(writer := broker.connect(), 60_000)
    (request := fetch_request("t", 0)).session_epoch = 0
    session_id = wire.call(apis.FETCH, request, 12).session_id
    request = fetch_request("t", 1, max_wait_ms=60_000)
    request.session_id, request.session_epoch = session_id, 1
    wire.send(apis.FETCH, request, 12)
    wait_until(lambda: broker.partition("t").commit_watchers, "the fetch to park")
    produce(writer, 60_001)
    emptied = wire.receive()
    assert (emptied.responses, emptied.session_id, emptied.throttle_time_ms > 0) == ([], session_id, True)
    assert is_muted(broker, wire)
    broker.skip_clock(1_100_000)
    wire.receive()
    again = wire.call(apis.FETCH, FetchRequest(session_id=session_id, session_epoch=2), 12)
    assert values_in(again.responses[0].partitions[0].records) == [bytes(60_001)]


def test_replication_is_never_held_back(tmp_path):
    with ThreadCluster(tmp_path, 2) as cluster:
        (wire := cluster[1].connect()).create_topic("t")
        set_quota(wire, entity(user=None), consumer_byte_rate=1)
        leader = cluster[wire.describe_topic("t").partitions[0].leader_id].connect()
        assert [leader.produce("t", batch_of(bytes(50_000)), timeout_ms=15_000).error_code for _ in range(3)] == [0] * 3


def test_real_clients_are_told_and_lose_nothing(start_broker):
    broker = start_broker({"quota.window.num": 1})  # Nothing goes unthrottled, and each wait is short.
    (wire := broker.connect()).create_topic("t")
    set_quota(wire, entity(client_id=None), producer_byte_rate=1_000_000, consumer_byte_rate=1_000_000)
    address, events = f"127.0.0.1:{broker.port}", []
    theirs = confluent_kafka.Producer({"bootstrap.servers": address, "throttle_cb": events.append})
    theirs.produce("t", bytes(30_000))
    assert theirs.flush(20) == 0
    assert wait_until(lambda: theirs.poll(0) * 0 or events, "the throttle event")[0].throttle_time > 0
    with ottla.Producer(address) as producer:
        producer.send("t", bytes(30_001)).result()
        assert producer.throttle_time_ms > 0
    with ottla.Consumer(address, "t", auto_offset_reset="earliest") as consumer:
        records = iter(consumer)
        assert [len(next(records).value) for _ in range(2)] == [30_000, 30_001]
        assert consumer.throttle_time_ms > 0
