"""What a connection does when several of its events fall in one turn of the loop."""

import asyncio

from ottla.broker.connection import MAX_REQUESTS_PER_TURN
from ottla.protocol import apis
from tests.support.wire import batch_of, produce_request


def connection_of(broker, wire):
    wire.create_topic("t")
    (connection,) = broker.on_loop(lambda: list(broker.broker.listeners._connections))
    return connection


def feed(connection, data):
    """As the transport does after a read."""
    while data:
        space = connection.get_buffer(-1)
        size = min(len(space), len(data))
        space[:size], data = data[:size], data[size:]
        connection.buffer_updated(size)


def test_nothing_behind_a_bad_request_is_served_though_a_reply_was_due(broker, wire):
    connection = connection_of(broker, wire)
    too_short, write = b"\0\0\0\1!", wire.frame(apis.PRODUCE, produce_request("t", batch_of(b"late")), 12)

    def arrive_just_after_an_acknowledgement():
        connection._agenda.add(connection._proceed)
        feed(connection, too_short + write)

    broker.on_loop(arrive_just_after_an_acknowledgement)
    assert wire.is_closed_by_broker()
    assert broker.connect().read_all("t") == []


def test_reads_during_a_backlog_earn_a_connection_no_more_turns(broker, wire):
    connection, request = connection_of(broker, wire), produce_request("t", batch_of(b""), acks=0)
    one = wire.frame(apis.PRODUCE, request, 12, replies=False)

    async def served_in_the_next_turn():
        for _ in range(8):
            feed(connection, one * 2 * MAX_REQUESTS_PER_TURN)
        waiting_bytes = len(connection._frames)
        await asyncio.sleep(0)
        return (waiting_bytes - len(connection._frames)) // len(one)

    assert broker.on_loop(served_in_the_next_turn) == MAX_REQUESTS_PER_TURN
    assert wire.list_offset("t").offset == 16 * MAX_REQUESTS_PER_TURN
