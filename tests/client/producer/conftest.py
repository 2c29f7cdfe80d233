"""A cluster with faults that these tests share, and a reader that is not Ottla's."""

import confluent_kafka
import pytest

from ottla.testing import Cluster


@pytest.fixture(scope="package")
def shared_cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster, topic):
    """One broker, on which `topic` has one partition. A test aims its faults at the client whose id is `topic`."""
    shared_cluster.create_topic(topic, 1)
    return shared_cluster


@pytest.fixture
def options(cluster, topic):
    return {"bootstrap_servers": cluster.bootstrap_servers, "client_id": topic, "retry_backoff_ms": 5}


@pytest.fixture
def read(bootstrap, topic):
    """Reads `count` committed records of a partition with librdkafka, which checks their CRC."""

    def read(count, partition=0):
        settings = {"bootstrap.servers": bootstrap, "group.id": topic, "check.crcs": True, "fetch.wait.max.ms": 10}
        consumer = confluent_kafka.Consumer(settings | {"enable.auto.commit": False})
        consumer.list_topics(topic)
        consumer.assign([confluent_kafka.TopicPartition(topic, partition, 0)])
        messages = consumer.consume(count, 60)
        consumer.close()
        assert [message.error() for message in messages] == [None] * count
        return messages

    return read
