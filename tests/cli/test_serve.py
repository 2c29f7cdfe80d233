"""The `ottla` command as a process: how it starts, stops and says why it cannot start."""

import re
import signal
import socket
import subprocess
import sys

import pytest

import ottla
from ottla.protocol.records import COMPILED
from tests.support.processes import BrokerProcess, free_ports
from tests.support.wire import Wire, batch_of

VERSION = f"ottla {ottla.__version__} ({'compiled' if COMPILED else 'plain Python'} record loops)"
OTTLA = [sys.executable, "-m", "ottla"]


def run(folder, *arguments):
    return subprocess.run([*OTTLA, *map(str, arguments)], cwd=folder, capture_output=True, text=True, timeout=60)


def refusal(folder, *arguments):
    """The one line with which `ottla serve` gives up."""
    ended = run(folder, "serve", *arguments)
    assert (ended.returncode, ended.stdout) == (1, ""), ended.stderr
    (line,) = ended.stderr.splitlines()
    assert line.startswith("Error: ")
    return line


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_version_names_the_build(tmp_path):
    assert run(tmp_path, "--version").stdout == VERSION + "\n"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_it_starts_without_configuration_and_a_signal_stops_it_cleanly(tmp_path, ending):
    broker = BrokerProcess(tmp_path)
    broker.launch([*OTTLA, "serve", "--port", "0"])
    try:
        broker.wait_until_ready()
        with Wire(broker.port, "localhost") as wire:
            wire.create_topic("t", -1)
            assert wire.produce("t", batch_of(b"kept")).error_code == 0
            broker.process.send_signal(ending)
            assert broker.process.wait(60) == 0
    finally:
        broker.kill()
    assert [re.sub(r"^\S+ \S+ INFO ", "", line) for line in broker.log.splitlines()] == [
        f"{VERSION}: broker 1 ready on 127.0.0.1:{broker.port}, data in {tmp_path / 'ottla-data'}",
        "stopping",
        "stopped cleanly",
    ]
    assert b"kept" in (tmp_path / "ottla-data/t-0/00000000000000000000.log").read_bytes()


def test_kafkas_single_node_file_works_and_an_override_wins(tmp_path):
    (port,) = free_ports(1)
    with socket.create_server(("127.0.0.1", 0)) as taken:  # The start would fail if it tried the controller's port.
        controller = taken.getsockname()[1]
        (tmp_path / "server.properties").write_text(
            "process.roles=broker,controller\nnode.id=7\n"
            f"controller.quorum.bootstrap.servers=localhost:{controller}\n"
            f"listeners=PLAINTEXT://:{port},CONTROLLER://:{controller}\n"
            f"advertised.listeners=PLAINTEXT://localhost:{port},CONTROLLER://localhost:{controller}\n"
            "inter.broker.listener.name=PLAINTEXT\ncontroller.listener.names=CONTROLLER\n"
            "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL\n"
            "num.network.threads=3\nnum.io.threads=8\nlog.dirs=logs\nnum.partitions=1\nlog.retention.hours=168\n"
        )
        broker = BrokerProcess(tmp_path)
        broker.launch([*OTTLA, "serve", "server.properties", "--override", "num.partitions=2"])
        try:
            broker.wait_until_ready()
            with Wire(port) as wire:
                wire.create_topic("t", -1)
                assert [partition.leader_id for partition in wire.describe_topic("t").partitions] == [7, 7]
        finally:
            broker.kill()
    assert (tmp_path / "logs/t-1").is_dir()
    assert broker.log.count("num.io.threads") == 1


def test_a_taken_port_is_named_and_leaves_no_folder(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1:{port}: the port is in use" in refusal(tmp_path, "--port", port)
    assert contents(tmp_path) == {}


def test_a_folder_in_use_is_refused(tmp_path, broker_process):
    assert "in use by another broker" in refusal(tmp_path, "--port", 0, "--data-dir", broker_process.data_dir)


def test_a_folder_of_kafkas_is_left_untouched(tmp_path):
    (tmp_path / "kafka/t-0").mkdir(parents=True)
    (tmp_path / "kafka/t-0/00000000000000000000.log").write_bytes(b"records")
    (tmp_path / "kafka/meta.properties").write_text("version=1\nnode.id=1\ncluster.id=MkU3OEVBNTcwNTJENDM2Qg\n")
    before = contents(tmp_path)
    assert "written by Apache Kafka" in refusal(tmp_path, "--port", 0, "--data-dir", "kafka")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--data-dir", "bad.properties"], "bad.properties: it is a file"),
        (["missing.properties"], "missing.properties"),
        (["bad.properties"], "num.partitions"),
        (["."], "cannot read"),
        (["--override", "num.partitions"], "KEY=VALUE"),
    ],
)
def test_a_mistake_is_explained_in_one_line(tmp_path, arguments, words):
    (tmp_path / "bad.properties").write_text("num.partitions=many\n")
    assert words in refusal(tmp_path, "--port", 0, *arguments)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        (
            "zookeeper.connection.timeout.ms=100",
            r"cannot reach ZooKeeper at .*zkServer.sh start.*drop zookeeper.connect",
        ),
        ("listeners=PLAINTEXT://0.0.0.0:0", "other machines need an address.*advertised.listeners="),
        ("metadata.store.path=other.db", "keeps its metadata in one place"),
        ("zookeeper.connect=127.0.0.1:none", "is not a ZooKeeper address"),
    ],
)
def test_a_mistake_with_zookeeper_is_explained_in_one_line(tmp_path, setting, words):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        connect = f"zookeeper.connect=127.0.0.1:{silent.getsockname()[1]}/ottla"
        assert re.search(words, refusal(tmp_path, "--port", 0, "--override", connect, "--override", setting))
