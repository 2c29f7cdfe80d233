"""A cluster's life, its brokers, topics and records, and what it says of a mistake."""

import asyncio
import json
import socket
import sys
from pathlib import Path

import pytest

from ottla.protocol import apis
from ottla.protocol.batch import Record, build_batch
from ottla.protocol.messages.find_coordinator import GROUP_KEY, TRANSACTION_KEY, FindCoordinatorRequest
from ottla.testing import Cluster, ClusterError, StoredRecord
from tests.support.tools import run
from tests.support.wire import batch_of, fetch_request, produce_request
from tests.testing.rig import connect, values, write


def test_a_killed_leader_is_replaced_by_the_time_kill_returns_and_comes_back_in_sync(three):
    write(three, b"a")
    servers = three.bootstrap_servers
    three.kill(1)
    with connect(three, 3) as wire:
        (partition,) = wire.describe_topic("t").partitions
    assert (partition.leader_id, partition.isr_nodes, three.is_running(1)) == (2, [2, 3], False)
    write(three, b"b")
    three.restart(1)
    assert (three.isr("t"), three.bootstrap_servers) == ([1, 2, 3], servers)
    assert three.move_leader("t", to=1) == 1
    assert values(three) == [b"a", b"b"]


@pytest.mark.parametrize(("end", "leader"), [(Cluster.stop, 3), (Cluster.kill, None)])
def test_only_a_stop_is_clean_so_only_then_is_the_last_replica_trusted_alone(three, end, leader):
    write(three, b"a")
    for broker in three.brokers:
        end(three, broker)
    three.restart(3)
    with connect(three, 3) as wire:
        assert wire.describe_topic("t").partitions[0].leader_id == (leader or -1)
    three.restart(2)
    assert values(three) == [b"a"]


def test_a_kill_answers_nothing_more_and_keeps_what_was_acknowledged(one, wire):
    write(one, b"a")
    wire.send(apis.FETCH, fetch_request("t", 1, max_wait_ms=60_000), 12)
    one.kill()
    assert wire.is_closed_by_broker()
    one.restart()
    assert values(one) == [b"a"]


def test_a_broker_that_is_down_refuses_connections_and_keeps_its_port(one):
    one.kill()
    with pytest.raises(ConnectionRefusedError):
        connect(one)
    with socket.socket() as rival, pytest.raises(OSError, match="in use"):
        rival.bind(("127.0.0.1", int(one.address().rpartition(":")[2])))


def test_a_leader_moves_with_a_new_epoch_and_the_old_one_refuses_at_once(three):
    with connect(three, 1) as wire:
        assert three.move_leader("t") == three.leader("t") == 2
        assert wire.produce("t", batch_of(b"a")).error_code == 6
        assert wire.describe_topic("t").partitions[0].leader_epoch == 1


def test_the_coordinator_is_the_one_that_clients_are_told_of(three):
    with connect(three, 1) as wire:
        for key in "abcd":
            ours = [three.coordinator(key), three.coordinator(transactional_id=key)]
            requests = [FindCoordinatorRequest(key, key_type) for key_type in (GROUP_KEY, TRANSACTION_KEY)]
            assert ours == [wire.call(apis.FIND_COORDINATOR, request, 3).node_id for request in requests]


def test_records_come_whole_by_partition_and_offset(kafka_broker):
    kafka_broker.create_topic("t", 2, cleanup_policy=["compact"])
    with connect(kafka_broker) as wire:
        wire.produce("t", build_batch([Record(b"k", None, 5, [(b"h", b"v")])]), 1)
        wire.produce("t", build_batch([Record(b"j", b"x", 7)]), 0)
        assert wire.produce("t", batch_of(b"has no key")).error_code
    second = StoredRecord("t", 1, 0, 5, b"k", None, [(b"h", b"v")])
    assert kafka_broker.records("t") == [StoredRecord("t", 0, 0, 7, b"j", b"x", []), second]
    assert kafka_broker.records("t", 1) == [second]


def test_records_can_be_waited_for(one, wire):
    one.delay_next("Produce", ms=30)
    wire.send(apis.PRODUCE, produce_request("t", batch_of(b"late")), 12)
    assert values(one, at_least=1) == [b"late"]


def test_settings_take_either_spelling_and_pythons_values():
    with Cluster(settings={"num.partitions": 4}, auto_create_topics_enable=False) as cluster, connect(cluster) as wire:
        cluster.create_topic("t")
        assert len(wire.describe_topic("t").partitions) == 4
        assert cluster._parts()[1].by_id[1].services.settings.auto_create_topics_enable is False


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"brokers": 0}, "from 1 to 100"),
        ({"brokers": "3"}, "number of brokers"),
        ({"num_partition": 3}, r"unknown setting num.partition\. Did you mean num.partitions\?"),
        ({"retention_ms": 3}, "default for it is log.retention.ms"),
        ({"num_partitions": "many"}, "num.partitions=many"),
        ({"listeners": "PLAINTEXT://:0"}, "chooses its own listeners"),
        ({"settings": ["num.partitions=3"]}, "as a dict"),
    ],
)
def test_a_bad_cluster_is_refused_before_anything_starts(arguments, message):
    with pytest.raises(ClusterError, match=message):
        Cluster(**arguments)


def test_each_mistake_is_explained_and_harms_nothing(three):
    three.create_topic("lone", replicas=[3])
    three.kill(3)
    mistakes = {
        "several brokers. Name one of": three.kill,
        "no broker 4": lambda: three.stop(4),
        "broker 3 is not running": lambda: three.kill(3),
        "running already": three.start,
        "already exists": lambda: three.create_topic("t"),
        "is no topic name": lambda: three.create_topic("a/b"),
        "at least one partition": lambda: three.create_topic("u", 0),
        "cannot create the topic 'u'.*9": lambda: three.create_topic("u", replicas=[9]),
        "cannot create the topic 'u'.*retention.ms": lambda: three.create_topic("u", retension_ms=1),
        "counts as numbers": lambda: three.create_topic("u", "3"),
        "no topic 'u'.*has lone, t": lambda: three.records("u"),
        "no partition 1": lambda: three.records("t", 1),
        "lone-0 has no leader": lambda: three.records("lone"),
        "for 1 records in 't', and it has 0": lambda: three.records("t", at_least=1, timeout=0),
        "'u', and it does not exist": lambda: three.records("u", at_least=1, timeout=0),
        "broker 3 cannot lead t-0": lambda: three.move_leader("t", to=3),
        "Give one of the two": three.coordinator,
        "no link to itself": lambda: three.cut(1, 1),
        "Did you mean 'Produce'": lambda: three.fail_next("Prodce", 6),
        "Did you mean 'NOT_LEADER_OR_FOLLOWER'": lambda: three.fail_next("Produce", "NOT_LEADER_FOR_PARTITION"),
        "cannot fail a request with 'NONE'": lambda: three.fail_next("Produce", "NONE"),
        "client's own codes": lambda: three.fail_next("Produce", -185),
        "times is 0": lambda: three.drop_next_reply("Produce", times=0),
        "ms is -1": lambda: three.delay_next("Produce", ms=-1),
        "days is nan": lambda: three.advance_clock(days=float("nan")),
        "Use it inside": lambda: Cluster().bootstrap_servers,
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ClusterError, match=message):
            mistake()
    write(three, b"a")


@pytest.mark.parametrize("turns", range(0, 16, 2))
def test_a_brokers_failure_is_raised_at_the_end_however_soon_a_kill_follows_it(turns):
    async def fail_and_kill(node):
        node.services.tasks.fail(AssertionError("broken"))
        for _ in range(turns):
            await asyncio.sleep(0)
        await node.kill()

    cluster = Cluster().start()
    bridge, nodes = cluster._parts()
    bridge.run(lambda: fail_and_kill(nodes.by_id[1]))
    with pytest.raises(ClusterError, match=r"broker 1 failed: AssertionError\('broken'\)"):
        cluster.close()
    assert "AssertionError: broken" in cluster.history


def test_clusters_side_by_side_share_nothing(one):
    with Cluster() as other:
        other.create_topic("t")
        other.fail_next("Produce", "CORRUPT_MESSAGE")
        other.advance_clock(days=1)
        write(one, b"a")
        assert (values(other), other.now_ms() - one.now_ms() > 80_000_000) == ([], True)


def test_no_thread_descriptor_port_or_file_outlives_a_cluster_even_without_the_collector(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    output = run(sys.executable, "-W", "error", "-m", "tests.testing.holdings", cwd=Path(__file__).parents[2])
    before, during, after = map(json.loads, output.stdout.splitlines())
    assert after == before
    assert all(len(during[kind]) > len(before[kind]) for kind in before)
    assert output.stderr == ""
