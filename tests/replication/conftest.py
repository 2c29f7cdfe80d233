"""Fixtures for tests of several real brokers in this process."""

import contextlib

import pytest

from tests.support.clusters import ThreadCluster


@pytest.fixture
def start_cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(ThreadCluster(tmp_path, *arguments, **options))


@pytest.fixture
def cluster(start_cluster):
    """Three brokers, and a topic `t` that broker 1 leads."""
    cluster = start_cluster()
    cluster.create_topic("t", [1, 2, 3])
    return cluster
