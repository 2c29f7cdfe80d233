"""Kafka's tools for topics, offsets, folders and load."""

import json
import re

import pytest
from confluent_kafka import TopicPartition

from tests.interop.scenes import numbered_records, read_back
from tests.support.clients.admin import create_topic, outcome, partition_count, unique_name
from tests.support.clients.confluent import ConfluentClient
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def described_partitions(output):
    return re.findall(r"Partition: (\d+)\s+Leader: (\d+)\s+Replicas: (\S+)\s+Isr: (\S+)", output)


def test_topics_creates_grows_lists_describes_and_deletes(kafka, admin):
    topic, [node] = unique_name("topic"), map(str, admin.list_topics(timeout=30).brokers)
    assert "Created topic" in kafka(f"topics --create --topic {topic} --partitions 2 --config retention.ms=60000")
    wait_until(lambda: partition_count(admin, topic) == 2, "the topic")
    kafka(f"topics --alter --topic {topic} --partitions 5")
    wait_until(lambda: partition_count(admin, topic) == 5, "the new partitions")

    assert topic in kafka("topics --list --exclude-internal").split()
    described = kafka(f"topics --describe --topic {topic}")
    assert re.search(r"PartitionCount: 5\s+ReplicationFactor: 1\s+Configs: .*retention\.ms=60000", described)
    assert described_partitions(described) == [(str(number), node, node, node) for number in range(5)]
    assert kafka(f"topics --describe --topic {topic} --partition-size-limit-per-response 2") == described
    topic_id = re.search(r"TopicId: (\S+)", described)[1]
    by_id = kafka(f"topics --describe --topic-id={topic_id}")
    assert described_partitions(by_id) == described_partitions(described)

    kafka(f"topics --delete --topic {topic}")
    wait_until(lambda: partition_count(admin, topic) == 0, "the topic to go")


def test_topics_places_replicas_as_told(kafka, admin):
    topic, [node] = unique_name("topic"), admin.list_topics(timeout=30).brokers
    kafka(f"topics --create --topic {topic} --replica-assignment {node},{node},{node}")
    wait_until(lambda: partition_count(admin, topic) == 3, "the topic")


def test_topics_picks_out_partitions_by_their_health(kafka, broker):
    topic = create_topic(broker.address, settings={"retention.ms": 60_000})
    filters = ["under-replicated-partitions", "unavailable-partitions", "under-min-isr-partitions"]
    filters += ["at-min-isr-partitions", "topics-with-overrides"]
    shown = [topic in kafka(f"topics --describe --topic {topic} --{name}") for name in filters]
    assert shown == [False, False, False, True, True]


def test_topics_reports_refusals(kafka, broker):
    topic, other = create_topic(broker.address, partitions=2), unique_name("topic")
    kafka(f"topics --create --topic {topic} --if-not-exists")
    assert "already exists" in kafka(f"topics --create --topic {topic}", exit_code=1)
    assert "InvalidPartitionsException" in kafka(f"topics --alter --topic {topic} --partitions 1", exit_code=1)
    assert "InvalidReplicationFactor" in kafka(f"topics --create --topic {other} --replication-factor 2", exit_code=1)
    assert "does not exist" in kafka(f"topics --describe --topic {other}", exit_code=1)


def test_get_offsets_finds_the_ends_and_times_of_partitions(kafka, broker, admin):
    topic = create_topic(broker.address, partitions=2, settings={"retention.ms": -1})
    times_ms = [1000, 2000, 3000, 9000, 5000]
    records = [record._replace(timestamp_ms=times_ms[record.offset]) for record in numbered_records(range(5))]
    ConfluentClient().produce(broker.address, topic, records, {})
    outcome(admin.delete_records([TopicPartition(topic, 0, 1)]))

    def offsets(options):
        return [line.removeprefix(f"{topic}:") for line in kafka(f"get-offsets {options}").split()]

    assert offsets(f"--topic {topic}") == offsets(f"--topic {topic} --time latest") == ["0:5", "1:0"]
    assert offsets(f"--topic {topic} --time earliest") == ["0:1", "1:0"]
    assert offsets(f"--topic {topic} --time earliest-local") == ["0:1", "1:0"]
    assert offsets(f"--topic {topic} --time max-timestamp") == ["0:3"]
    assert offsets(f"--topic {topic} --time 2500") == ["0:2"]
    assert offsets(f"--topic {topic} --time 9001") == offsets(f"--topic {topic} --time latest-tiered") == []
    assert offsets(f"--topic {topic} --partitions 1") == offsets(f"--topic-partitions {topic}:1-") == ["1:0"]


def test_log_dirs_gives_the_size_of_each_partition(kafka, broker):
    topic = create_topic(broker.address, partitions=2)
    ConfluentClient().produce(broker.address, topic, numbered_records(range(10)), {})
    size_bytes = sum(segment.stat().st_size for segment in (broker.data_dir / f"{topic}-0").glob("*.log"))

    [node] = json.loads(kafka(f"log-dirs --describe --topic-list {topic}").splitlines()[-1])["brokers"]
    [folder] = node["logDirs"]
    assert (folder["logDir"], folder["error"]) == (str(broker.data_dir), None)
    found = {each["partition"]: (each["size"], each["offsetLag"], each["isFuture"]) for each in folder["partitions"]}
    assert found == {f"{topic}-0": (size_bytes, 0, False), f"{topic}-1": (0, 0, False)}


def test_the_perf_tests_write_and_read_every_record(kafka, broker, admin):
    topic = create_topic(broker.address, partitions=3)
    written = kafka(f"producer-perf-test --topic {topic} --num-records 5000 --record-size 100 --throughput -1")
    assert "5000 records sent" in written
    assert {len(record.value) for record in read_back(ConfluentClient(), broker.address, topic, 5000)} == {100}

    heading, figures = kafka(f"consumer-perf-test --topic {topic} --num-records 5000 --timeout 60000").splitlines()[-2:]
    read = dict(zip(heading.split(", "), figures.split(", "), strict=True))
    assert (read["data.consumed.in.nMsg"], read["data.consumed.in.MB"]) == ("5000", f"{5000 * 100 / 2**20:.4f}")
