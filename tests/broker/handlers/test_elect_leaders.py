"""ElectLeaders."""

import pytest

from ottla.protocol import apis
from ottla.protocol.messages.elect_leaders import PREFERRED, UNCLEAN, ElectionTopic, ElectLeadersRequest
from tests.broker.handlers.admin_requests import reassign
from tests.support.clusters import ThreadCluster
from tests.support.wire import batch_of


def elect(wire, wanted, kind=PREFERRED, version=None):
    topics = None if wanted is None else [ElectionTopic(*entry) for entry in wanted.items()]
    response = wire.call(apis.ELECT_LEADERS, ElectLeadersRequest(kind, topics), version)
    return {
        (topic.topic, one.partition_id): one.error_code
        for topic in response.replica_election_results
        for one in topic.partition_result
    }


@pytest.mark.parametrize("version", apis.ELECT_LEADERS.versions)
def test_each_partition_gets_its_own_verdict(wire, version):
    wire.create_topic("t")
    verdicts = elect(wire, {"t": [0, 4, -1], "unknown": [0]}, version=version)
    assert verdicts == {("t", 0): 84, ("t", 4): 3, ("t", -1): 3, ("unknown", 0): 3}


def test_unknown_kind_of_election_is_refused(wire):
    assert wire.call(apis.ELECT_LEADERS, ElectLeadersRequest(5)).error_code == 42
    assert elect(wire, {"t": [0]}, kind=5) == {("t", 0): 42}


def test_election_for_everything_reports_only_what_needed_one(tmp_path):
    with ThreadCluster(tmp_path) as cluster:
        cluster.create_topic("t", [1, 2], [2, 1])
        wire = cluster[2].connect()
        assert reassign(wire, "t", [2, 1]) == 0
        assert elect(wire, None) == {("t", 0): 0}
        assert wire.produce("t", batch_of(b"led by 2")).error_code == 0


def test_unclean_election_gives_up_what_only_the_lost_replica_held(tmp_path):
    with ThreadCluster(tmp_path) as cluster:
        cluster.create_topic("t", [2, 3], configs={"min.insync.replicas": 1})
        wire = cluster.leader("t").connect()
        assert wire.produce("t", batch_of(b"on both")).error_code == 0
        cluster[3].stop()
        assert wire.produce("t", batch_of(b"on one")).error_code == 0
        cluster[2].stop()
        assert elect(cluster[1].connect(), {"t": [0]}, UNCLEAN) == {("t", 0): 83}
        wire = cluster.start(3).connect()
        assert elect(wire, {"t": [0]}) == {("t", 0): 80}
        assert elect(wire, {"t": [0]}, UNCLEAN) == {("t", 0): 0}
        assert [record.value for record in wire.read_all("t")] == [b"on both"]
