"""Stores on a path of the test's own in the shared ZooKeeper, and ways to look at it and to stand in between."""

import pytest

from ottla.metadata.stores.zookeeper import ZooKeeperStore
from tests.metadata.stores.contract import PATIENCE_S, Stores
from tests.metadata.stores.zookeeper.proxy import Proxy
from tests.support.zookeeper import Browser


@pytest.fixture
def new_store(zookeeper_connect):
    """`through` is the address of a proxy or another server, and `connect` replaces the whole setting."""

    def new(session_timeout_ms, through=None, connect=zookeeper_connect):
        connect = f"{through}/{connect.partition('/')[2]}" if through else connect
        return ZooKeeperStore(connect, session_timeout_ms, PATIENCE_S * 1000)

    return new


@pytest.fixture
def stores(runner, new_store):
    with Stores(runner, new_store) as stores:
        yield stores


@pytest.fixture
def nodes(zookeeper_connect):
    with Browser(zookeeper_connect) as browser:
        yield browser


@pytest.fixture
def proxy(runner, zookeeper):
    """Name it before `stores`, so that it outlasts them."""
    proxy = Proxy(zookeeper.port)
    runner.run(proxy.start())
    yield proxy
    runner.run(proxy.close())
