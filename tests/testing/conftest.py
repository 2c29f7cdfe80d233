import pytest

from tests.testing.rig import connect


@pytest.fixture
def one(kafka_broker):
    """One broker, with a topic `t`."""
    kafka_broker.create_topic("t")
    return kafka_broker


@pytest.fixture
def three(kafka_cluster):
    """Three brokers, with a topic `t` that the first leads."""
    kafka_cluster.create_topic("t", replicas=[1, 2, 3])
    return kafka_cluster


@pytest.fixture
def wire(one):
    with connect(one) as wire:
        yield wire
