"""A short round of `make chaos` with every kind of fault, and one against a broken broker, which it must catch."""

import sys

import pytest

from tests.chaos.run import Plan, run_chaos
from tests.support.effort import share_or_whole
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

# `ottla`, with a high watermark that waits for no follower.
HASTY_BROKER = """
from unittest.mock import patch
from ottla.cli import main

with patch("ottla.replication.leadership.Leadership.committable", lambda self, own_offset: own_offset):
    main()
"""


@pytest.mark.parametrize("store", ["zookeeper", pytest.param("sqlite", marks=pytest.mark.whole)])
def test_every_kind_of_fault_loses_and_duplicates_nothing(tmp_path, store):
    outcome = run_chaos(tmp_path, Plan(store, seed=1, seconds=share_or_whole(0, 180), session_timeout_ms=2000))

    assert outcome.anomalies == []
    assert outcome.counts["records acknowledged"] == outcome.counts["records sent"] > 0


def kill_a_leader_that_acknowledges_alone(scene):
    cluster, (traffic,) = scene.cluster, scene.trial.traffic
    leader, partition = cluster.brokers[1], traffic.partitions[0]
    leader.program = (sys.executable, "-c", HASTY_BROKER)
    leader.restart()
    wait_until(lambda: cluster.view().partitions[partition].leader_id == 1, "the broken broker to lead")
    traffic.wait_for_progress()
    with cluster.brokers[2].paused(), cluster.brokers[3].paused():
        acknowledged = traffic.workload.history.acknowledged[partition]
        goal = len(acknowledged) + 100
        wait_until(lambda: len(acknowledged) >= goal, "writes that no follower has")
        leader.kill()
    cluster.start()


def test_a_broker_that_acknowledges_too_early_is_caught(tmp_path):
    plan = Plan("sqlite", 1, 0, 60_000, ["records"], [kill_a_leader_that_acknowledges_alone])
    assert ("lost", ("records", 0)) in [anomaly[:2] for anomaly in run_chaos(tmp_path, plan).anomalies]
