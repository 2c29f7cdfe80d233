"""Runs the clients' tests against Ottla, and as slow tests against Apache Kafka."""

import os
from collections.abc import Iterator

import pytest

from tests.support.brokers import ThreadBroker
from tests.support.shared_kafka import SETTINGS


@pytest.fixture(scope="package")
def ottla_address(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    few = {"offsets.topic.num.partitions": 3, "transaction.state.log.num.partitions": 3}
    with ThreadBroker(tmp_path_factory.mktemp("broker"), SETTINGS | few) as broker:
        yield f"127.0.0.1:{broker.port}"


@pytest.fixture(params=["ottla", pytest.param("kafka", marks=pytest.mark.slow)])
def bootstrap(request: pytest.FixtureRequest) -> str:
    """One broker, shared between tests, which keep apart by the names of their topics and groups."""
    return request.getfixturevalue(f"{request.param}_address")


@pytest.fixture
def topic() -> str:
    """A name that no other test uses, and that can name a group too. The topic does not exist yet."""
    return f"test-{os.urandom(6).hex()}"
