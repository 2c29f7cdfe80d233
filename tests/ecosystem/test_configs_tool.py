"""kafka-configs.sh changes and describes the settings of topics, brokers, the cluster and groups."""

import re

import pytest
from confluent_kafka import KafkaException

from tests.support.clients.admin import create_topic, unique_name
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.interface import Record
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

CLUSTER = "--entity-type brokers --entity-default"


def settings(kafka, entity):
    """Each setting's value, and its synonyms from the strongest source to the weakest."""
    found = re.findall(r"^  (\S+?)=(.*) sensitive=\w+ synonyms=\{(.*)\}", kafka(f"configs --describe {entity}"), re.M)
    # Kafka gives a new cluster a default for min.insync.replicas.
    return {name: (value, synonyms.split(", ")) for name, value, synonyms in found if name != "min.insync.replicas"}


def wait_for_values(kafka, entity, values):
    """Kafka answers a change before its broker has heard of it."""
    wait_until(lambda: {name: found[0] for name, found in settings(kafka, entity).items()} == values, str(values))


def test_a_topics_settings_are_added_described_and_deleted(kafka, broker):
    entity = f"--entity-type topics --entity-name {create_topic(broker.address)}"
    kafka(f"configs --alter {entity} --add-config max.message.bytes=2000,cleanup.policy=[compact,delete]")
    wait_for_values(kafka, entity, {"max.message.bytes": "2000", "cleanup.policy": "compact,delete"})
    assert settings(kafka, entity)["max.message.bytes"][1] == [
        "DYNAMIC_TOPIC_CONFIG:max.message.bytes=2000",
        "DEFAULT_CONFIG:message.max.bytes=1048588",
    ]

    kafka(f"configs --alter {entity} --delete-config cleanup.policy")
    wait_for_values(kafka, entity, {"max.message.bytes": "2000"})
    assert settings(kafka, f"{entity} --all")["cleanup.policy"][0] == "delete"


def test_a_broker_overrides_the_cluster_and_a_topic_obeys_the_winner(kafka, broker, admin):
    [node], topic = admin.list_topics(timeout=30).brokers, create_topic(broker.address)
    entity, name = f"--entity-type brokers --entity-name {node}", "message.max.bytes"

    def takes_a_large_record():
        try:
            ConfluentClient().produce(broker.address, topic, [Record(0, None, "x" * 600_000)], {})
        except KafkaException as error:
            if error.args[0].name() != "MSG_SIZE_TOO_LARGE":
                raise
            return False
        return True

    try:
        kafka(f"configs --alter {CLUSTER} --add-config {name}=500000")
        wait_for_values(kafka, CLUSTER, {name: "500000"})
        wait_until(lambda: not takes_a_large_record(), "the cluster's limit to apply")

        kafka(f"configs --alter {entity} --add-config {name}=700000")
        wait_for_values(kafka, entity, {name: "700000"})
        wait_until(takes_a_large_record, "the broker's limit to apply")
        synonyms = [f"DYNAMIC_BROKER_CONFIG:{name}=700000", f"DYNAMIC_DEFAULT_BROKER_CONFIG:{name}=500000"]
        synonyms.append(f"DEFAULT_CONFIG:{name}=1048588")
        assert settings(kafka, entity)[name] == ("700000", synonyms)
        assert settings(kafka, f"--topic {topic} --all")["max.message.bytes"] == ("700000", synonyms)
        kafka(f"configs --alter {entity} --delete-config {name}")
        wait_for_values(kafka, entity, {})
    finally:
        kafka(f"configs --alter {CLUSTER} --delete-config {name}")
    wait_for_values(kafka, CLUSTER, {})


def test_a_groups_settings_are_added_listed_and_deleted(kafka):
    group, name = unique_name("group"), "consumer.session.timeout.ms"
    entity = f"--entity-type groups --entity-name {group}"
    kafka(f"configs --alter {entity} --add-config {name}=50000")
    wait_for_values(kafka, entity, {name: "50000"})
    assert re.search(rf"{group} are:\n  {name}=50000", kafka("configs --describe --entity-type groups"))
    assert "consumer.heartbeat.interval.ms" in settings(kafka, f"{entity} --all")

    kafka(f"configs --alter {entity} --delete-config {name}")
    wait_for_values(kafka, entity, {})


@pytest.mark.parametrize(
    ("entity", "change", "exception"),
    [
        ("--topic {topic}", "retention.ms=soon", "InvalidConfigurationException"),
        ("--topic {topic}", "no.such.setting=1", "InvalidConfigurationException"),
        ("--group {topic}", "consumer.session.timeout.ms=1", "InvalidConfigurationException"),
        (CLUSTER, "log.dirs=elsewhere", "InvalidRequestException"),
    ],
)
def test_a_bad_change_is_refused(kafka, broker, entity, change, exception):
    entity = entity.format(topic=create_topic(broker.address))
    assert exception in kafka(f"configs --alter {entity} --add-config {change}", exit_code=1)
    assert settings(kafka, entity) == {}
