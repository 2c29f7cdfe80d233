"""Gives this suite the broker of tests/interop, which `--against-kafka` turns into Apache Kafka, and Kafka's tools."""

from collections.abc import Iterator

import pytest

from tests.ecosystem.builds import PROGRAMS
from tests.ecosystem.driver import Driver
from tests.ecosystem.tools import Tools
from tests.interop import conftest as interop
from tests.support.processes import ServerProcess

admin, broker = interop.admin, interop.broker


@pytest.fixture(scope="session")
def kafka(broker: ServerProcess, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Tools]:
    with Driver(PROGRAMS["tools"](), tmp_path_factory.mktemp("tools")) as driver:
        yield Tools(driver, broker.address)
