"""Consumers read from a follower in their rack, and clients that come to the wrong broker are told the right one."""

import confluent_kafka
import pytest

from ottla.protocol import apis
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.protocol.messages.leaders import LeaderAndEpoch, NodeEndpoint
from ottla.replication.racks import RackAwareFetch
from tests.broker.handlers.admin_requests import reassign
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, produce_request, values_in

# A follower that had to wait out its fetch to hear of a commit would fail these tests.
SETTINGS = {
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
    "replica.fetch.wait.max.ms": 300_000,
    "replica.lag.time.max.ms": 600_000,
    "replica.socket.timeout.ms": 600_000,
    "default.replication.factor": 1,
    "min.insync.replicas": 1,
}


@pytest.fixture
def racks(start_cluster):
    """Brokers 1, 2 and 3 in racks a, b and c. All hold the one record of `t`, which 1 leads."""
    cluster = start_cluster(0, SETTINGS)
    for rack in "abc":
        cluster.add_broker({"broker.rack": rack})
    cluster.create_topic("t", [1, 2, 3])
    assert cluster[1].connect().produce("t", batch_of(b"first")).error_code == 0
    return cluster


def fetch_from(wire, rack, offset, version=12):
    request = fetch_request("t", offset, max_wait_ms=60_000)
    request.rack_id = rack
    return wire.call(apis.FETCH, request, version).responses[0].partitions[0]


def test_leader_names_the_follower_in_the_consumers_rack(racks):
    wire = racks[1].connect()
    answers = {rack: fetch_from(wire, rack, 0) for rack in ("a", "b", "c", "elsewhere", "")}
    assert [one.preferred_read_replica for one in answers.values()] == [-1, 2, 3, -1, -1]
    assert [values_in(one.records) for one in answers.values()] == [[b"first"], [], [], [b"first"], [b"first"]]
    assert (answers["b"].high_watermark, fetch_from(wire, "b", 1).preferred_read_replica) == (1, 2)
    assert fetch_from(wire, "b", 2).error_code == 1


def test_follower_serves_each_commit_at_once(racks):
    leader, follower = racks[1].connect(), racks[2].connect()
    for offset in range(1, 20):
        follower.send(apis.FETCH, fetch_request("t", offset, max_wait_ms=60_000), 12)
        leader.produce("t", batch_of(b"%d" % offset))
        assert values_in(follower.receive().responses[0].partitions[0].records) == [b"%d" % offset]


def test_follower_shows_nothing_past_its_high_watermark_and_refuses_as_kafka_does(racks):
    follower = racks[2].connect()
    racks[3].on_loop(lambda: racks[3].broker.services.replicas._stop_following(racks[3].partition("t")))
    racks[1].connect().produce("t", batch_of(b"uncommitted"), acks=1)
    wait_until(lambda: racks[2].partition("t").log.end_offset == 2, "the follower to copy it")
    assert values_in(fetch_from(follower, "b", 0).records) == [b"first"]
    assert [(one.error_code, len(one.records)) for one in (follower.fetch("t", 2), follower.fetch("t", 3))] == [
        (0, 0),
        (1, 0),
    ]
    assert follower.fetch("t", 0, current_leader_epoch=1).error_code == 75
    assert follower.fetch("t", 0, version=10).error_code == 6


def test_follower_that_is_dropped_sends_its_consumers_back(racks):
    follower = racks[2].connect()
    assert values_in(fetch_from(follower, "b", 0).records) == [b"first"]
    follower.send(apis.FETCH, fetch_request("t", 1, max_wait_ms=60_000), 12)
    assert reassign(racks[1].connect(), "t", [1, 3]) == 0
    assert follower.receive().responses[0].partitions[0].error_code == 6
    assert values_in(fetch_from(racks[1].connect(), "b", 0).records) == [b"first"]


def test_confluent_kafka_reads_from_its_own_rack(racks, monkeypatch):
    def find(fetch, *arguments):
        if (region := original(fetch, *arguments)) and not fetch._session.is_follower:
            senders.add(fetch._context.broker_id)
        return region

    original, senders = RackAwareFetch._find, set()
    monkeypatch.setattr(RackAwareFetch, "_find", find)
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": racks.bootstrap_servers, "group.id": "g", "client.rack": "c"}
    )
    try:
        consumer.assign([confluent_kafka.TopicPartition("t", 0, 0)])
        assert consumer.poll(60).value() == b"first"
        racks[1].connect().produce("t", batch_of(b"second"))
        assert consumer.poll(60).value() == b"second"
    finally:
        consumer.close()
    assert senders == {3}


def test_without_the_selector_a_follower_names_the_leader_and_its_address(cluster):
    wire, topic_id = cluster[2].connect(), cluster.image.topics["t"].topic_id
    expected = (6, LeaderAndEpoch(1, 0), [NodeEndpoint(1, "127.0.0.1", cluster[1].port)])
    produced = wire.call(apis.PRODUCE, produce_request("t", batch_of(b"x")), 10)
    (result,) = produced.responses[0].partition_responses
    assert (result.error_code, result.current_leader, produced.node_endpoints) == expected
    fetched = wire.call(apis.FETCH, FetchRequest(topics=[FetchTopic("", topic_id, [FetchPartition(0)])]), 16)
    (result,) = fetched.responses[0].partitions
    assert (result.error_code, result.current_leader, fetched.node_endpoints) == expected
