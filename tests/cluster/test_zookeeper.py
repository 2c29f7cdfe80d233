"""A cluster whose ZooKeeper goes away or loses its leader, and one that moves to ZooKeeper."""

import sys
import time

import pytest

from ottla.protocol.apis import CREATE_TOPICS
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from tests.support.cluster import ask, rotations
from tests.support.tools import run
from tests.support.trial import promises_kept
from tests.support.waiting import wait_until
from tests.support.zookeeper import ZooKeeperEnsemble, ZooKeeperProcess

pytestmark = pytest.mark.slow

SESSION_TIMEOUT_MS = 2000


def create_topic(cluster, name):
    request = CreateTopicsRequest([NewTopic(name, 1, 3)], timeout_ms=30_000)
    return ask(cluster.brokers[2].port, CREATE_TOPICS, 5, request).topics[0]


def test_leaders_serve_while_zookeeper_is_away_and_nothing_needs_a_restart(start_cluster, tmp_path):
    with ZooKeeperProcess(tmp_path / "zookeeper") as zookeeper:
        cluster = start_cluster(f"{zookeeper.connect}/ottla", SESSION_TIMEOUT_MS)
        with promises_kept(cluster) as trial:
            cluster.wait_until_whole()
            zookeeper.kill()
            sessions_over = time.monotonic() + 2 * SESSION_TIMEOUT_MS / 1000
            refused = create_topic(cluster, "refused")
            assert refused.error_code == ErrorCode.REQUEST_TIMED_OUT
            assert f"ZooKeeper at {zookeeper.connect}" in refused.error_message
            while time.monotonic() < sessions_over:
                trial.wait_for_progress()
            trial.wait_for_progress()

            zookeeper.start()
            wait_until(lambda: create_topic(cluster, "accepted").error_code == 0, "an admin change", interval_s=0.1)
            cluster.wait_until_whole()
            assert ("refused", 0) not in cluster.view().partitions
            cluster.brokers[1].kill()  # Failures are noticed again, too.
            cluster.wait_until_fenced(1)
            trial.wait_for_progress()
            cluster.start()


def test_a_cluster_fails_over_after_its_ensemble_has_lost_its_leader(start_cluster, tmp_path):
    with ZooKeeperEnsemble(tmp_path / "zookeeper") as ensemble:
        cluster = start_cluster(f"{ensemble.connect}/ottla", SESSION_TIMEOUT_MS)
        with promises_kept(cluster) as trial:
            cluster.wait_until_whole()
            controller = cluster.controller_id()
            ensemble.leader.kill()
            trial.wait_for_progress()
            cluster.brokers[controller].kill()
            cluster.wait_until_fenced(controller)
            trial.wait_for_progress()
            cluster.create_topic("after", rotations(1))
            cluster.start()


def test_a_cluster_moves_from_sqlite_to_zookeeper_with_its_records_and_offsets(start_cluster, shared_zookeeper):
    cluster, connect = start_cluster(None), f"{shared_zookeeper.connect}/migrated"
    with promises_kept(cluster):
        for broker in cluster.brokers.values():
            broker.stop()
        run(sys.executable, "-m", "ottla", "metadata", "migrate", "--data-dir", cluster.store_path.parent, connect)
        for broker in cluster.brokers.values():
            del broker.settings["metadata.store.path"]
            broker.settings["zookeeper.connect"] = connect
        cluster.start()
