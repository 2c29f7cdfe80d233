"""The console's metrics, and that the alert rules and docs/monitoring.md name those that there are."""

import asyncio
import re
from pathlib import Path

import pytest

import ottla
from ottla.console.exporter import exposed
from ottla.console.sample import take_sample
from ottla.console.thrift import ThriftyAdmin
from tests.support.brokers import ThreadBroker
from tests.support.scraping import get
from tests.support.tools import require, run
from tests.support.wire import batch_of

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/alerts.yaml"
GROUP = 'a "quoted"\\\ngroup'


@pytest.fixture(scope="module")
def scrapes(tmp_path_factory):
    """A broker's, and the console's."""

    async def sample(address):
        async with ThriftyAdmin(bootstrap_servers=address) as admin:
            await admin.alter_group_offsets(GROUP, {ottla.TopicPartition("t", 0): 1, ottla.TopicPartition("t", 1): 0})
            return await take_sample(admin)

    settings = {"metrics.port": 0, "offsets.topic.num.partitions": 1}
    with ThreadBroker(tmp_path_factory.mktemp("alerts"), settings) as broker:
        (wire := broker.connect()).create_topic("t", 2)
        for partition in (0, 1):
            wire.produce("t", batch_of(b"a", b"b", b"c"), partition)
        console = exposed(asyncio.run(sample(f"127.0.0.1:{broker.port}"))).decode()
        return get(broker.broker.monitor.port, "/metrics")[1], console


def named_in(text):
    return set(re.findall(r"\b(?:ottla|kafka(?!_exporter)|process)_\w*[a-z]\b", text))


def declared_in(scrapes):
    return set(re.findall(r"# TYPE (\w+)", "".join(scrapes)))


def test_the_console_reports_as_kafka_exporter_does(scrapes):
    group = r'consumergroup="a \"quoted\"\\\ngroup"'
    assert set(scrapes[1].splitlines()) >= {
        "kafka_brokers 1.0",
        'kafka_topic_partitions{topic="t"} 2.0',
        'kafka_topic_partition_current_offset{partition="0",topic="t"} 3.0',
        'kafka_topic_partition_leader_is_preferred{partition="1",topic="t"} 1.0',
        'kafka_topic_partition_under_replicated_partition{partition="1",topic="t"} 0.0',
        f"kafka_consumergroup_members{{{group}}} 0.0",
        f'kafka_consumergroup_lag{{{group},partition="0",topic="t"}} 2.0',
        f'kafka_consumergroup_lag_sum{{{group},topic="t"}} 5.0',
    }
    assert 'ottla_groups{state="Empty"} 1' in scrapes[0]
    assert exposed(None).endswith(b"gauge\nottla_cluster_up 0.0\n")


def test_every_metric_in_a_rule_has_samples(scrapes):
    assert named_in(RULES.read_text()) <= set(re.findall(r"(?m)^\w+", "".join(scrapes)))


def test_the_manual_names_exactly_the_metrics_that_there_are(scrapes):
    assert named_in((ROOT / "docs/monitoring.md").read_text()) == declared_in(scrapes)


def test_prometheus_accepts_the_rules_and_the_brokers_metrics(scrapes):
    promtool = require("promtool")
    assert "SUCCESS" in run(promtool, "check", "rules", RULES).stdout
    run(promtool, "check", "metrics", stdin=scrapes[0])
