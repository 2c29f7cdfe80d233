"""Kafka's own command-line tools, and so the Java admin client, manage topics and groups."""

import re

from tests.interop.scenes import numbered_records
from tests.support.clients.admin import connect, create_topic, partition_count, unique_name
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.member import Member
from tests.support.java import kafka_tool
from tests.support.tools import run
from tests.support.waiting import wait_until


def tool_output(broker, tool, arguments):
    return run(*kafka_tool(tool), "--bootstrap-server", broker.address, *arguments.split()).stdout


def test_kafka_topics_creates_grows_describes_and_deletes_a_topic(broker):
    topic, admin = unique_name("topic"), connect(broker.address)
    tool_output(broker, "TopicCommand", f"--topic {topic} --create --partitions 2 --config retention.ms=60000")
    tool_output(broker, "TopicCommand", f"--topic {topic} --alter --partitions 3")

    described = tool_output(broker, "TopicCommand", f"--topic {topic} --describe")
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 1\s+Configs: .*retention\.ms=60000", described)
    assert (
        re.findall(r"Partition: (\d)\s+Leader: (?P<id>\d+)\s+Replicas: (?P=id)\s+Isr: (?P=id)", described)[2][0] == "2"
    )

    tool_output(broker, "TopicCommand", f"--topic {topic} --delete")
    wait_until(lambda: partition_count(admin, topic) == 0, "the topic to go")


def test_kafka_consumer_groups_shows_lag_resets_offsets_and_deletes_a_group(broker):
    topic, group, client = create_topic(broker.address), unique_name("group"), ConfluentClient()
    client.produce(broker.address, topic, numbered_records(range(10)), {})

    def consumer_groups(arguments):
        return tool_output(broker, "consumer.group.ConsumerGroupCommand", f"--group {group} {arguments}")

    with Member(client, broker.address, topic, group, {"client.id": "reader"}) as member:
        member.read(10)
        member.commit()
        client.produce(broker.address, topic, numbered_records(range(10, 14)), {})
        assert re.search(
            rf"{group} +{topic} +0 +10 +14 +4 +reader-\S+ +/127.0.0.1 +reader", consumer_groups("--describe")
        )

    consumer_groups(f"--topic {topic} --reset-offsets --to-offset 12 --execute")
    with Member(client, broker.address, topic, group) as member:
        assert [record.offset for record in member.read(2)] == [12, 13]
    assert "was successful" in consumer_groups("--delete")


def test_kafka_configs_sets_describes_and_deletes_a_quota(broker):
    entity = f"--entity-type users --entity-name {unique_name('user')} --entity-type clients --entity-default"
    tool_output(broker, "ConfigCommand", f"{entity} --alter --add-config producer_byte_rate=1024,consumer_byte_rate=9")
    tool_output(broker, "ConfigCommand", f"{entity} --alter --delete-config consumer_byte_rate")
    described = tool_output(broker, "ConfigCommand", f"{entity} --describe")
    assert described.strip().endswith("the default client-id are producer_byte_rate=1024.0")
