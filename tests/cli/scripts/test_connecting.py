"""The ways to name a cluster."""

import json
import socket

import pytest
from kazoo.client import KazooClient

from ottla.cli.scripts.zookeeper import find_brokers
from ottla.errors import OttlaError
from tests.support.processes import HOST, BrokerProcess
from tests.support.scripting import Scripts

sh = Scripts()


@pytest.fixture
def closed_address():
    with socket.socket() as bound:
        bound.bind((HOST, 0))
        yield f"{HOST}:{bound.getsockname()[1]}"


def test_a_flag_wins_over_the_file_and_that_over_the_environment(ottla_address, closed_address, tmp_path, monkeypatch):
    monkeypatch.delenv("OTTLA_BOOTSTRAP_SERVERS", raising=False)
    assert "--bootstrap-server must be specified" in sh("topics --list", 1).stderr
    monkeypatch.setenv("OTTLA_BOOTSTRAP_SERVERS", ottla_address)
    sh("topics --create --topic t")
    (file := tmp_path / "client.properties").write_bytes(f"\ufeffbootstrap.servers={closed_address}\r\n".encode())
    failed = sh(f"topics --list --command-config {file}", 1)
    assert (failed.stdout, closed_address in failed.stderr) == ("", True)
    assert sh(f"topics --list --command-config {file} --broker-list {ottla_address}").stdout == "t\n"
    assert "missing" in sh(f"topics --list --command-config {tmp_path}/missing", 1).stderr
    assert "--bootstrap-server is empty" in sh("topics --list --bootstrap-server ''", 1).stderr


def test_a_zookeeper_that_is_not_there_is_reported(closed_address):
    assert "is not a ZooKeeper address" in sh("topics --list --zookeeper a:b", 1).stderr
    failed = sh(f"consumer-groups --list --zookeeper {closed_address} --timeout 50", 1)
    assert f"cannot reach ZooKeeper at {closed_address}" in failed.stderr


@pytest.mark.slow
def test_an_old_tutorial_finds_ottla_through_zookeeper(zookeeper_connect, tmp_path):
    old = f"--zookeeper {zookeeper_connect}"
    assert "no broker is registered" in sh(f"topics --list {old}", 1).stderr
    with BrokerProcess(tmp_path, {"zookeeper.connect": zookeeper_connect}):
        sh(f"topics --create {old} --replication-factor 1 --partitions 1 --topic test")
        assert sh(f"topics --list {old} test").stdout == "test\n"
        sh(f"configs {old} --alter --entity-type topics --entity-name test --add-config flush.ms=9")
        assert "flush.ms=9" in sh(f"topics --describe {old} --topic test").stdout
        sh(f"consumer-groups {old} --reset-offsets --group g --topic test --to-latest --execute")
        assert sh(f"consumer-groups {old} --list").stdout == "g\n"


@pytest.mark.slow
def test_every_form_of_apache_kafkas_registration_is_read(zookeeper, zookeeper_connect):
    nodes = {
        1: {"version": 1, "host": "one", "port": 1, "jmx_port": -1},
        2: {"version": 2, "host": "two", "port": 2, "endpoints": ["PLAINTEXT://two:2", "SSL://two:3"]},
        10: {
            "version": 4,
            "host": None,
            "port": -1,
            "endpoints": ["INSIDE://[::1]:4", "OUTSIDE://ten:5"],
            "listener_security_protocol_map": {"INSIDE": "PLAINTEXT", "OUTSIDE": "SSL"},
        },
    }
    path = "/" + zookeeper_connect.partition("/")[2] + "/brokers/ids"
    client = KazooClient(zookeeper.connect)
    client.start(60)
    try:
        for broker_id, node in nodes.items():
            client.create(f"{path}/{broker_id}", json.dumps(node).encode(), makepath=True)
        assert find_brokers(zookeeper_connect, "PLAINTEXT") == "one:1,two:2,[::1]:4"
        assert find_brokers(zookeeper_connect, "ssl") == "two:3,ten:5"
        with pytest.raises(OttlaError, match="listen for PLAINTEXT, SSL, and not for SASL_SSL"):
            find_brokers(zookeeper_connect, "SASL_SSL")
        client.create(f"{path}/11", b"nonsense")
        with pytest.raises(OttlaError, match="that no broker wrote"):
            find_brokers(zookeeper_connect, "PLAINTEXT")
    finally:
        client.stop()
        client.close()
