"""`kafka-topics.sh`, against Ottla and against Apache Kafka."""

import functools

import pytest

from ottla import Admin, TopicPartition
from ottla.client.admin import replicas
from ottla.testing import Cluster
from tests.support.scripting import Scripts
from tests.support.waiting import wait_until

FAILED = "Error while executing topic command : "


def test_a_topic_is_created_described_grown_and_deleted(sh, admin, name):
    create = f"topics --create --topic {name} --partitions 2 --replication-factor 1"
    created = sh(f"{create} --config cleanup.policy=compact,delete --config 'flush.ms = 9' --disable-rack-aware")
    assert created.stdout == f"Created topic {name}.\n"
    assert sh(create, 1).stdout == f"{FAILED}Topic '{name}' already exists.\n"
    assert sh(f"{create} --if-not-exists") == (0, "", "")

    wait_until(lambda: sh(f"topics --list --topic {name}").stdout == f"{name}\n", "the topic")
    topic_id = admin.describe_topics([name])[name].topic_id
    described = sh(f"topics --describe --topic {name} --partition-size-limit-per-response 1")
    assert described.stdout.splitlines() == [
        f"Topic: {name}\tTopicId: {topic_id}\tPartitionCount: 2\tReplicationFactor: 1\t"
        "Configs: cleanup.policy=compact,delete,flush.ms=9,min.insync.replicas=1",
        *(f"\tTopic: {name}\tPartition: {n}\tLeader: 1\tReplicas: 1\tIsr: 1\tElr: \tLastKnownElr: " for n in (0, 1)),
    ]
    assert sh(f"topics --describe --topic-id {topic_id}") == described
    assert sh(f"topics --describe --topic {name} --topics-with-overrides").rows == described.rows[:1]

    sh(f"topics --alter --topic {name} --partitions 3 --replica-assignment 1,1,1")
    wait_until(lambda: "PartitionCount: 3" in sh(f"topics --describe --topic {name}").stdout, "a third partition")
    assert sh(f"topics --delete --topic {name} --force") == (0, "", "")
    wait_until(lambda: sh(f"topics --list --topic {name}").stdout == "\n", "the deletion")
    for action in ("--delete", "--describe", "--alter --partitions 9"):
        assert sh(f"topics {action} --topic {name}", 1).stdout == f"{FAILED}Topic '{name}' does not exist as expected\n"
        assert sh(f"topics {action} --topic {name} --if-exists") == (0, "", "")


def test_the_older_alter_changes_settings_and_a_refusal_changes_nothing(sh, admin, topic):
    def overrides():
        return {key: one.value for key, one in admin.describe_configs([topic])[topic].items() if one.source == "topic"}

    sh(f"topics --alter --topic {topic} --partitions 1 --config segment.ms=99999", 1)
    sh(f"topics --alter --topic {topic} --partitions 5 --config nonsense=1", 1)
    altered = sh(f"topics --alter --topic {topic} --config flush.ms=9 --delete-config retention.ms")
    assert altered.stdout == f"Updated config for topic {topic}.\n"
    wait_until(lambda: overrides() == {"flush.ms": "9"}, "the settings")
    assert len(admin.describe_topics([topic])[topic].partitions) == 2


def test_a_pattern_deletes_no_lookalike_and_no_internal_topic(kafka_broker):
    sh = Scripts(kafka_broker.bootstrap_servers)
    for name in ("a.b", "a-b", "c", "d"):
        assert ("WARNING: Due to limitations" in sh(f"topics --create --topic {name}").stdout) == (name == "a.b")
    kafka_broker.coordinator("any")
    assert sh("topics --list --topic 'a.b, c'").stdout.split() == ["a-b", "a.b", "c"]
    sh("topics --delete --topic a.b,c")
    stray = sh("topics --list d --exclude-internal")
    assert (stray.stdout.split(), "'d' follows no option" in stray.stderr) == (["a-b", "d"], True)
    assert sh("topics --describe d").stdout == sh("topics --describe").stdout
    sh("topics --delete --topic '.*'")
    assert sh("topics --list").stdout == "__consumer_offsets\n"


def test_an_internal_topic_that_is_named_is_deleted_without_a_word_as_by_kafkas_tool(kafka_broker):
    sh = Scripts(kafka_broker.bootstrap_servers)
    kafka_broker.coordinator("any")
    deleted = sh("topics --delete --topic __consumer_offsets")
    assert (deleted.stdout, deleted.stderr) == ("", "")
    assert sh("topics --list").stdout == "\n"


def test_the_filters_pick_the_partitions_in_trouble():
    with Cluster(3) as cluster, Admin(cluster.address(1)) as admin:
        sh = Scripts(cluster.address(1))
        for name, brokers in {"all": "1:2:3", "half": "1:3", "lost": "3", "moving": "1:2"}.items():
            sh(f"topics --create --topic {name} --replica-assignment {brokers}")
        sh("topics --alter --topic half --partitions 1 --replica-assignment 1:3", 1)
        cluster.stop(3)
        admin.reassign(TopicPartition("moving", 0), [1, 3])

        def picked(flags):
            return [row[1] for row in sh(f"topics --describe --exclude-internal {flags}").rows]

        assert picked("--under-replicated-partitions") == ["all", "half", "lost"]
        assert picked("--under-min-isr-partitions") == ["half", "lost"]
        assert picked("--unavailable-partitions") == ["lost"]
        assert picked("--at-min-isr-partitions --unavailable-partitions") == ["all", "lost", "moving"]
        assert "Leader: none\tReplicas: 3\tIsr: \tElr: 3\t" in sh("topics --describe --topic lost").stdout
        moving = sh("topics --describe --topic moving").stdout
        assert "ReplicationFactor: 2" in moving
        assert "\tAdding Replicas: 3\tRemoving Replicas: 2\t" in moving


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--list --describe", "Command must include exactly one action"),
        ("--delete", 'Missing required argument "[topic]"'),
        ("--delete --topic ''", "--topic is empty"),
        ("--list --topic '('", "( is an invalid regex."),
        ("--alter --topic t", 'Missing required argument "[partitions]"'),
        ("--create --topic t --partitions 0", "The partitions must be greater than 0"),
        ("--create --topic t --partitions 99999999999", "a number of partitions"),
        ("--create --topic t --replication-factor 0", "must be between 1 and 32767"),
        ("--create --topic t --replication-factor 2", "INVALID_REPLICATION_FACTOR"),
        ("--create --topic t --config flush.ms", 'must be in the format "key=val"'),
        ("--create --topic t --replica-assignment 1:x", "is no replica assignment"),
        ("--create --topic t --replica-assignment 1:1", "duplicate entries: 1"),
        ("--create --topic t --replica-assignment 1,1:2", "Partition 1 has different replication factor"),
        ("--create --topic t --replica-assignment 1 --partitions 1", "can't be used with"),
        ("--describe --topic-id nonsense", "TopicId 'nonsense' does not exist"),
    ],
)
def test_a_mistake_is_refused(ottla_address, flags, message):
    assert message in Scripts(ottla_address)(f"topics {flags}", 1).stderr


def test_eligible_leaders_are_read_from_every_page(kafka_broker, monkeypatch):
    small_page = functools.partial(replicas.DescribeTopicPartitionsRequest, response_partition_limit=2)
    monkeypatch.setattr(replicas, "DescribeTopicPartitionsRequest", small_page)
    for name in "ab":
        kafka_broker.create_topic(name, 3)
    assert Scripts(kafka_broker.bootstrap_servers)("topics --describe").stdout.count("\tElr: \t") == 6
