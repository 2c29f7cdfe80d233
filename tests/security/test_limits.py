"""What a client may take before it has logged in, and quotas by user."""

import struct
from concurrent.futures import ThreadPoolExecutor

from ottla.protocol import apis
from ottla.protocol.messages.sasl import SaslHandshakeRequest
from tests.support.clusters import ThreadCluster
from tests.support.quotas import entity, set_quota
from tests.support.security import PLAIN_MODULE, log_in, port_of, tls_wire
from tests.support.wire import Wire, batch_of, produce_request


def test_a_request_is_small_until_the_login_has_succeeded(broker, admin, dial):
    admin.create_topic("large")
    for stranger in (dial(broker), begun := dial(broker)):
        if stranger is begun:
            stranger.call(apis.SASL_HANDSHAKE, SaslHandshakeRequest("PLAIN"))
        stranger.socket.sendall(struct.pack(">i", 512 * 1024 + 1))
        assert stranger.is_closed_by_broker()
    assert dial(broker, "admin").produce("large", batch_of(bytes(900_000))).error_code == 0


def test_a_tls_handshake_that_claims_megabytes_is_ended(broker):
    with Wire(port_of(broker, "SSL")) as wire:
        wire.socket.sendall(b"\x16\x03\x01\x00\x08" + b"\x01\xff\xff\xff" + bytes(4))
        assert wire.socket.recv(1) == b"\x15"  # An alert.


def test_only_an_unfinished_handshake_or_login_runs_out_of_time(start_broker, keys, dial):
    broker = start_broker({"connections.max.handshake.ms": 100_000})
    with (
        Wire(port_of(broker, "SSL")) as silent,
        tls_wire(port_of(broker, "SASL_SSL"), keys) as nameless,
        tls_wire(port_of(broker, "SSL"), keys, keys.client) as certified,
    ):
        talking, kept = dial(broker), [broker.connect(), certified, dial(broker, "alice")]
        for _ in range(2):
            talking.call(apis.API_VERSIONS, apis.API_VERSIONS.request("test", "1"))
            broker.skip_clock(60_000)
        assert (silent.is_closed_by_broker(), talking.is_closed_by_broker()) == (True, True)
        assert nameless.socket.recv(1) == b""
        assert all(wire.describe_topic("t").error_code for wire in kept)


def test_a_full_broker_keeps_a_peer_that_has_logged_in_when_silent_clients_crowd_it(tmp_path):
    settings = {
        "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.jaas.config": f'{PLAIN_MODULE} required username="b" password="b-secret" user_b="b-secret";',
        "max.connections": 0,
    }
    with ThreadCluster(tmp_path, 2, settings) as cluster:
        assert not log_in(peer := cluster[1].connect(client_id="ottla-broker-2"), "b").error_code
        silent = [cluster[1].connect() for _ in range(40)]
        assert silent[0].is_closed_by_broker()
        assert peer.call(apis.METADATA, apis.METADATA.request([])).brokers


def test_requests_over_tls_take_turns_for_memory(start_broker, keys):
    broker = start_broker({"queued.max.request.bytes": 1 << 20, "queued.max.stall.ms": 600_000})
    broker.connect().create_topic("t")

    def write(_):
        with tls_wire(port_of(broker, "SASL_SSL"), keys) as wire:
            log_in(wire, "admin")
            return [wire.produce("t", batch_of(bytes(size))).error_code for size in (700_000, 20_000, 300_000)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(write, range(8))) == [[0] * 3] * 8


def test_a_quota_follows_the_user_of_a_login(broker, admin, dial):
    admin.create_topic("metered")
    set_quota(admin, entity(user="admin"), producer_byte_rate=10)
    request = produce_request("metered", batch_of(bytes(5000)))
    throttles = [wire.call(apis.PRODUCE, request, 12).throttle_time_ms for wire in (dial(broker, "admin"), admin)]
    set_quota(admin, entity(user="admin"), producer_byte_rate=None)
    assert (throttles[0] > 400_000, throttles[1]) == (True, 0)
