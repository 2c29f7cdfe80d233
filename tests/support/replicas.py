"""Compares the replicas of each partition byte for byte, as they lie on the brokers' disks."""

import hashlib
from contextlib import suppress
from pathlib import Path

from tests.support.cluster import ProcessCluster
from tests.support.history import Anomaly
from tests.support.waiting import wait_until


def diverged_replicas(cluster: ProcessCluster, patience_s: float = 20) -> list[Anomaly]:
    """Call it once writes have ended. Followers get time to fetch the last of them."""
    with suppress(TimeoutError):
        wait_until(lambda: not _compare(cluster), "the replicas to agree", patience_s, interval_s=0.2)
        return []
    return _compare(cluster)


def _compare(cluster: ProcessCluster) -> list[Anomaly]:
    anomalies = []
    for (topic, index), partition in cluster.view().partitions.items():
        copies = {n: _digest(cluster.brokers[n].data_dir / f"{topic}-{index}") for n in partition.replica_nodes}
        if len(set(copies.values())) > 1:
            anomalies.append(Anomaly("diverged", (topic, index), list(copies.items())))
    return anomalies


def _digest(folder: Path) -> str:
    """Of the segments joined, since each replica rolls its own."""
    digest, size_bytes = hashlib.sha256(), 0
    for segment in sorted(folder.glob("*.log")):
        digest.update(data := segment.read_bytes())
        size_bytes += len(data)
    return f"{size_bytes} bytes, sha256 {digest.hexdigest()[:16]}"
