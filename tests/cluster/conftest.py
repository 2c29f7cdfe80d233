"""Three broker processes, on each store in turn. What needs ZooKeeper is slow."""

import pytest

from tests.support.clients.admin import unique_name
from tests.support.cluster import ProcessCluster, session_timeout
from tests.support.zookeeper import ZooKeeperProcess


@pytest.fixture(params=["sqlite", pytest.param("zookeeper", marks=pytest.mark.slow)])
def store(request):
    """A value for `zookeeper.connect`, or None for SQLite."""
    if request.param == "sqlite":
        return None
    return f"{request.getfixturevalue('shared_zookeeper').connect}/{unique_name('cluster')}"


@pytest.fixture(scope="module")
def shared_zookeeper(tmp_path_factory):
    with ZooKeeperProcess(tmp_path_factory.mktemp("zookeeper")) as zookeeper:
        yield zookeeper


@pytest.fixture
def start_cluster(tmp_path):
    """Starts a cluster that is killed after the test. A failed test shows its logs."""
    started = []

    def start(zookeeper, session_timeout_ms=3000):
        settings = {"offsets.topic.num.partitions": 6, **session_timeout(session_timeout_ms)}
        started.append(cluster := ProcessCluster(tmp_path, settings, zookeeper))
        cluster.start()
        return cluster

    yield start
    for cluster in started:
        cluster.kill()
        print(cluster.logs)


@pytest.fixture
def cluster(start_cluster, store):
    return start_cluster(store)
