"""A cluster's nodes in ZooKeeper, closed by digest authentication and reached by TLS."""

import contextlib

import pytest
from click.testing import CliRunner
from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError

from ottla.cli.commands.metadata import metadata
from ottla.metadata.store import StoreUnavailable
from ottla.metadata.stores.zookeeper import parse_connect
from ottla.protocol import apis
from tests.support.processes import HOST, free_ports
from tests.support.quotas import entity, set_quota
from tests.support.security import create_user, grant
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, produce_request
from tests.support.zookeeper import ZooKeeperProcess

DIGEST = {"zookeeper.digest.username": "ottla", "zookeeper.digest.password": "zk-secret", "zookeeper.set.acl": "true"}


@contextlib.contextmanager
def browsing(server, **options):
    client = KazooClient(server.connect, **options)
    client.start(60)
    try:
        yield client
    finally:
        client.stop()
        client.close()


def below(client, path):
    return [path, *(node for name in client.get_children(path) for node in below(client, f"{path}/{name}"))]


def test_nodes_from_before_and_after_the_setting_are_closed_to_others(start_broker, zookeeper, zookeeper_connect):
    root = parse_connect(zookeeper_connect).chroot
    broker = start_broker({"zookeeper.connect": zookeeper_connect})
    broker.connect().create_topic("before")
    with browsing(zookeeper) as stranger, browsing(zookeeper, auth_data=[("digest", "ottla:zk-secret")]) as owner:
        wait_until(lambda: stranger.exists(f"{root}/brokers/topics/before"), "the view")
        broker.settings |= DIGEST
        broker.restart().connect().create_topic("after")
        del broker.settings["zookeeper.set.acl"]
        broker.restart().connect().create_topic("forgotten")
        wait_until(lambda: owner.exists(f"{root}/brokers/topics/forgotten"), "the view")
        broker.stop()
        nodes = below(owner, root)
        assert len(nodes) > 20
        for node in nodes:
            with pytest.raises(NoAuthError):
                stranger.get(node)
    broker.settings["zookeeper.digest.password"] = "wrong"
    with pytest.raises(StoreUnavailable, match=r"zookeeper\.digest\.username"):
        broker.start()


def test_a_quota_in_zookeeper_outlasts_a_restart(start_broker, zookeeper_connect):
    broker = start_broker(DIGEST | {"zookeeper.connect": zookeeper_connect})
    (wire := broker.connect()).create_topic("t")
    set_quota(wire, entity(user=None, client_id="wire"), producer_byte_rate=10)
    response = broker.restart().connect().call(apis.PRODUCE, produce_request("t", batch_of(bytes(5000))), 12)
    assert response.throttle_time_ms > 400_000


@pytest.mark.slow
def test_users_and_acls_migrate_to_a_zookeeper_that_is_reached_by_tls(start_broker, keys, dial, tmp_path):
    (port,) = free_ports(1)
    server_settings = {
        "secureClientPortAddress": HOST,
        "secureClientPort": port,
        "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
        "ssl.keyStore.location": keys.broker,
        "ssl.trustStore.location": keys.trust,
    }
    settings = DIGEST | {
        "zookeeper.connect": f"{HOST}:{port}/secure",
        "zookeeper.ssl.client.enable": "true",
        "zookeeper.ssl.keystore.location": keys.client,
        "zookeeper.ssl.truststore.location": keys.trust,
    }
    broker = start_broker()
    (admin := broker.connect()).create_topic("t", 50)
    create_user(admin, "bob")
    grant(admin, "bob", "Write topic t")
    broker.stop()
    with ZooKeeperProcess(tmp_path / "zookeeper", server_settings):
        (file := tmp_path / "server.properties").write_text("".join(f"{key}={settings[key]}\n" for key in settings))
        places = ["--data-dir", str(broker.data_dir), "--zookeeper", settings["zookeeper.connect"]]
        result = CliRunner().invoke(metadata, ["migrate", *places, "--settings", str(file), "--timeout-ms", "60000"])
        assert result.exit_code == 0, result
        broker.settings |= settings
        wire = dial(broker.start(), "bob")
        assert (wire.produce("t", batch_of(b"a")).error_code, wire.fetch("t", 0).error_code) == (0, 29)
        broker.stop()
        broker.settings |= {"zookeeper.ssl.truststore.location": keys.client, "zookeeper.connection.timeout.ms": 1000}
        with pytest.raises(StoreUnavailable, match="by TLS"):
            broker.start()
