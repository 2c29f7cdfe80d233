"""`ottla cluster up`, `status` and `down`, with real processes."""

import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from confluent_kafka import Consumer, TopicPartition

from ottla.metadata.stores.sqlite import write_lock_holder
from ottla.protocol.apis import CREATE_TOPICS
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from tests.support.clients.admin import create_topic
from tests.support.cluster import View
from tests.support.cluster_command import ClusterCommand, is_healthy, resume, states
from tests.support.processes import BrokerProcess
from tests.support.waiting import wait_until
from tests.support.wire import Wire
from tests.support.workload import Workload


@pytest.fixture
def cluster(tmp_path):
    with ClusterCommand(tmp_path / "data") as cluster:
        yield cluster


def test_a_detached_cluster_replicates_reports_and_stops(cluster):
    addresses = [f"127.0.0.1:{cluster.port + step}" for step in range(3)]
    assert f"cluster ready on {','.join(addresses)}" in cluster.up()
    topic = create_topic(cluster.address, 3)
    assert all(len(each.isr_nodes) == 3 for each in View(cluster.port).partitions.values())

    status = cluster.status()
    assert is_healthy(status)
    brokers = [(one["id"], one["address"], one["leaders"]) for one in status["brokers"]]
    assert brokers == [(number, address, 1) for number, address in enumerate(addresses, 1)]
    assert sum(one["controller"] for one in status["brokers"]) == 1
    assert all((cluster.data_dir / f"brokers/{number}/{topic}-0").is_dir() for number in (1, 2, 3))
    text = cluster.run("status")
    assert text.returncode == 0
    assert "Under-replicated: 0\nOffline: 0" in text.stdout

    cluster.down()
    assert not any(psutil.pid_exists(one["pid"]) for one in status["brokers"])
    assert all(cluster.log(f"broker-{number}").endswith("stopped cleanly\n") for number in (1, 2, 3))
    assert cluster.run("status").returncode == 3
    assert states(cluster.status()) == ["stopped"] * 3


@pytest.mark.slow
def test_a_restart_takes_one_broker_at_a_time_and_no_variable_reaches_them(cluster, monkeypatch):
    assert "no cluster is running" in cluster.run("restart").stderr
    monkeypatch.setenv("KAFKA_ZOOKEEPER_CONNECT", cluster.address)
    monkeypatch.setenv("KAFKA_NUM_PARTITIONS", "many")
    cluster.up("--brokers", 2)
    create_topic(cluster.address, 2)
    before = cluster.pids()
    assert cluster.run("restart").stdout.startswith("Restarting broker 1.\nRestarting broker 2.\nEvery broker")
    assert is_healthy(cluster.status())
    assert not set(cluster.pids().values()) & set(before.values())


def test_a_killed_broker_comes_back_and_a_stopped_one_waits_for_up(cluster):
    cluster.up()
    create_topic(cluster.address, 3)
    before = cluster.pids()
    os.kill(before[3], signal.SIGTERM)
    status = cluster.wait_for(lambda status: states(status)[2] == "stopped", "broker 3 to stop")
    assert (len(status["under_replicated"]), status["offline"]) == (3, [])

    os.kill(before[2], signal.SIGKILL)
    status = cluster.wait_for(
        lambda status: status["brokers"][1]["pid"] != before[2] and states(status)[1] == "running", "its restart"
    )
    assert states(status) == ["running", "running", "stopped"]
    assert "broker 2 died: it was killed by signal 9. Next try in 3 s" in cluster.log("supervisor")

    assert cluster.run("up").returncode == 0
    after = cluster.status()
    assert states(after) == ["running"] * 3
    assert [one["pid"] for one in after["brokers"][:2]] == [one["pid"] for one in status["brokers"][:2]]
    cluster.wait_for(is_healthy, "every replica to be in sync")


def test_a_folder_of_serve_grows_into_a_cluster_with_its_records_and_offsets(cluster, tmp_path):
    with BrokerProcess(tmp_path, {"offsets.topic.num.partitions": 5}, cluster.port) as lone:
        topic = create_topic(lone.address)
        with Workload(lone.address, [(topic, 0)], pause_s=0.01) as workload:
            workload.wait_for_progress(100)
        assert "in use by another broker" in cluster.refusal("--port", cluster.port + 1)
        lone.stop()

    cluster.up()
    assert sorted(path.name for path in (cluster.data_dir / "brokers").iterdir()) == ["2", "3"]
    assert workload.anomalies() == []

    def offsets_have_three_copies():
        partitions = View(cluster.port).partitions
        return all(len(partitions["__consumer_offsets", number].isr_nodes) == 3 for number in range(5))

    wait_until(offsets_have_three_copies, "__consumer_offsets to gain replicas")
    os.kill(cluster.pids()[1], signal.SIGTERM)
    status = cluster.wait_for(lambda status: states(status)[0] == "stopped", "the first broker to stop")
    assert [(each["topic"], each["leader"]) for each in status["offline"]] == [(topic, None)]
    consumer = Consumer({"bootstrap.servers": status["brokers"][1]["address"], "group.id": "group-0", "log_level": 0})
    assert consumer.committed([TopicPartition(topic, 0)], 30)[0].offset >= 0
    consumer.close()


def test_ctrl_c_stops_every_broker_cleanly(cluster, tmp_path):
    supervisor = cluster.up_in_foreground(output := tmp_path / "output", "--brokers", 2)
    os.killpg(supervisor.pid, signal.SIGINT)
    assert supervisor.wait(60) == 0
    lines = output.read_text().splitlines()
    assert sorted(line[:8] for line in lines if line.endswith("stopped cleanly")) == [
        "broker 1",
        "broker 2",
        "cluster ",
    ]


@pytest.mark.slow
def test_the_brokers_of_a_killed_supervisor_stop_and_up_starts_afresh(cluster, tmp_path):
    supervisor = cluster.up_in_foreground(tmp_path / "output")
    before = cluster.pids()
    supervisor.kill()
    supervisor.wait()
    cluster.up()
    assert is_healthy(cluster.status())
    assert set(cluster.pids().values()).isdisjoint(before.values())


@pytest.mark.slow
def test_a_broker_that_cannot_start_stops_the_rest_and_says_why(cluster):
    cluster.up()
    cluster.down()
    meta = cluster.data_dir / "brokers/2/meta.properties"
    meta.write_text(meta.read_text().replace("node.id=2", "node.id=9"))

    refusal = cluster.refusal()
    assert "broker 2 did not start" in refusal
    assert "belongs to broker 9" in refusal
    assert not cluster.status()["running"]
    for step in range(3):
        socket.create_server(("127.0.0.1", cluster.port + step)).close()


@pytest.mark.slow
def test_a_rerun_remembers_the_count_and_port_and_can_add_brokers(cluster):
    cluster.up("--brokers", 2)
    cluster.down()
    assert "holds a cluster of 2 brokers" in cluster.refusal("--brokers", 1)
    assert f"ready on 127.0.0.1:{cluster.port},127.0.0.1:{cluster.port + 1}\n" in cluster.run("up", "--detach").stdout
    assert "with other overrides" in cluster.refusal("--override", "num.partitions=2")

    with socket.create_server(("127.0.0.1", cluster.port + 2)):
        assert "the port is in use" in cluster.refusal("--brokers", 3)
    assert states(cluster.status()) == ["running"] * 2
    cluster.up("--brokers", 3)
    with Wire(cluster.port) as wire:
        wire.create_topic("after")
        assert len(wire.describe_topic("after").partitions[0].replica_nodes) == 3


@pytest.mark.slow
def test_serve_keeps_out_of_a_clusters_folder(cluster):
    cluster.up("--brokers", 1)
    cluster.down()
    serve = [sys.executable, "-m", "ottla", "serve", "--port=0", f"--data-dir={cluster.data_dir}"]
    result = subprocess.run(serve, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "holds a cluster. Start it with `ottla cluster up`" in result.stderr


@pytest.mark.slow
def test_a_paused_broker_is_fenced_and_still_stops_cleanly(cluster):
    cluster.up("--override", "broker.session.timeout.ms=1000")
    pid = cluster.pids()[2]
    os.kill(pid, signal.SIGSTOP)
    try:
        cluster.wait_for(lambda status: states(status) == ["running", "fenced", "running"], "broker 2 to be fenced")
        cluster.down()
    finally:
        resume(pid)
    assert cluster.log("broker-2").endswith("stopped cleanly\n")


@pytest.mark.slow
def test_a_broker_stuck_with_the_stores_write_lock_is_killed_and_restarted(cluster):
    cluster.up("--override", "broker.session.timeout.ms=1000")
    pid, store = cluster.pids()[1], str(cluster.data_dir / "metadata.db")
    process = psutil.Process(pid)

    def is_caught_with_the_lock():
        if (write_lock_holder(store) or (0,))[0] != pid:
            return False
        process.suspend()
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the pause")
        if (write_lock_holder(store) or (0,))[0] == pid:
            return True
        process.resume()
        return False

    with Wire(cluster.port) as wire:
        for number in range(200):
            wire.send(CREATE_TOPICS, CreateTopicsRequest([NewTopic(f"topic-{number}", 1, 3)]))
        wait_until(is_caught_with_the_lock, "broker 1 to be paused in a commit", interval_s=0.0001)

    cluster.wait_for(lambda status: status["brokers"][0]["pid"] != pid and is_healthy(status), "the restart")
    assert "killing broker 1: it has held the metadata store's write lock" in cluster.log("supervisor")
