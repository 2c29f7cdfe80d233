"""A cluster on ZooKeeper: lingering nodes, an outage, an ensemble that loses its leader, and a move there."""

import sys
import time

import pytest

from ottla.protocol.apis import CREATE_TOPICS
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from tests.support.cluster import ask, rotations
from tests.support.processes import BrokerProcess
from tests.support.tools import run
from tests.support.trial import promises_kept
from tests.support.waiting import wait_until
from tests.support.zookeeper import Browser, ZooKeeperEnsemble, ZooKeeperProcess

pytestmark = pytest.mark.slow

SESSION_TIMEOUT_MS = 2000


def create_topic(cluster, name):
    request = CreateTopicsRequest([NewTopic(name, 1, 3)], timeout_ms=30_000)
    return ask(cluster.brokers[2].port, CREATE_TOPICS, 5, request).topics[0]


def test_brokers_start_at_once_after_kill_9_though_their_nodes_linger(start_cluster, zookeeper_connect):
    cluster = start_cluster(zookeeper_connect, session_timeout_ms=60_000)
    with promises_kept(cluster) as trial, Browser(zookeeper_connect) as nodes:
        cluster.wait_until_whole()
        cluster.brokers[cluster.controller_id()].kill()
        cluster.start()
        trial.wait_for_progress()

        cluster.kill()
        lingering = {nodes.owner(f"/brokers/ids/{number}") for number in cluster.brokers}
        cluster.start()
        assert lingering.isdisjoint(nodes.owner(f"/brokers/ids/{number}") for number in cluster.brokers)

        def are_nodes_current():
            state, partition = nodes.json("/brokers/topics/records/partitions/0/state"), trial.partitions[0]
            shown = (state["leader"], sorted(state["isr"]), nodes.json("/controller")["brokerid"])
            return shown == (cluster.view().partitions[partition].leader_id, [1, 2, 3], cluster.controller_id())

        cluster.wait_until_whole()
        wait_until(lambda: "controller" in nodes.children("/") and are_nodes_current(), "the classic nodes")


def test_another_folder_with_a_running_brokers_id_is_refused(zookeeper_connect, tmp_path):
    file = tmp_path / "server.properties"
    file.write_text(
        f"broker.id=1\nzookeeper.connect={zookeeper_connect}\nzookeeper.session.timeout.ms={SESSION_TIMEOUT_MS}\n"
    )
    with BrokerProcess(tmp_path / "first", properties_file=file) as first:
        second = BrokerProcess(tmp_path / "second", properties_file=file)
        with pytest.raises(RuntimeError, match="Error: broker 1 is already running with another data folder"):
            second.start()
        assert not (second.data_dir / "meta.properties").exists()
        first.stop()


def test_leaders_serve_while_zookeeper_is_away_and_nothing_needs_a_restart(start_cluster, tmp_path):
    with ZooKeeperProcess(tmp_path / "zookeeper") as zookeeper:
        cluster = start_cluster(f"{zookeeper.connect}/ottla", SESSION_TIMEOUT_MS)
        with promises_kept(cluster) as trial:
            cluster.wait_until_whole()
            zookeeper.kill()
            sessions_over = time.monotonic() + 2 * SESSION_TIMEOUT_MS / 1000
            refused = create_topic(cluster, "refused")
            assert refused.error_code == ErrorCode.BROKER_NOT_AVAILABLE
            assert f"Nothing was changed: cannot use ZooKeeper at {zookeeper.connect}" in refused.error_message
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


def test_a_cluster_moves_from_sqlite_to_zookeeper_with_its_records_and_offsets(start_cluster, zookeeper_connect):
    cluster = start_cluster(None)
    with promises_kept(cluster):
        for broker in cluster.brokers.values():
            broker.stop()
        options = ["--data-dir", cluster.store_path.parent, "--zookeeper", zookeeper_connect]
        run(sys.executable, "-m", "ottla", "metadata", "migrate", *options)
        for broker in cluster.brokers.values():
            del broker.settings["metadata.store.path"]
            broker.settings["zookeeper.connect"] = zookeeper_connect
        cluster.start()
