"""Holds a cluster to its promises: clients work throughout a block, and everything is checked afterwards."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Protocol

from tests.support.cluster import ProcessCluster
from tests.support.history import Anomaly
from tests.support.record_traffic import RecordTraffic
from tests.support.replicas import diverged_replicas


class Traffic(Protocol):
    """One kind of work with its own topics, clients and checker. It is made from the running cluster."""

    def running(self) -> AbstractContextManager[None]:
        """Its clients work during the block. Unless that fails, they then settle all that they have begun."""

    def wait_for_progress(self) -> None:
        """Until new work has been acknowledged everywhere. Raises what a client raised, or TimeoutError."""

    def anomalies(self) -> list[Anomaly]:
        """After the block, compares what the clients were told with what the cluster holds."""

    def counts(self) -> dict[str, int]:
        """How much was done, by a name for people to read."""


class Trial:
    def __init__(self, cluster: ProcessCluster, kinds: Sequence[Callable[[ProcessCluster], Traffic]]) -> None:
        self._cluster = cluster
        self.traffic = [kind(cluster) for kind in kinds]

    @contextmanager
    def running(self) -> Iterator[None]:
        """The block must leave every broker running. The cluster then has to heal by itself."""
        with ExitStack() as stack:
            for traffic in self.traffic:
                stack.enter_context(traffic.running())
            self.wait_for_progress()
            yield
            self._cluster.wait_until_whole()
            self.wait_for_progress()

    def wait_for_progress(self) -> None:
        for traffic in self.traffic:
            traffic.wait_for_progress()

    def anomalies(self) -> list[Anomaly]:
        found = [anomaly for traffic in self.traffic for anomaly in traffic.anomalies()]
        for number, broker in self._cluster.brokers.items():
            if "Traceback" in broker.log:
                found.append(Anomaly("traceback", f"broker {number}", [str(broker.log_path)]))
        return found + diverged_replicas(self._cluster)


@contextmanager
def promises_kept(cluster: ProcessCluster) -> Iterator[RecordTraffic]:
    trial = Trial(cluster, [RecordTraffic])
    with trial.running():
        yield trial.traffic[0]
    assert trial.anomalies() == []
