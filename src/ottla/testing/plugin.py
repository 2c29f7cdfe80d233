"""The pytest plugin. pytest loads it in every run, so it imports no broker until a test asks for one."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ottla.testing.cluster import Cluster

_MARKER = "ottla"
_CLUSTERS = pytest.StashKey[dict[str, "Cluster"]]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{_MARKER}(brokers=3, settings=None, **settings): "
        "the number of brokers in kafka_cluster, and the settings of those and of kafka_broker",
    )


@pytest.fixture
def kafka_broker(request: pytest.FixtureRequest, _ottla_logs: None) -> Iterator[Cluster]:
    """A fresh `ottla.testing.Cluster` of one broker. Give any Kafka client its `bootstrap_servers`."""
    yield from _provide(request, _arguments(request) | {"brokers": 1})


@pytest.fixture
def kafka_cluster(request: pytest.FixtureRequest, _ottla_logs: None) -> Iterator[Cluster]:
    """A fresh `ottla.testing.Cluster` of three brokers. Give any Kafka client its `bootstrap_servers`."""
    yield from _provide(request, {"brokers": 3} | _arguments(request))


@pytest.fixture
def _ottla_logs() -> Iterator[None]:
    import ottla.testing.cluster  # noqa: F401  It brings the brokers' loggers into being.
    from ottla.testing.history import hearing_brokers

    with hearing_brokers():
        yield


def _arguments(request: pytest.FixtureRequest) -> dict[str, Any]:
    """A test's marker adds to those of its class and its module, and beats them."""
    arguments: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers(_MARKER))):
        keywords = dict(marker.kwargs)
        if marker.args or not isinstance(settings := keywords.pop("settings", None) or {}, dict):
            example = f"@pytest.mark.{_MARKER}(brokers=5, settings={{'num.partitions': 3}})"
            pytest.fail(f"the {_MARKER} marker takes keywords only. Write it as {example}.", pytrace=False)
        for key, value in (settings | keywords).items():
            arguments.pop(key, None)  # The order decides between two spellings of one key.
            arguments[key] = value
    return arguments


def _provide(request: pytest.FixtureRequest, arguments: dict[str, Any]) -> Iterator[Cluster]:
    from ottla.testing.cluster import Cluster
    from ottla.testing.errors import ClusterError

    try:
        cluster = Cluster(**arguments)
    except ClusterError as error:
        raise pytest.fail.Exception(f"{request.fixturename}: {error}", pytrace=False) from None
    request.node.stash.setdefault(_CLUSTERS, {})[request.fixturename] = cluster
    with cluster:
        yield cluster


@pytest.hookimpl(hookwrapper=True)  # The older style of wrapper, which every pytest takes.
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if _CLUSTERS in item.stash:
        if report.failed:
            report.sections += [(f"History of {name}", one.history) for name, one in item.stash[_CLUSTERS].items()]
        if report.when == "teardown":
            del item.stash[_CLUSTERS]  # pytest keeps every item to the end of the run.
