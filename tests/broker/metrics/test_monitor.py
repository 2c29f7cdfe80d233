"""A broker's metrics port: what it counts, what its checks say, and what bad clients get."""

import asyncio
import socket
from contextlib import ExitStack, suppress

import pytest

from ottla.broker.listeners import CannotListen
from ottla.broker.metrics import http
from ottla.protocol import apis
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest
from tests.support.brokers import ThreadBroker
from tests.support.processes import HOST
from tests.support.scraping import Scrape, get
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, produce_request

ON = {"metrics.port": 0}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with ThreadBroker(tmp_path_factory.mktemp("metrics"), ON) as running:
        yield running


def port_of(broker):
    return broker.broker.monitor.port


def scrape(broker):
    return Scrape(port_of(broker))


def test_traffic_is_counted_exactly_on_the_long_way_and_the_shortcut(broker):
    wire, batch = broker.connect(), batch_of(b"a", b"b", b"c")
    wire.create_topic("counted", 2)
    before = scrape(broker)
    for partition in (0, 0, 0, 1, 1):
        assert wire.produce("counted", batch, partition).error_code == 0
    wire.send(apis.PRODUCE, produce_request("counted", batch, acks=0), 12, replies=False)
    assert wire.produce("counted", batch, 7).error_code == 3
    fetched = wire.fetch("counted", 0)
    assert wire.fetch("counted", 99).error_code == 1
    after = scrape(broker)
    assert after("ottla_requests_total", api="Produce") - before("ottla_requests_total", api="Produce") == 7
    assert after("ottla_topic_records_in_total", topic="counted") == 18
    assert after("ottla_topic_batches_in_total", topic="counted") == 6
    assert after("ottla_topic_bytes_in_total", topic="counted") == 6 * len(batch)
    assert after("ottla_topic_bytes_out_total", topic="counted") == len(fetched.records) == 4 * len(batch)
    assert after("ottla_produce_errors_total", error="UNKNOWN_TOPIC_OR_PARTITION") == 1
    assert after("ottla_fetch_errors_total", error="OFFSET_OUT_OF_RANGE") == 1
    assert after("ottla_log_size_bytes", topic="counted", partition="1") == 2 * len(batch)
    assert after("ottla_log_end_offset", topic="counted", partition="0") == 12
    assert after("ottla_controller_active") == after("ottla_ready") == after("ottla_metadata_store_up") == 1
    assert after("ottla_connections") >= 1
    assert after("process_resident_memory_bytes") > 10 << 20

    wire.call(apis.DELETE_TOPICS, DeleteTopicsRequest(topic_names=["counted"]), 5)
    assert "counted" not in scrape(broker).text
    assert not broker.broker.services.replicas.context.tally.traffic


def test_a_parked_request_is_counted_once_with_its_wait(broker):
    wire, name = broker.connect(), "ottla_request_duration_seconds"
    wire.create_topic("quiet", configs={"flush.messages": 1})
    wire.fetch("quiet", 0)
    before = scrape(broker)
    wire.call(apis.FETCH, fetch_request("quiet", 0, max_wait_ms=40), 12)
    for _ in range(5):
        wire.send(apis.PRODUCE, produce_request("quiet", batch_of(b"flushed")), 12)
    assert all(wire.receive() for _ in range(5))
    after = scrape(broker)

    def growth(metric, **labels):
        return after(metric, **labels) - before(metric, **labels)

    assert growth(f"{name}_count", api="Fetch") == growth(f"{name}_bucket", api="Fetch", le="+Inf") == 1
    assert growth(f"{name}_bucket", api="Fetch", le="0.025") == 0
    assert growth(f"{name}_sum", api="Fetch") > 0.035
    assert growth("ottla_requests_total", api="Produce") == 5
    assert growth("ottla_log_flush_seconds_count") >= 1


def test_a_stalled_loop_shows_as_lag(broker):
    before = scrape(broker)("ottla_loop_lag_seconds_sum")
    broker.skip_clock(3000)
    wait_until(lambda: scrape(broker)("ottla_loop_lag_seconds_sum") > before + 2.5, "the stall to be counted")


def test_replication_shows_as_a_broker_leaves_and_returns(tmp_path):
    shared = ON | {"metadata.store.path": tmp_path / "metadata.db", "min.insync.replicas": 2}
    first, second = (ThreadBroker(tmp_path / str(number), shared | {"broker.id": number}) for number in (1, 2))
    with first, second:
        wire, batch = first.connect(), batch_of(b"copied")
        wire.create_topic("t", 2, replicas=2)
        led = next(one.partition_index for one in wire.describe_topic("t").partitions if one.leader_id == 1)
        assert wire.produce("t", batch, led).error_code == 0
        assert scrape(first)("ottla_topic_replication_bytes_out_total", topic="t") == len(batch)
        assert scrape(second)("ottla_topic_replication_bytes_in_total", topic="t") == len(batch)
        assert scrape(first)("ottla_at_min_isr_partitions") == 1
        second.stop()
        wait_until(lambda: scrape(first)("ottla_under_replicated_partitions") == 2, "the loss to show")
        assert wire.produce("t", batch, led).error_code == 19
        alone = scrape(first)
        assert alone("ottla_under_min_isr_partitions") == alone("ottla_isr_shrinks_total") == 2
        assert alone("ottla_leader_elections_total") == alone("ottla_cluster_fenced_brokers") == 1
        assert alone("ottla_produce_errors_total", error="NOT_ENOUGH_REPLICAS") == 1
        second.start()
        wait_until(lambda: get(port_of(second), "/in-sync") == (200, "ok\n"), "the broker to catch up")
        wait_until(lambda: scrape(first)("ottla_isr_expands_total") == 2, "the return to show")


def test_a_stopping_broker_is_healthy_and_not_ready(tmp_path):
    with ThreadBroker(tmp_path, ON) as broker:
        port, answers, membership = port_of(broker), [], broker.broker._membership
        assert get(port, "/ready?probe=1") == get(port, "/health") == (200, "ok\n")

        async def leave():
            answers.extend([await asyncio.to_thread(get, port, path) for path in ("/ready", "/health")])

        membership.leave = leave
    assert answers == [(503, "no: it is stopping\n"), (200, "ok\n")]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET /nothing HTTP/1.1\r\n\r\n", 404),
        (b"POST /metrics HTTP/1.1\r\n\r\n", 405),
        (b"GET\r\n\r\n", 400),
        (b"\0\0\0\x10\0\x12\0\0", 400),
        (b"GET /" + b"a" * (http.MAX_HEAD_BYTES - 4), 431),
        (b"GET /health HTTP/1.0\n\n", 200),
    ],
    ids=lambda value: str(value)[:24],
)
def test_any_request_gets_a_status(broker, sent, status):
    with socket.create_connection((HOST, port_of(broker)), 30) as client, client.makefile("rb") as replies:
        client.sendall(sent)
        assert int(replies.readline().split()[1]) == status


def test_idle_clients_keep_no_probe_out_and_are_dropped_in_time(broker):
    def is_dropped(client):
        with suppress(ConnectionResetError):
            return client.recv(1) == b""
        return True

    with ExitStack() as stack:
        idle = []
        for _ in range(http.MAX_CONNECTIONS + 5):
            idle.append(stack.enter_context(socket.create_connection((HOST, port_of(broker)), 30)))
            idle[-1].sendall(b"GET /met")
        assert get(port_of(broker), "/health", "HEAD") == (200, "")
        assert is_dropped(idle[0])
        broker.skip_clock(http.DEADLINE_MS)
        assert all(map(is_dropped, idle))


def test_a_taken_port_stops_the_start_with_advice(broker, tmp_path):
    with pytest.raises(CannotListen, match=r"cannot serve metrics on .*in use.*metrics\.port"):
        ThreadBroker(tmp_path / "data", {"metrics.port": port_of(broker)}).start()
    assert not (tmp_path / "data").exists()
