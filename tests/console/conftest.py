"""One cluster and one console for the tests that break neither."""

import pytest

import ottla
from ottla.testing import Cluster
from tests.console.serving import Served


@pytest.fixture(autouse=True)
def sample_after_each_change(monkeypatch):
    """A change is answered once a sample shows it, however slow the machine, so the next request can rely on it."""
    monkeypatch.setattr("ottla.console.app._SETTLE_S", 50)


@pytest.fixture(scope="module")
def cluster():
    with Cluster(3, {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def console(cluster):
    with Served(cluster.bootstrap_servers) as console:
        yield console


@pytest.fixture(scope="module")
def admin(cluster):
    with ottla.Admin(cluster.bootstrap_servers) as admin:
        yield admin


@pytest.fixture(scope="module")
def producer(cluster):
    with ottla.Producer(cluster.bootstrap_servers) as producer:
        yield producer
