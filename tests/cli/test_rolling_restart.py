"""`ottla cluster restart` while clients write, read and commit."""

import pytest

from tests.support.clients.admin import create_topic
from tests.support.cluster_command import ClusterCommand
from tests.support.workload import Workload


@pytest.mark.slow
def test_no_send_fails_and_no_record_is_lost(tmp_path):
    with ClusterCommand(tmp_path / "data") as cluster:
        cluster.up()
        topic, before = create_topic(cluster.address, 3), cluster.pids()
        with Workload(cluster.address, [(topic, number) for number in range(3)], pause_s=0.02) as workload:
            workload.wait_for_progress(20)
            assert cluster.run("restart").returncode == 0
            workload.wait_for_progress(20)
        assert not set(cluster.pids().values()) & set(before.values())
        assert (workload.failed_writes, workload.anomalies()) == ([], [])
