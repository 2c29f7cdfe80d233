"""Kills the controller of three brokers on ZooKeeper, and times the move of the 3,000 partitions that it led."""

import time
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from kazoo.client import KazooClient

from bench.scale.ledger import PARTITIONS_PER_TOPIC, Key, Leaders, Ledger
from bench.scale.sizes import Row, at_both_sizes
from ottla.broker.settings import Settings
from ottla.metadata.stores.zookeeper.layout import HEARTBEATS
from ottla.protocol.apis import METADATA
from ottla.protocol.messages.metadata import MetadataRequest
from tests.support.cluster import ProcessCluster, ask, rotations
from tests.support.waiting import wait_until
from tests.support.zookeeper import USUAL_TICK, ZooKeeperProcess

LEADERS = 3000
BROKERS = 3

CREATED = Row("created, and each written to, s")
MOVED = Row("from the end of the session timeout, s", at_most=2)
SINCE_KILL = Row("from kill -9, s")
REJOINED = Row("the killed broker started and in sync again, s")


def report(folder: Path, rounds: int, with_zookeeper: bool) -> str:
    if not with_zookeeper:
        return "Leaders that move: not measured, as ZooKeeper needs Java."
    return (
        f"Leaders that move, of three times as many partitions with three replicas: medians of {rounds} rounds. They "
        "have moved when each has acknowledged a write with acks=all. The session timeout is counted from the dead "
        "broker's last heartbeat, so nobody can have noticed sooner.\n\n"
        + at_both_sizes(measure, folder, rounds, LEADERS)
    )


def measure(folder: Path, count: int) -> dict[Row, float]:
    figures: dict[Row, float] = {}
    with (
        ZooKeeperProcess(folder / "zookeeper", USUAL_TICK) as zookeeper,
        ProcessCluster(folder, zookeeper=f"{zookeeper.connect}/bench") as cluster,
    ):
        began, replicas = time.perf_counter(), rotations(count * BROKERS)
        keys = [
            key
            for start in range(0, len(replicas), PARTITIONS_PER_TOPIC)
            for key in cluster.create_topic(f"topic-{start}", replicas[start : start + PARTITIONS_PER_TOPIC])
        ]
        victim_id = cluster.controller_id()
        victim = cluster.brokers[victim_id]
        ledger = Ledger(victim.port, keys)
        ledger.prepare()
        _write(cluster, ledger, keys)
        figures[CREATED] = time.perf_counter() - began
        cluster.wait_until_whole()
        moving = _leaders(cluster, keys)[victim.port]
        assert len(moving) == count, f"broker {victim_id} leads {len(moving)} partitions"

        ledger.prepare()
        killed_s = time.time()  # The clock by which ZooKeeper dates its nodes.
        victim.kill()
        survivor = next(broker for broker in cluster.brokers.values() if broker.running)
        wait_until(lambda: victim_id not in _broker_ids(survivor.port), "the broker to be fenced")
        _write(cluster, ledger, moving)
        moved_s = time.time()
        noticed_s = _last_heartbeat_s(zookeeper.connect, victim_id) + Settings().zookeeper_session_timeout_ms / 1000
        figures[MOVED], figures[SINCE_KILL] = moved_s - noticed_s, moved_s - killed_s
        _write(cluster, ledger, keys)  # For those that moved it is a retry, which must be stored only once.
        ledger.audit(ledger.read(_leaders(cluster, keys)))

        began = time.perf_counter()
        cluster.start()
        wait_until(lambda: cluster.view().is_whole(cluster.brokers), "every replica to be in sync", interval_s=0.25)
        figures[REJOINED] = time.perf_counter() - began
    return figures


def _broker_ids(port: int) -> list[int]:
    return [broker.node_id for broker in ask(port, METADATA, 4, MetadataRequest(topics=[])).brokers]


def _leaders(cluster: ProcessCluster, keys: Collection[Key]) -> Leaders:
    partitions, leaders = cluster.view().partitions, dict[int, list[Key]]()
    for key in keys:
        leaders.setdefault(cluster.brokers[partitions[key].leader_id].port, []).append(key)
    return leaders


def _write(cluster: ProcessCluster, ledger: Ledger, keys: Collection[Key]) -> None:
    """As a client does: it asks who leads, writes there, and does so again for those that were refused."""

    def attempt() -> bool:
        nonlocal keys
        keys = ledger.try_to_write(_leaders(cluster, keys))
        return not keys

    wait_until(attempt, "every partition to take a write")


def _last_heartbeat_s(connect: str, broker_id: int) -> float:
    with closing(KazooClient(connect)) as client:
        client.start()
        try:
            return float(client.get(f"/bench{HEARTBEATS}/{broker_id}")[1].last_modified)
        finally:
            client.stop()
