"""Measures the time from `kill -9` of a partition's leader until a write with acks=all is acknowledged again."""

import random
import statistics
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from bench.frames import Writer
from bench.link import BrokerError, Link
from bench.report import markdown
from ottla.broker.settings import Settings
from ottla.protocol.apis import METADATA
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic
from tests.support.cluster import ProcessCluster, ask, rotations
from tests.support.waiting import wait_until
from tests.support.zookeeper import USUAL_TICK, ZooKeeperProcess

OTHER_PARTITIONS = 50  # As many as the offsets topic has, so that more than one leadership moves.
TARGETS_MS = {"SQLite": 1000, "ZooKeeper": Settings().zookeeper_session_timeout_ms + 1000}
_RETRY_S = 0.005
_VICTIMS = {"not the controller": False, "the controller": True}


def report(folder: Path, rounds: int, with_zookeeper: bool) -> str:
    rows = [["store", "killed leader", "median ms", "worst ms", "target", "met"]]
    for store in list(TARGETS_MS)[: 1 + with_zookeeper]:
        for victim, times_ms in _measure(folder / store, store, rounds).items():
            median, worst, target = statistics.median(times_ms), max(times_ms), TARGETS_MS[store]
            met = "yes" if worst <= target else "NO"
            rows.append([store, victim, f"{median:,.0f}", f"{worst:,.0f}", f"worst at most {target:,}", met])
    tick = f" ZooKeeper has its usual tickTime={USUAL_TICK['tickTime']}." if with_zookeeper else ""
    return f"Failover: from kill -9 to an acknowledged write, in {rounds} rounds.{tick}\n\n{markdown(rows)}"


def _measure(folder: Path, store: str, rounds: int) -> dict[str, list[float]]:
    times_ms: dict[str, list[float]] = {victim: [] for victim in _VICTIMS}
    with ExitStack() as stack:
        connect = None
        if store == "ZooKeeper":
            zookeeper = ZooKeeperProcess(folder / "zookeeper", USUAL_TICK)
            connect = f"{stack.enter_context(zookeeper).connect}/bench"
        cluster = stack.enter_context(ProcessCluster(folder, zookeeper=connect))
        cluster.create_topic("others", rotations(OTHER_PARTITIONS))
        for number in range(rounds):
            for victim, is_controller in _VICTIMS.items():
                taken_ms = _fail_over(cluster, f"failover-{number}-{is_controller:d}", is_controller)
                times_ms[victim].append(taken_ms)
                print(f"round {number + 1}  {store:9}  {victim:18}  {taken_ms:,.0f} ms", file=sys.stderr)
    return times_ms


def _fail_over(cluster: ProcessCluster, topic: str, is_controller: bool) -> float:
    cluster.wait_until_whole()
    controller_id = cluster.controller_id()
    replicas = next(each for each in rotations(3) if (each[0] == controller_id) == is_controller)
    cluster.create_topic(topic, [replicas])
    survivor_port = cluster.brokers[replicas[-1]].port

    def write() -> None:
        wait_until(lambda: _try_to_write(cluster, survivor_port, topic), "a write", interval_s=_RETRY_S)

    write()
    time.sleep(random.uniform(0.5, 2.5))  # So that the kill falls anywhere between two heartbeats.
    write()
    started = time.perf_counter()
    cluster.brokers[replicas[0]].kill()
    write()
    taken_ms = (time.perf_counter() - started) * 1e3
    cluster.start()
    return taken_ms


def _try_to_write(cluster: ProcessCluster, port: int, topic: str) -> bool:
    """As a client does, but with next to no back-off: it asks who leads, and writes there."""
    request = MetadataRequest(topics=[WantedTopic(name=topic)], allow_auto_topic_creation=False)
    for partition in ask(port, METADATA, 4, request).topics[0].partitions:
        if leader := cluster.brokers.get(partition.leader_id):
            with suppress(BrokerError, ConnectionError), Link(leader.port) as link:
                writer = Writer(link, topic, batch_records=1)
                writer.send()
                writer.receive()
                return True
    return False
