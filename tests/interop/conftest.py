"""Gives each test a broker, and runs it once with each client."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient

from tests.support.clients.admin import connect
from tests.support.clients.aio import AiokafkaClient
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.interface import Client
from tests.support.clients.java import JavaClient
from tests.support.clients.kafka_python import KafkaPythonClient
from tests.support.clients.kcat import KcatClient
from tests.support.processes import BrokerProcess, ServerProcess
from tests.support.shared_kafka import SETTINGS, running_kafka

CLIENTS = {
    "confluent-kafka": ConfluentClient,
    "kafka-python": KafkaPythonClient,
    "aiokafka": AiokafkaClient,
    "kcat": KcatClient,
}


@contextmanager
def _running_broker(config: pytest.Config, folder: Path) -> Iterator[ServerProcess]:
    if config.getoption("--against-kafka"):
        with running_kafka(folder) as kafka:
            yield kafka
    else:
        with BrokerProcess(folder, SETTINGS) as broker:
            yield broker
            broker.stop()
            assert "Traceback" not in broker.log, broker.log


@pytest.fixture(scope="session")
def broker(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[ServerProcess]:
    """Shared between tests, which keep apart by the names of their topics and groups."""
    with _running_broker(pytestconfig, tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture
def own_broker(pytestconfig: pytest.Config, tmp_path: Path) -> Iterator[ServerProcess]:
    """For a test that restarts its broker, or needs a new one."""
    with _running_broker(pytestconfig, tmp_path / "broker") as broker:
        yield broker


@pytest.fixture
def admin(broker: ServerProcess) -> AdminClient:
    return connect(broker.address)


@pytest.fixture(scope="session")
def java_client() -> Iterator[JavaClient]:
    with closing(JavaClient()) as client:
        yield client


@pytest.fixture(params=[*CLIENTS, "java"])
def client(request: pytest.FixtureRequest) -> Client:
    return request.getfixturevalue("java_client") if request.param == "java" else CLIENTS[request.param]()
