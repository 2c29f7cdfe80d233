"""Order, framing and endings of a connection, on uvloop and on plain asyncio."""

import asyncio
import gc
import socket
import struct
import weakref
from random import Random

import pytest
import uvloop

from ottla.broker.connection import MAX_REQUESTS_PER_TURN
from ottla.host import FileRegion
from ottla.protocol import apis
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest
from ottla.protocol.messages.metadata import MetadataRequest
from tests.support.batches import altered
from tests.support.disks import SwitchedDisk
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, produce_request, values_in

HELLO = ApiVersionsRequest("test", "1")
FETCH_ALL = fetch_request("t", 0, partition_max_bytes=1 << 30)
PARKED_FETCH = fetch_request("t", 0, max_wait_ms=300_000)


@pytest.fixture(params=[uvloop.new_event_loop, asyncio.new_event_loop], ids=["uvloop", "asyncio"])
def broker(start_broker, request):
    broker = start_broker(loop_factory=request.param, disk=SwitchedDisk())
    broker.connect().create_topic("t")
    return broker


def connections(broker):
    return broker.on_loop(lambda: list(broker.broker.listeners._connections))


def fill(wire):
    """Writes more than a socket's buffers hold, and returns the log's bytes."""
    batches = [batch_of(Random(offset).randbytes(1_000_000)) for offset in range(8)]
    for batch in batches:
        wire.produce("t", batch)
    return b"".join(altered(batch, base_offset=offset, leader_epoch=0) for offset, batch in enumerate(batches))


def stalled_connection(broker):
    return wait_until(lambda: next((c for c in connections(broker) if c._outbox.is_full), None), "a full socket")


def slow_reader(broker):
    wire = broker.connect()
    wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    return wire


def test_a_parked_fetch_holds_back_what_follows_it(broker, wire):
    consumer = broker.connect()
    frames = consumer.frame(apis.FETCH, PARKED_FETCH, 12)
    consumer.socket.sendall(frames + consumer.frame(apis.PRODUCE, produce_request("t", batch_of(b"second")), 12))
    wait_until(lambda: broker.partition("t").commit_watchers, "the fetch to park")
    assert not consumer.has_reply()
    assert wire.produce("t", batch_of(b"first")).base_offset == 0
    assert values_in(consumer.receive().responses[0].partitions[0].records) == [b"first"]
    assert consumer.receive().responses[0].partition_responses[0].base_offset == 1


def test_requests_may_be_split_at_any_byte(broker, wire):
    random, bystander = Random(1), broker.connect()
    values = [random.randbytes(size) for size in (0, 5, 5000, 300_000, 1, 70_000)]
    for value in values:
        data = wire.frame(apis.PRODUCE, produce_request("t", batch_of(value)), 12)
        cuts = sorted({*range(20), *random.sample(range(len(data)), 10), len(data) - 1})
        for start, end in zip(cuts, [*cuts[1:], len(data)], strict=True):
            wire.socket.sendall(data[start:end])
            bystander.call(apis.API_VERSIONS, HELLO)  # Gives the broker a turn to read this piece alone.
    assert [wire.receive().responses[0].partition_responses[0].base_offset for _ in values] == list(range(6))
    assert [record.value for record in wire.read_all("t")] == values


def test_a_deep_pipeline_leaves_turns_for_others(broker, wire):
    other, count = broker.connect(), 10 * MAX_REQUESTS_PER_TURN
    for client in (wire, other):
        client.call(apis.API_VERSIONS, HELLO)
    wire.produce("unknown", batch_of(bytes(300_000)))  # Grows the buffers, so that one read takes the whole pipeline.
    request = produce_request("t", batch_of(b""))
    pipeline = b"".join(wire.frame(apis.PRODUCE, request, 12) for _ in range(count))
    wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
    broker.on_loop(lambda: (wire.socket.sendall(pipeline), other.send(apis.PRODUCE, request, 12)))
    assert other.receive().responses[0].partition_responses[0].base_offset < count
    offsets = [wire.receive().responses[0].partition_responses[0].base_offset for _ in range(count)]
    assert offsets == sorted(set(offsets))


def test_a_slow_reader_gets_exact_bytes_even_of_a_topic_deleted_meanwhile(broker, wire):
    stored, reader = fill(wire), slow_reader(broker)
    reader.send(apis.FETCH, FETCH_ALL, 12)
    reader.send(apis.FETCH, FETCH_ALL, 12)
    assert reader.receive().responses[0].partitions[0].records == stored
    assert not reader.is_closed_by_broker()  # The second reply has begun.
    reader.send(apis.API_VERSIONS, HELLO)
    stalled_connection(broker)
    wire.call(apis.DELETE_TOPICS, DeleteTopicsRequest(topic_names=["t"]), 5)
    wire.create_topic("t")
    wire.produce("t", batch_of(bytes(1_000_000)))
    assert reader.receive().responses[0].partitions[0].records == stored
    assert reader.receive().error_code == 0


@pytest.mark.parametrize(
    ("api", "body"), [(apis.FETCH, FETCH_ALL), (apis.METADATA, MetadataRequest(None))], ids=["large", "small"]
)
def test_a_client_that_stops_reading_is_not_read_from(broker, wire, api, body):
    fill(wire)
    reader = slow_reader(broker)
    frames = reader.frame(api, body, 12) * 10_000
    reader.socket.setblocking(False)
    unsent = memoryview(b"")

    def push_until_stalled():
        nonlocal unsent
        try:
            unsent = unsent or memoryview(frames)
            unsent = unsent[reader.socket.send(unsent) :]
        except BlockingIOError:
            return next((c for c in connections(broker) if c._outbox.is_full and not c._is_reading), None)

    stalled = wait_until(push_until_stalled, "the broker to stop reading")
    queued = sum(len(part) for part in stalled._outbox._queue if not isinstance(part, FileRegion))
    unsent_bytes = broker.on_loop(stalled._transport.get_write_buffer_size) + stalled._outbox._gathered_bytes + queued
    assert unsent_bytes + len(stalled._frames._view) < 1 << 20
    assert wire.list_offset("t").offset == 8


def test_writes_with_acks_zero_survive_the_clients_leaving(broker, wire):
    producer = broker.connect()
    request = produce_request("t", batch_of(bytes(200)), acks=0)
    producer.socket.sendall(producer.frame(apis.PRODUCE, request, 12, replies=False) * 2000)
    producer.socket.shutdown(socket.SHUT_WR)
    assert producer.is_closed_by_broker()
    assert wire.list_offset("t").offset == 2000


@pytest.mark.parametrize("resets", [False, True])
def test_a_client_that_leaves_takes_its_parked_fetch_along(broker, resets):
    def left_of_the_fetch():
        """The broker's own timers come and go, but none is as distant as this fetch's."""
        distant = [key for key in broker.clock._timers if key[0] > broker.clock.monotonic_ms() + 2**30]
        return len(broker.partition("t").commit_watchers), len(distant)

    consumer = broker.connect()
    consumer.send(apis.FETCH, fetch_request("t", 0, max_wait_ms=2**31 - 1), 12)
    consumer.send(apis.METADATA, MetadataRequest(None))
    wait_until(lambda: broker.on_loop(left_of_the_fetch) == (1, 1), "the fetch to park")
    consumer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
    consumer.close()
    wait_until(lambda: len(connections(broker)) == 1, "the connection to go")
    assert broker.on_loop(left_of_the_fetch) == (0, 0)


@pytest.mark.parametrize("parks", [False, True])
def test_a_half_sent_reply_keeps_no_file_open_after_its_client_leaves(broker, wire, parks):
    reader = slow_reader(broker)
    gc.disable()  # The space must come back without waiting for a collection.
    try:
        if parks:
            request = fetch_request("t", 0, max_wait_ms=300_000, min_bytes=7_500_000, partition_max_bytes=1 << 30)
            reader.send(apis.FETCH, request, 12)
        fill(wire)
        reader.send(apis.FETCH, FETCH_ALL, 12)
        stalled_connection(broker)
        segment = broker.on_loop(lambda: weakref.ref(broker.partition("t").log.segments[0].file()))
        reader.close()
        wire.call(apis.DELETE_TOPICS, DeleteTopicsRequest(topic_names=["t"]), 5)
        wait_until(lambda: len(connections(broker)) == 2, "the connection to go")
        wait_until(lambda: segment() is None, "the segment to be closed")
    finally:
        gc.enable()


GARBAGE = {
    "http": b"GET / HTTP/1.1\r\n\r\n",
    "tls": b"\x16\x03\x01\x02\x00\x01",
    "huge length": b"\x7f\xff\xff\xff",
    "negative length": b"\xff\xff\xff\xff",
    "empty frame": bytes(4),
    "short header": b"\0\0\0\2\0\3",
    "unknown api in an unfinished frame": struct.pack(">ihhih", 50_000_000, 9999, 0, 1, -1),
    "client id past the end": struct.pack(">ihhih", 10, 18, 0, 1, 500),
    "huge array": struct.pack(">ihhihi", 14, 3, 1, 1, -1, 2**31 - 1),
    "large array": struct.pack(">ihhihi", 14, 3, 1, 1, -1, 999_999),
    "huge compact array": struct.pack(">ihhih", 16, 3, 12, 1, -1) + b"\0\xff\xff\xff\xff\x07",
    "name that cannot be echoed": struct.pack(">ihhihih", 20_016, 3, 1, 1, -1, 1, 20_000) + b"\xff" * 20_000,
}


def test_garbage_closes_its_own_connection_after_the_replies_before_it(broker, wire, caplog):
    for name, garbage in GARBAGE.items():
        offender = broker.connect()
        offender.socket.sendall(offender.frame(apis.API_VERSIONS, HELLO) + garbage)
        assert offender.receive().error_code == 0, name
        assert offender.is_closed_by_broker(), name
    assert wire.produce("t", batch_of(b"a")).error_code == 0
    assert not [record for record in caplog.records if record.exc_info]
