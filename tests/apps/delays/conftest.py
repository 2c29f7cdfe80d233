"""One test cluster for the scheduler's tests, whose topics are their own."""

import pytest

from ottla import Admin, Producer
from ottla.testing import Cluster


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def admin(cluster):
    with Admin(cluster.bootstrap_servers) as admin:
        yield admin
        admin.delete_topics(admin.list_topics())


@pytest.fixture
def producer(cluster, admin):
    with Producer(cluster.bootstrap_servers, linger_ms=0) as producer:
        yield producer


@pytest.fixture
def topic(request):
    return f"t{abs(hash(request.node.name)) % 10**9}"
