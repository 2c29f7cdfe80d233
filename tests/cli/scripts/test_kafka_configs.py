"""`kafka-configs.sh`, against Ottla and against Apache Kafka."""

import pytest

from tests.support.scripting import Scripts
from tests.support.waiting import wait_until


def settings(printed):
    return [row[0] for row in printed.rows[1:]]


def test_a_topics_settings_are_set_shown_and_deleted(sh, topic, tmp_path):
    def becomes(*expected):
        wait_until(lambda: settings(sh(f"configs --describe --topic {topic}")) == list(expected), "the settings")

    entity = f"--entity-type topics --entity-name {topic}"
    altered = sh(f"configs --alter {entity} --add-config 'cleanup.policy=[compact,delete], flush.ms = 9' --force")
    assert altered.stdout == f"Completed updating config for topic {topic}.\n"
    becomes("cleanup.policy=compact,delete", "flush.ms=9", "retention.ms=-1")
    assert sh(f"configs --describe {entity}").stdout.splitlines()[:2] == [
        f"Dynamic configs for topic {topic} are:",
        "  cleanup.policy=compact,delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, "
        "DEFAULT_CONFIG:log.cleanup.policy=delete}",
    ]
    assert "compression.type=producer" in settings(sh(f"configs --describe {entity} --all"))

    (file := tmp_path / "saved.properties").write_bytes(b"\xef\xbb\xbfflush.ms: 7 \r\n\r\n# note\r\n")
    assert "nonsense" in sh(f"configs --alter {entity} --add-config segment.ms=99999,nonsense=1", 1).stderr
    sh(f"configs --alter {entity} --add-config-file {file} --delete-config cleanup.policy,retention.ms")
    becomes("flush.ms=7")
    missing = sh(f"configs --describe --topic {topic}x").stdout
    assert missing == f"The topic '{topic}x' doesn't exist and doesn't have dynamic config.\n"


def test_a_group_has_settings_before_it_exists(sh, name):
    assert "doesn't exist" in sh(f"configs --describe --group {name}").stdout
    sh(f"configs --alter --group {name} --add-config consumer.session.timeout.ms=50000")
    expected = ["consumer.session.timeout.ms=50000"]
    wait_until(lambda: settings(sh(f"configs --describe --group {name}")) == expected, "the setting")
    assert f"Dynamic configs for group {name} are:" in sh("configs --describe --entity-type groups").stdout
    sh(f"configs --alter --entity-type groups --entity-name {name} --delete-config consumer.session.timeout.ms")


def test_a_broker_has_settings_of_its_own_and_the_clusters_defaults(kafka_broker):
    sh = Scripts(kafka_broker.bootstrap_servers)
    defaults = sh("configs --alter --entity-type brokers --entity-default --add-config log.retention.ms=500000")
    assert defaults.stdout == "Completed updating default config for brokers in the cluster.\n"
    sh("configs --alter --broker 1 --add-config log.retention.ms=600000")
    own, shared = sh("configs --describe --broker 1"), sh("configs --describe --broker-defaults")
    assert settings(own) == ["log.retention.ms=600000"]
    assert "DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=500000" in own.stdout
    assert "log.retention.ms=500000" in settings(shared)
    assert sh("configs --describe --entity-type brokers").stdout == own.stdout + shared.stdout
    assert "num.partitions=1" in settings(sh("configs --describe --broker 1 --all"))
    assert "The broker '7' doesn't exist" in sh("configs --describe --broker 7").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--topic t", "Command must include exactly one action"),
        ("--describe", "At least one entity type"),
        ("--describe --entity-type topic", "Invalid entity type topic, the entity type must be one of topics, "),
        ("--describe --entity-type topics --entity-default", "--entity-default must not be specified"),
        ("--describe --topic a --topic b", "Duplicate entity type(s) specified: topics"),
        ("--describe --topic a --broker 1", "may be specified together"),
        ("--describe --entity-type brokers --entity-name 1 --entity-default", "needs an --entity-type of its own"),
        ("--describe --broker one", "must be a valid integer broker id"),
        ("--describe --topic t --add-config a=b", "can't be used with"),
        ("--alter --entity-type brokers --add-config a=b", "An entity-name or default entity must be specified"),
        ("--alter --broker '' --add-config a=b", "cannot be empty"),
        ("--alter --topic t", "At least one of --add-config"),
        ("--alter --topic t --add-config cleanup.policy=compact,delete", "to group values which contain commas"),
        ("--alter --topic t --add-config a=[b", "to group values which contain commas"),
        ("--alter --topic t --add-config a=b --delete-config a", "a is both added and deleted"),
        ("--alter --topic t --add-config a=b --add-config-file f", "Only one of"),
        ("--alter --topic t --add-config-file /dev/null", "holds no settings"),
        ("--alter --topic t --add-config flush.ms=1", "UNKNOWN_TOPIC_OR_PARTITION"),
    ],
)
def test_a_mistake_is_refused(ottla_address, flags, message):
    assert message in Scripts(ottla_address)(f"configs {flags}", 1).stderr
