"""One broker for all of these tests, and Apache Kafka in its place for the slow ones."""

import pytest

from ottla.testing import Cluster
from tests.apps.listeners.site import Site


@pytest.fixture(scope="package")
def shared_cluster():
    with Cluster(1) as cluster:
        yield cluster


@pytest.fixture
def site(shared_cluster):
    with Site(shared_cluster.bootstrap_servers) as site:
        yield site


@pytest.fixture(params=["ottla", pytest.param("kafka", marks=pytest.mark.slow)])
def any_site(request):
    is_ours = request.param == "ottla"
    found = request.getfixturevalue("shared_cluster" if is_ours else "kafka_address")
    with Site(found.bootstrap_servers if is_ours else found) as site:
        yield site
