"""Sets up what every suite shares: hypothesis profiles, servers, async tests, and the rule that CI skips nothing."""

import asyncio
import inspect
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TypeVar

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support", "tests.metadata.stores.contract")

from tests.support.effort import WHOLE  # noqa: E402
from tests.support.processes import BrokerProcess  # noqa: E402
from tests.support.shared_kafka import some_kafka  # noqa: E402
from tests.support.zookeeper import ZooKeeperProcess  # noqa: E402

# Seeded, so that a failure replays; with no deadline, so that a busy machine fails nothing.
settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("whole", settings.get_profile("quick"), max_examples=1000)
settings.load_profile("whole" if WHOLE else "quick")

SLOW_TIMEOUT_S = 600  # It ends a hang. The simulator's share alone needs two minutes of a busy machine.

Report = TypeVar("Report", pytest.TestReport, pytest.CollectReport)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--against-kafka",
        action="store_true",
        help="run tests/interop or tests/ecosystem on Apache Kafka",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "whole: left out of every share, so that only `make test-full` runs it")
    if WHOLE and config.option.timeout is None:
        config.option.timeout = 1800


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not WHOLE:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("whole")])
        items[:] = [item for item in items if not item.get_closest_marker("whole")]
    if config.option.timeout is None:
        for item in items:
            if item.get_closest_marker("slow") and not item.get_closest_marker("timeout"):
                item.add_marker(pytest.mark.timeout(SLOW_TIMEOUT_S))


def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """An async test that uses the `runner` fixture, directly or not, runs on that loop."""
    test, fixtures = pyfuncitem.obj, pyfuncitem.funcargs
    if not inspect.iscoroutinefunction(test) or "runner" not in fixtures:
        return None
    fixtures["runner"].run(test(**{name: fixtures[name] for name in inspect.signature(test).parameters}))
    return True


def _fail_a_skip_in_ci(report: Report) -> Report:
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI must run every test. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    return _fail_a_skip_in_ci((yield))


@pytest.fixture
def broker_process(tmp_path: Path) -> Iterator[BrokerProcess]:
    """A running `ottla serve` with default settings. A failed test shows its log."""
    with BrokerProcess(tmp_path / "broker") as broker:
        yield broker
        print(broker.log)


@pytest.fixture
def runner() -> Iterator[asyncio.Runner]:
    """One loop for a test and for the fixtures that must open or close something on it."""
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture(scope="session")
def kafka_address(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """One Apache Kafka for the test process."""
    with some_kafka(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ZooKeeperProcess]:
    """One server for the test process. A test that stops a server starts its own."""
    with ZooKeeperProcess(tmp_path_factory.mktemp("zookeeper")) as server:
        yield server


@pytest.fixture
def zookeeper_connect(zookeeper: ZooKeeperProcess) -> str:
    """A `zookeeper.connect` with a path of the test's own, which does not exist yet."""
    return f"{zookeeper.connect}/test-{os.urandom(4).hex()}"
