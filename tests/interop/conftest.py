"""Gives each test a broker, and runs it once with each client."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient

from ottla.protocol.apis import FIND_COORDINATOR
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from tests.support.clients.admin import connect
from tests.support.clients.aio import AiokafkaClient
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.interface import Client
from tests.support.clients.java import JavaClient
from tests.support.clients.kafka_python import KafkaPythonClient
from tests.support.clients.kcat import KcatClient
from tests.support.cluster import ask
from tests.support.java import require_java
from tests.support.kafka import KafkaProcess
from tests.support.processes import BrokerProcess, ServerProcess
from tests.support.waiting import wait_until

SETTINGS = {"group.min.session.timeout.ms": 1000}
CLIENTS = {
    "confluent-kafka": ConfluentClient,
    "kafka-python": KafkaPythonClient,
    "aiokafka": AiokafkaClient,
    "kcat": KcatClient,
}


def _wait_for_a_coordinator(kafka: ServerProcess) -> None:
    """A new Kafka has none until it has made its topic of offsets, and the Python admin clients do not ask twice."""
    request = FindCoordinatorRequest(key="any")
    wait_until(lambda: ask(kafka.port, FIND_COORDINATOR, 3, request).error_code == 0, "a coordinator", interval_s=0.1)


@contextmanager
def _running_broker(config: pytest.Config, folder: Path) -> Iterator[ServerProcess]:
    if config.getoption("--against-kafka"):
        require_java()
        with KafkaProcess(folder, SETTINGS) as kafka:
            _wait_for_a_coordinator(kafka)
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
