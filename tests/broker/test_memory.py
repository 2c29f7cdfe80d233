"""Requests and unread responses share a budget, which no client can keep from the others."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from random import Random
from types import SimpleNamespace

import pytest
import uvloop

from ottla.broker.memory import Memory, Share
from ottla.broker.settings import Settings
from ottla.protocol import apis
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, produce_request

MIB = 1 << 20
STALL_MS = 200_000
BUDGETS = {"queued.max.request.bytes": MIB, "queued.max.response.bytes": 16 * MIB, "queued.max.stall.ms": STALL_MS}


@pytest.fixture(params=[uvloop.new_event_loop, asyncio.new_event_loop], ids=["uvloop", "asyncio"])
def broker(start_broker, request):
    broker = start_broker(BUDGETS | {"connections.max.idle.ms": -1}, loop_factory=request.param)
    broker.connect().create_topic("t", configs={"max.message.bytes": 4 * MIB})
    return broker


def memory_of(broker):
    return broker.broker.services.memory


def begin_request(broker, size):
    """Sends the start of a produce, and returns the connection and the rest."""
    frame = (wire := broker.connect()).frame(apis.PRODUCE, produce_request("t", batch_of(bytes(size))), 12)
    wire.socket.sendall(frame[:5000])
    return wire, frame[5000:]


def test_many_large_requests_take_turns_and_none_is_lost(broker, monkeypatch):
    memory, totals = memory_of(broker), []
    set_share = memory.requests.set

    def set_and_note(share, size):
        set_share(share, size)
        totals.append(memory.requests.held_bytes)

    monkeypatch.setattr(memory.requests, "set", set_and_note)  # A look from another thread would miss the peak.

    def write(seed):
        random, wire = Random(seed), broker.connect()
        for _ in range(6):
            wire.send(
                apis.PRODUCE, produce_request("t", batch_of(bytes(random.choice([9, 9000, 300_000, 700_000])))), 12
            )
        return [wire.receive().responses[0].partition_responses[0].base_offset for _ in range(6)]

    with ThreadPoolExecutor(12) as pool:
        assert sorted(offset for offsets in pool.map(write, range(12)) for offset in offsets) == list(range(72))
    assert 700_000 < max(totals) < 2.5 * MIB
    while broker._wires:
        broker._wires.pop().close()
    wait_until(lambda: not (memory.requests.held_bytes or memory.requests.shares), "the memory to come back")


def test_a_request_larger_than_the_whole_budget_goes_by_itself(wire):
    assert wire.produce("t", batch_of(bytes(3 * MIB))).error_code == 0


def test_a_stalled_request_keeps_its_memory_only_while_nobody_waits(broker, wire):
    memory, (stalled, _) = memory_of(broker), begin_request(broker, 900_000)
    wait_until(lambda: memory.requests.held_bytes > 900_000, "the reservation")
    broker.skip_clock(3 * STALL_MS)
    assert wire.produce("t", batch_of(bytes(50_000))).error_code == 0
    waiting, rest = begin_request(broker, 500_000)
    wait_until(lambda: memory.waiting, "the second request to wait")
    assert wire.produce("t", batch_of(bytes(50_000))).error_code == 0  # A smaller one passes it.
    assert not stalled.has_reply()
    broker.skip_clock(STALL_MS)
    assert stalled.is_closed_by_broker()
    waiting.socket.sendall(rest)
    assert waiting.receive().responses[0].partition_responses[0].base_offset == 2


def test_a_request_that_makes_progress_is_waited_for(broker):
    memory, (slow, rest) = memory_of(broker), begin_request(broker, 900_000)
    (share,) = wait_until(lambda: [*memory.requests.shares], "the reservation")
    begin_request(broker, 500_000)
    wait_until(lambda: memory.waiting, "the second request to wait")
    slow.socket.sendall(rest[:100_000])
    wait_until(lambda: broker.on_loop(lambda: share.holder.moved_bytes) == 105_000, "the bytes to arrive")
    broker.skip_clock(STALL_MS)
    slow.socket.sendall(rest[100_000:])
    assert slow.receive().responses[0].partition_responses[0].base_offset == 0


def test_a_reader_that_holds_one_piece_of_a_file_outlasts_later_ones_that_hold_megabytes():
    clock, expelled = SimpleNamespace(call_later=lambda *_: object()), []
    memory = Memory(Settings(queued_max_response_bytes=10 * MIB), clock)

    def hold(name, size):
        share = Share(memory, SimpleNamespace(moved_bytes=0, expel=lambda _: (expelled.append(name), share.close())))
        share.note_unsent(size)

    hold("piece", 64 * 1024)
    for name in "abcde":
        hold(name, 3 * MIB)
    assert expelled == ["a", "b"]
    hold("huge", 20 * MIB)
    assert expelled == [*"abcde", "piece"]


def deaf_reader(broker, request):
    wire = broker.connect()
    wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    wire.send(apis.FETCH, request, 12)
    return wire


@pytest.mark.slow
@pytest.mark.parametrize("broker", [uvloop.new_event_loop], indirect=True, ids=["uvloop"])
def test_unread_responses_shrink_fetches_and_are_then_dropped(broker, wire):
    """Batches this small are copied into a response, and are not sent from their files."""
    memory, count = memory_of(broker), 250
    wire.create_topic("wide", count)
    for index in range(count):
        wire.produce("wide", batch_of(bytes(30_000)), index)
    everything = FetchRequest(topics=[FetchTopic("wide", partitions=[FetchPartition(i) for i in range(count)])])

    def fetched_count():
        return sum(bool(one.records) for one in wire.call(apis.FETCH, everything, 12).responses[0].partitions)

    assert fetched_count() == count
    for reader in [deaf_reader(broker, everything) for _ in range(3)]:
        assert not reader.is_closed_by_broker()  # Its response has begun.
    wait_until(memory.responses.is_half_full, "the responses to be counted")
    assert 0 < fetched_count() < count
    broker.skip_clock(STALL_MS)
    broker.skip_clock(STALL_MS)
    assert broker.on_loop(lambda: memory.responses.held_bytes) <= 8 * MIB

    everything.min_bytes, everything.max_wait_ms = 1 << 30, 100_000  # Parked fetches were sized while there was room.
    for partition in everything.topics[0].partitions:
        partition.fetch_offset = 1
    readers = [deaf_reader(broker, everything) for _ in range(10)]
    wait_until(lambda: len(broker.partition("wide").commit_watchers) == 10, "the fetches to park")
    for index in range(count):
        wire.produce("wide", batch_of(bytes(30_000)), index)
    broker.skip_clock(100_000)
    for reader in readers:
        reader.is_closed_by_broker()  # Waits until it has been answered.
    assert broker.on_loop(lambda: memory.responses.held_bytes) <= 16 * MIB
