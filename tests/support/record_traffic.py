"""A trial's plain traffic: idempotent producers with acks=all, a reader, a group, and commits to every coordinator."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.support.cluster import ProcessCluster, rotations
from tests.support.group_workload import GroupWorkload
from tests.support.history import Anomaly
from tests.support.workload import Workload

PARTITIONS = 6
PRODUCERS = 2
PAUSE_S = 0.04  # About a thousand records a second in all.


class RecordTraffic:
    def __init__(self, cluster: ProcessCluster) -> None:
        self.partitions = cluster.create_topic("records", rotations(PARTITIONS))
        self.workload = Workload(cluster.address, self.partitions, PRODUCERS, PAUSE_S)
        self.group = GroupWorkload(cluster.address, self.partitions, self.workload.history)

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.group:
            with self.workload:
                yield
            self.group.wait_until_caught_up()

    def wait_for_progress(self) -> None:
        """Until every partition has taken new writes, and the group has read and committed them."""
        self.workload.wait_for_progress(20)
        self.group.wait_until_caught_up()

    def anomalies(self) -> list[Anomaly]:
        found = self.workload.anomalies() + self.group.anomalies()
        if failures := self.workload.failed_writes:
            found.append(Anomaly("send failed", "producers", failures[:5]))
        return found

    def counts(self) -> dict[str, int]:
        history = self.workload.history
        return {
            "records sent": history.sent.total(),
            "records acknowledged": sum(map(len, history.acknowledged.values())),
            "records read, by the reader and the group": sum(map(len, history.read.values())),
            "commits by the group": self.group.counts["commits"],
            "assignments to its members": self.group.counts["assignments"],
            "other groups that committed": len(history.commits_acknowledged),
        }
