"""One run: a cluster under load takes faults in an order that the seed decides, and then everything is checked."""

import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import NamedTuple

from tests.chaos.faults import Scene, faults_for
from tests.support.cluster import ProcessCluster, session_timeout
from tests.support.history import Anomaly
from tests.support.trial import Trial
from tests.support.zookeeper import ZooKeeperProcess

# Rolls, checkpoints and returns to preferred leaders come often, so that faults fall among them.
BUSY_SETTINGS = {
    "log.segment.bytes": 1 << 20,
    "log.flush.offset.checkpoint.interval.ms": 2000,
    "leader.imbalance.check.interval.seconds": 3,
}


class Outcome(NamedTuple):
    faults: Counter[str]
    counts: dict[str, int]
    anomalies: list[Anomaly]


def run_chaos(folder: Path, store: str, seed: int, seconds: float, session_timeout_ms: int) -> Outcome:
    """Every kind of fault comes once, however short the time. Raises TimeoutError if the cluster does not heal."""
    chance, faults = Random(seed), Counter[str]()
    with ExitStack() as stack:
        zookeeper = stack.enter_context(ZooKeeperProcess(folder / "zookeeper")) if store == "zookeeper" else None
        settings = BUSY_SETTINGS | session_timeout(session_timeout_ms)
        cluster = stack.enter_context(ProcessCluster(folder, settings, zookeeper and f"{zookeeper.connect}/chaos"))
        trial, kinds, deck = Trial(cluster), faults_for(zookeeper is not None), []
        with trial.running():
            started = time.monotonic()
            while time.monotonic() - started < seconds or len(faults) < len(kinds):
                deck = deck or chance.sample(kinds, len(kinds))
                fault, heals_first = deck.pop(), chance.random() < 0.6
                if heals_first:
                    cluster.wait_until_whole()
                    trial.wait_for_progress()
                time.sleep(chance.uniform(0, 0.5))
                name = fault.__name__.replace("_", " ")
                print(f"{time.strftime('%H:%M:%S')}  {time.monotonic() - started:4.0f} s  {name}", flush=True)
                fault(Scene(cluster, zookeeper, trial, session_timeout_ms / 1000, chance, heals_first))
                faults[name] += 1
                for broker in cluster.brokers.values():
                    broker.check_running()
        view, history = cluster.view(), trial.workload.history
    counts = {
        "records sent": history.sent.total(),
        "records acknowledged": sum(map(len, history.acknowledged.values())),
        "records read, by the reader and the group": sum(map(len, history.read.values())),
        "commits by the group": trial.group.counts["commits"],
        "assignments to its members": trial.group.counts["assignments"],
        "other groups that committed": len(history.commits_acknowledged),
        "leader epochs of the partitions written": sum(view.partitions[each].leader_epoch for each in trial.partitions),
        "partitions whose replicas were compared": len(view.partitions),
    }
    return Outcome(faults, counts, trial.anomalies)
