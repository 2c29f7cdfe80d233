"""A broker killed again and again under load keeps every promise that it made."""

import os
import random
import subprocess

import pytest

from tests.support.clients.admin import create_topic
from tests.support.effort import share_or_whole
from tests.support.processes import BrokerProcess
from tests.support.workload import Workload

SMALL_SEGMENTS = {"segment.bytes": 1 << 20}


def survive_kills(folder, kills):
    chance = random.Random(kills)
    with BrokerProcess(folder, {"log.flush.offset.checkpoint.interval.ms": 50}) as broker:
        cached = create_topic(broker.address, 3, SMALL_SEGMENTS)
        flushed = create_topic(broker.address, 1, {**SMALL_SEGMENTS, "flush.messages": 1})
        partitions = [(cached, 0), (cached, 1), (cached, 2), (flushed, 0)]
        with Workload(broker.address, partitions) as workload:
            workload.wait_for_progress(3000)
            for kill in range(kills):
                broker.check_running()
                broker.kill()
                if kill % 3 == 2:
                    interrupt_recovery(broker, chance)
                broker.start()
                workload.wait_for_progress(chance.randint(1, 2000))

        assert workload.failed_writes == []
        assert workload.anomalies() == []
        for topic, index in partitions:
            assert len(list((broker.data_dir / f"{topic}-{index}").glob("*.log"))) > 1, "no segment rolled"
        assert "Traceback" not in broker.log, broker.log


def interrupt_recovery(broker, chance):
    """An extra kill at some moment of start-up."""
    broker.launch()
    with pytest.raises(subprocess.TimeoutExpired):
        broker.process.wait(chance.uniform(0.1, 0.5))
    broker.kill()


def test_a_few_kills_lose_duplicate_and_reorder_nothing(tmp_path):
    survive_kills(tmp_path, 3)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_many_kills_lose_duplicate_and_reorder_nothing(tmp_path):
    survive_kills(tmp_path, share_or_whole(20, 50))


def test_the_check_fails_when_the_disk_does_lose_records_and_commits(broker_process):
    broker, topic = broker_process, create_topic(broker_process.address)
    with Workload(broker.address, [(topic, 0)]) as workload:
        workload.wait_for_progress(1000)
    broker.kill()
    for segment in broker.data_dir.glob("*/*.log"):
        os.truncate(segment, segment.stat().st_size // 2)
    broker.start()

    assert {"lost", "commit lost"} <= {anomaly.kind for anomaly in workload.anomalies()}
