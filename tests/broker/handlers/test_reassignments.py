"""AlterPartitionReassignments and ListPartitionReassignments, on three brokers."""

import json

import pytest

from ottla.protocol import apis
from ottla.protocol.messages.describe_configs import BROKER, TOPIC
from ottla.protocol.messages.incremental_alter_configs import DELETE, SET
from ottla.protocol.messages.list_partition_reassignments import ReassignmentQuery
from tests.broker.handlers.admin_requests import alter, described, moving, reassign
from tests.support.clusters import ThreadCluster
from tests.support.java import kafka_tool
from tests.support.tools import run
from tests.support.waiting import wait_until
from tests.support.wire import batch_of

VALUES = [bytes([number]) * 50_000 for number in range(40)]


@pytest.fixture
def cluster(tmp_path):
    """Topic "t" holds VALUES, on brokers 1 and 2."""
    with ThreadCluster(tmp_path / "cluster") as cluster:
        cluster.create_topic("t", [1, 2])
        with cluster.leader("t").connect() as wire:
            for value in VALUES:
                assert wire.produce("t", batch_of(value)).error_code == 0
        yield cluster


def throttle(wire, side="leader", replicas="*"):
    """So slow that the first batch uses up hours of it."""
    assert alter(wire, TOPIC, "t", (f"{side}.replication.throttled.replicas", SET, replicas)).error_code == 0
    assert alter(wire, BROKER, "", (f"{side}.replication.throttled.rate", SET, "5")).error_code == 0


def bytes_on(cluster, broker_id):
    """None if the broker has no folder for the partition."""
    try:
        sizes = [file.stat().st_size for file in (cluster.folder / str(broker_id)).glob("t-0/*.log")]
    except FileNotFoundError:
        return None
    return sum(sizes) if sizes else None


def assert_settles_on(cluster, replicas):
    cluster.wait_for(lambda image: image.topics["t"].partitions[0].replicas == replicas, f"the replicas {replicas}")
    cluster.wait_for_isr("t", replicas)
    wait_until(lambda: all((bytes_on(cluster, b) is None) != (b in replicas) for b in (1, 2, 3)), "old copies to go")
    with cluster.leader("t").connect() as wire:
        assert moving(wire) == {}
        assert wire.produce("t", batch_of(b"afterwards")).error_code == 0
        assert [record.value for record in wire.read_all("t")][: len(VALUES)] == VALUES


@pytest.mark.parametrize("version", apis.ALTER_PARTITION_REASSIGNMENTS.versions)
def test_what_cannot_be_done_is_refused_for_its_partition(wire, version):
    wire.create_topic("t")
    assert [reassign(wire, "t", replicas, version=version) for replicas in ([1], None, [], [9])] == [0, 85, 39, 39]
    assert reassign(wire, "t", [1], partition=3) == reassign(wire, "unknown", [1]) == 3


def test_replication_factor_goes_up_and_down(cluster):
    wire = cluster[3].connect()
    assert reassign(wire, "t", [1, 2, 3], allow_replication_factor_change=False) == 38
    assert reassign(wire, "t", [1, 2, 3]) == 0
    assert_settles_on(cluster, (1, 2, 3))
    assert reassign(wire, "t", [3]) == 0
    assert_settles_on(cluster, (3,))


@pytest.mark.parametrize(("side", "replicas"), [("leader", "0:1,0:2"), ("follower", "0:3")])
def test_throttle_holds_back_a_move_and_not_the_replicas_in_sync(cluster, side, replicas):
    wire = cluster[1].connect()
    throttle(wire, side, replicas)
    assert reassign(wire, "t", [3, 2]) == 0
    wait_until(lambda: bytes_on(cluster, 3), "the first batch")
    for _ in range(50):  # Each is a whole round of fetching for broker 2. Unthrottled, broker 3 needs three.
        assert wire.produce("t", batch_of(b"meanwhile")).error_code == 0
    assert bytes_on(cluster, 3) < 2 * len(VALUES[0])
    assert moving(wire) == moving(wire, [ReassignmentQuery("t", [0, 7])]) == {("t", 0): ([3, 2, 1], [3], [1])}
    assert moving(wire, [ReassignmentQuery("t", [1]), ReassignmentQuery("unknown", [0])]) == moving(wire, []) == {}
    assert alter(wire, BROKER, "", (f"{side}.replication.throttled.rate", DELETE, None)).error_code == 0
    assert_settles_on(cluster, (3, 2))


def test_cancel_deletes_the_unfinished_copy(cluster):
    wire = cluster[2].connect()
    throttle(wire)
    assert reassign(wire, "t", [3, 2]) == 0
    wait_until(lambda: bytes_on(cluster, 3), "the first batch")
    assert reassign(wire, "t", None) == 0
    assert_settles_on(cluster, (1, 2))


@pytest.mark.slow
def test_kafkas_tools_throttle_cancel_verify_and_elect(cluster, tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"version": 1, "partitions": [{"topic": "t", "partition": 0, "replicas": [3, 1]}]}))
    wire, rate = cluster[1].connect(), "leader.replication.throttled.rate"

    def tool(name, *options):
        return run(*kafka_tool(name), "--bootstrap-server", cluster.bootstrap_servers, *options).stdout

    def reassign_tool(*options):
        return tool("reassign.ReassignPartitionsCommand", "--reassignment-json-file", str(plan), *options)

    assert "Successfully started" in reassign_tool("--execute", "--throttle", "5")
    assert described(wire, BROKER, "1", rate) == {rate: ("5", 2)}
    assert "still in progress" in reassign_tool("--verify")
    assert "Successfully cancelled" in reassign_tool("--cancel")
    assert_settles_on(cluster, (1, 2))
    assert described(wire, BROKER, "1", rate) == {}

    reassign_tool("--execute", "--throttle", "1000000")
    assert_settles_on(cluster, (3, 1))
    assert "is completed" in reassign_tool("--verify")
    assert (described(wire, BROKER, "1", rate), cluster.image.topics["t"].overrides) == ({}, {})

    assert cluster.state("t").leader == 1
    output = tool("LeaderElectionCommand", "--election-type", "preferred", "--all-topic-partitions")
    assert "Successfully completed" in output
    assert cluster.state("t").leader == 3
