"""Three broker processes, on each store in turn. `make chaos` repeats most of it on ZooKeeper, so shares skip that."""

import pytest

from tests.support.cluster import ProcessCluster, session_timeout


@pytest.fixture(params=["sqlite", pytest.param("zookeeper", marks=[pytest.mark.slow, pytest.mark.whole])])
def store(request):
    """A value for `zookeeper.connect`, or None for SQLite."""
    return None if request.param == "sqlite" else request.getfixturevalue("zookeeper_connect")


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
