"""Holds a cluster to its promises: clients work throughout a block, and everything is checked when the block ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.support.cluster import ProcessCluster, rotations
from tests.support.group_workload import GroupWorkload
from tests.support.history import Anomaly
from tests.support.replicas import diverged_replicas
from tests.support.workload import Workload

PRODUCERS = 2
PAUSE_S = 0.04  # About a thousand records a second in all.


class Trial:
    """Idempotent producers with acks=all, a reader, a consumer group, and commits spread over every coordinator."""

    def __init__(self, cluster: ProcessCluster, topic: str = "trial", partitions: int = 6) -> None:
        self._cluster = cluster
        self.partitions = cluster.create_topic(topic, rotations(partitions))
        self.workload = Workload(cluster.address, self.partitions, PRODUCERS, PAUSE_S)
        self.group = GroupWorkload(cluster.address, self.partitions, self.workload.history)
        self.anomalies: list[Anomaly] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        """The block must leave every broker running. The cluster then has to heal by itself."""
        with self.group:
            with self.workload:
                self.wait_for_progress()
                yield
                self._cluster.wait_until_whole()
                self.wait_for_progress()
            self.group.wait_until_caught_up()
        self.anomalies = self.workload.anomalies() + self.group.anomalies() + diverged_replicas(self._cluster)
        if failures := self.workload.failed_writes:
            self.anomalies.append(Anomaly("send failed", "producers", failures[:5]))
        for number, broker in self._cluster.brokers.items():
            if "Traceback" in broker.log:
                self.anomalies.append(Anomaly("traceback", f"broker {number}", [str(broker.log_path)]))

    def wait_for_progress(self) -> None:
        """Until every partition has taken new writes, and the group has read and committed them."""
        self.workload.wait_for_progress(20)
        self.group.wait_until_caught_up()


@contextmanager
def promises_kept(cluster: ProcessCluster) -> Iterator[Trial]:
    trial = Trial(cluster)
    with trial.running():
        yield trial
    assert trial.anomalies == []
