"""Metadata and DescribeCluster."""

import pytest

from ottla.protocol import apis
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest, DescribedBroker
from ottla.protocol.messages.metadata import BrokerMetadata, MetadataRequest, PartitionMetadata, WantedTopic
from ottla.protocol.schema import NO_UUID, NOT_ASKED
from tests.support.wire import batch_of


def ask(wire, *names, version=None, **options):
    return wire.call(apis.METADATA, MetadataRequest([WantedTopic(name=name) for name in names], **options), version)


def all_names(wire):
    return [topic.name for topic in wire.call(apis.METADATA, MetadataRequest(None)).topics]


def test_every_version_describes_the_broker_and_the_partitions(broker, wire):
    topic_id = wire.create_topic("t", 2)
    for version in apis.METADATA.versions:
        response = ask(wire, "t", "t", version=version)
        (topic,) = response.topics
        epoch = 0 if version >= 7 else -1
        assert response.brokers == [BrokerMetadata(1, "127.0.0.1", broker.port)]
        assert response.controller_id == (1 if version else -1)
        assert (topic.error_code, topic.name, topic.topic_id) == (0, "t", topic_id if version >= 10 else NO_UUID)
        assert topic.partitions == [PartitionMetadata(0, index, 1, epoch, [1], [1], []) for index in (0, 1)]
        assert response.cluster_authorized_operations == topic.topic_authorized_operations == NOT_ASKED


def test_null_means_all_topics_and_empty_means_none_but_in_version_zero(wire):
    wire.create_topic("t")
    assert all_names(wire) == ["t"]
    assert ask(wire, version=1).topics == []
    assert [topic.name for topic in ask(wire, version=0).topics] == ["t"]


@pytest.mark.parametrize("version", [0, 3, 13])
def test_the_call_that_creates_a_topic_still_answers_unknown(start_broker, version):
    wire = start_broker({"num.partitions": 3}).connect()
    (topic,) = ask(wire, "t", version=version).topics
    assert (topic.error_code, topic.partitions) == (3, [])
    assert len(wire.describe_topic("t").partitions) == 3


@pytest.mark.parametrize(("setting", "flag"), [("true", False), ("false", True)])
def test_either_side_can_forbid_creation(start_broker, setting, flag):
    wire = start_broker({"auto.create.topics.enable": setting}).connect()
    assert ask(wire, "t", allow_auto_topic_creation=flag).topics[0].error_code == 3
    assert all_names(wire) == []


def test_bad_names_create_nothing(wire, tmp_path):
    names = ["a/b", "a b", "..", ".", "../x", "x" * 250, "", "é", "a\0", "a\n"]
    before = sorted(tmp_path.rglob("*"))
    assert [(topic.name, topic.error_code) for topic in ask(wire, *names).topics] == [(name, 17) for name in names]
    assert sorted(tmp_path.rglob("*")) == before


def test_topics_are_found_by_id_from_version_twelve(wire):
    topic_id, unknown_id = wire.create_topic("t"), b"u" * 16
    request = MetadataRequest([WantedTopic(topic_id, None), WantedTopic(unknown_id, None)])
    found = [(t.error_code, t.name, t.topic_id) for t in wire.call(apis.METADATA, request, 12).topics]
    assert found == [(0, "t", topic_id), (100, None, unknown_id)]
    assert [t.error_code for t in wire.call(apis.METADATA, request, 11).topics] == [42, 42]


def test_authorized_operations_are_those_of_kafka_without_an_authorizer(wire):
    wire.create_topic("t")
    response = ask(
        wire, "t", version=10, include_cluster_authorized_operations=True, include_topic_authorized_operations=True
    )
    assert (response.cluster_authorized_operations, response.topics[0].topic_authorized_operations) == (8096, 3576)


def test_the_offsets_topic_is_internal_and_takes_no_client_writes(start_broker):
    wire = start_broker({"offsets.topic.num.partitions": 2}).connect()
    ask(wire, "__consumer_offsets")
    topic = wire.describe_topic("__consumer_offsets")
    assert (topic.is_internal, len(topic.partitions)) == (True, 2)
    assert wire.produce("__consumer_offsets", batch_of(b"a")).error_code == 17


@pytest.mark.parametrize("version", apis.DESCRIBE_CLUSTER.versions)
def test_describe_cluster_agrees_with_metadata(broker, wire, version):
    response = wire.call(apis.DESCRIBE_CLUSTER, DescribeClusterRequest(True), version)
    assert (response.error_code, response.cluster_id, response.controller_id) == (0, ask(wire).cluster_id, 1)
    assert response.brokers == [DescribedBroker(1, "127.0.0.1", broker.port)]
    assert response.cluster_authorized_operations == 8096


def test_describe_cluster_has_only_broker_endpoints(wire):
    codes = [wire.call(apis.DESCRIBE_CLUSTER, DescribeClusterRequest(False, kind)).error_code for kind in range(4)]
    assert codes == [115, 0, 114, 115]
