"""One run: a cluster under load takes faults in an order that the seed decides, and then everything is checked."""

import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import NamedTuple

from tests.chaos.faults import Fault, Scene, faults_for
from tests.support.bank_workload import BankTraffic
from tests.support.cluster import ProcessCluster, session_timeout
from tests.support.history import Anomaly
from tests.support.own_client_traffic import OwnClientTraffic
from tests.support.record_traffic import RecordTraffic
from tests.support.trial import Traffic, Trial
from tests.support.zookeeper import USUAL_TICK, ZooKeeperProcess

# They run side by side. A new one needs only a line here.
WORKLOADS: dict[str, Callable[[ProcessCluster], Traffic]] = {
    "records": RecordTraffic,
    "bank": BankTraffic,
    "own-client": OwnClientTraffic,
}

# Rolls, checkpoints, heartbeats and returns to preferred leaders come often, so that faults fall among them.
BUSY_SETTINGS = {
    "log.segment.bytes": 1 << 20,
    "log.flush.offset.checkpoint.interval.ms": 2000,
    "leader.imbalance.check.interval.seconds": 3,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.session.timeout.ms": 6000,
}


class Plan(NamedTuple):
    store: str
    seed: int
    seconds: float  # Every kind of fault comes once, however short this is.
    session_timeout_ms: int
    workloads: Sequence[str] = ()  # Empty for all.
    faults: Sequence[Fault] = ()  # Empty for all.


class Outcome(NamedTuple):
    faults: Counter[str]
    counts: dict[str, int]
    anomalies: list[Anomaly]


def run_chaos(folder: Path, plan: Plan) -> Outcome:
    outcome = Outcome(Counter(), {}, [])
    with ExitStack() as stack:
        zookeeper = None
        if plan.store == "zookeeper":
            zookeeper = stack.enter_context(ZooKeeperProcess(folder / "zookeeper", USUAL_TICK))
        settings = BUSY_SETTINGS | session_timeout(plan.session_timeout_ms)
        cluster = stack.enter_context(ProcessCluster(folder, settings, zookeeper and f"{zookeeper.connect}/chaos"))
        trial = Trial(cluster, [WORKLOADS[name] for name in plan.workloads or WORKLOADS])
        scene = Scene(cluster, zookeeper, trial, plan.session_timeout_ms / 1000, Random(plan.seed), was_whole=True)
        try:
            with trial.running():
                _strike(scene, plan, outcome.faults)
        except Exception as error:  # A client gave up, a broker stopped or nothing healed. What was kept tells more.
            traceback.print_exc()
            outcome.anomalies.append(Anomaly("ended early", "the run", [repr(error)]))
            cluster.start()
        outcome.anomalies.extend(trial.anomalies())
        partitions = cluster.view().partitions.values()
    for traffic in trial.traffic:
        outcome.counts.update(traffic.counts())
    outcome.counts["leader epochs"] = sum(partition.leader_epoch for partition in partitions)
    outcome.counts["partitions whose replicas were compared"] = len(partitions)
    return outcome


def _strike(scene: Scene, plan: Plan, struck: Counter[str]) -> None:
    kinds, deck = plan.faults or faults_for(scene.zookeeper is not None), []
    chance, started = scene.chance, time.monotonic()
    while time.monotonic() - started < plan.seconds or len(struck) < len(kinds):
        deck = deck or chance.sample(kinds, len(kinds))
        fault, heals_first = deck.pop(), chance.random() < 0.6
        if heals_first:
            scene.cluster.wait_until_whole()
            scene.trial.wait_for_progress()
        time.sleep(chance.uniform(0, 0.5))
        name = fault.__name__.replace("_", " ")
        print(f"{time.strftime('%H:%M:%S')}  {time.monotonic() - started:4.0f} s  {name}", flush=True)
        struck[name] += 1
        fault(scene._replace(was_whole=heals_first))
        for broker in scene.cluster.brokers.values():
            broker.check_running()
