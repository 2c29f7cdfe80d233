"""Scenes on the shared broker, and on a broker that a test may harm."""

import pytest

from ottla.testing import Cluster
from tests.client.consumer.scene import Scene


@pytest.fixture
def scene(bootstrap, topic):
    with Scene(bootstrap, topic) as scene:
        yield scene


@pytest.fixture
def cluster():
    with Cluster(settings={"group.consumer.heartbeat.interval.ms": 50}) as cluster:
        yield cluster


@pytest.fixture
def own_scene(cluster):
    with Scene(cluster.bootstrap_servers, "t") as scene:
        yield scene


@pytest.fixture(params=["classic", "consumer"])
def protocol(request):
    return request.param
