"""A change to a few partitions costs the others nothing."""

from ottla.protocol import apis
from ottla.protocol.messages.create_partitions import CreatePartitionsRequest, TopicToGrow
from ottla.replication import fetcher
from ottla.replication.replicas import Replicas
from tests.support.wire import batch_of


def test_a_partition_joins_a_large_fetch_session_without_the_others_being_named_again(start_cluster, monkeypatch):
    monkeypatch.setattr(fetcher, "_SMALL_SESSION", 0)
    cluster = start_cluster(2, {"replica.fetch.wait.max.ms": 200})
    cluster.create_topic("many", *[[1, 2]] * 30)
    wire = cluster[1].connect()
    for partition in range(30):  # One that was fetched before the leader had it may still be backing off.
        assert wire.produce("many", batch_of(b"a"), partition).error_code == 0
    named, ask = set(), fetcher.Fetcher._ask
    monkeypatch.setattr(fetcher.Fetcher, "_ask", lambda self, key: named.add(key) or ask(self, key))
    topic_id = cluster.create_topic("one", [1, 2])
    assert wire.produce("one", batch_of(b"a")).error_code == 0
    assert named - {(cluster.image.topics["many"].topic_id, 29)} == {(topic_id, 0)}


def test_only_partitions_that_have_changed_take_their_roles_again(start_cluster, monkeypatch):
    cluster = start_cluster(1)
    cluster.create_topic("many", *[[1]] * 30)
    taken, take_role = [], Replicas._take_role
    monkeypatch.setattr(
        Replicas, "_take_role", lambda self, one, *rest: taken.append(one.index) or take_role(self, one, *rest)
    )
    request = CreatePartitionsRequest([TopicToGrow("many", 31, None)])
    assert cluster[1].connect().call(apis.CREATE_PARTITIONS, request).results[0].error_code == 0
    assert taken == [30]
