"""Which addresses a broker takes and advertises, and which connections it keeps."""

import socket

from ottla.protocol import apis
from ottla.protocol.messages.metadata import MetadataRequest
from tests.support.wire import Wire


def advertised(wire):
    (broker,) = wire.call(apis.METADATA, MetadataRequest([])).brokers
    return broker.host, broker.port


def usable(hosts):
    """Those that this machine has: not all have ::1 or 127.0.0.2."""
    for host in hosts:
        try:
            socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except OSError:
            continue
        yield host


def test_localhost_works_in_either_address_family(broker):
    for host in ["localhost", *usable(["127.0.0.1", "::1"])]:
        assert advertised(broker.connect(host=host)) == ("127.0.0.1", broker.port)


def test_a_wildcard_listener_advertises_the_address_that_was_dialled(start_broker):
    broker = start_broker({"listeners": "PLAINTEXT://:0"})
    for host in usable(["127.0.0.1", "127.0.0.2", "::1"]):
        assert advertised(broker.connect(host=host)) == (host, broker.port)


def test_each_listener_advertises_its_own_address(start_broker):
    broker = start_broker(
        {
            "listeners": "INSIDE://127.0.0.1:0,OUTSIDE://127.0.0.1:0",
            "advertised.listeners": "INSIDE://inside.example:1,OUTSIDE://outside.example:2",
            "listener.security.protocol.map": "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT",
        }
    )
    with Wire(broker.broker.listeners.bound[1].port) as outside:
        assert [advertised(broker.connect()), advertised(outside)] == [("inside.example", 1), ("outside.example", 2)]


def test_only_an_idle_connection_is_closed(start_broker):
    broker = start_broker({"connections.max.idle.ms": 60_000})
    idle, busy = broker.connect(), broker.connect()
    advertised(idle)
    for _ in range(3):
        advertised(busy)
        broker.advance_clock(30_000)
    assert idle.is_closed_by_broker()
    assert advertised(busy) == ("127.0.0.1", broker.port)


def test_a_connection_beyond_the_limit_is_closed(start_broker):
    broker = start_broker({"max.connections": 1})
    advertised(first := broker.connect())
    assert broker.connect().is_closed_by_broker()
    assert advertised(first) == ("127.0.0.1", broker.port)
