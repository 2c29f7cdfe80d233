"""A Flume agent carries records from its Kafka source to its Kafka sink."""

import pytest

from tests.ecosystem.builds import PROGRAMS
from tests.ecosystem.service import Service
from tests.interop.scenes import numbered_records, read_back
from tests.support.clients.admin import committed_offsets, create_topic, unique_name
from tests.support.clients.confluent import ConfluentClient

pytestmark = pytest.mark.slow


def agent(folder, address, group, source_topic, sink_topic):
    source = {
        "type": "org.apache.flume.source.kafka.KafkaSource",
        "channels": "buffer",
        "kafka.bootstrap.servers": address,
        "kafka.topics": source_topic,
        "kafka.consumer.group.id": group,
        "kafka.consumer.auto.offset.reset": "earliest",
        "batchSize": 20,
    }
    sink = {
        "type": "org.apache.flume.sink.kafka.KafkaSink",
        "channel": "buffer",
        "kafka.bootstrap.servers": address,
        "kafka.topic": sink_topic,
        "allowTopicOverride": "false",  # Or it would write to the topic that the source names in each event.
        "flumeBatchSize": 20,
    }
    settings = {
        "agent.sources": "in",
        "agent.channels": "buffer",
        "agent.sinks": "out",
        "agent.channels.buffer.type": "memory",
        **{f"agent.sources.in.{name}": value for name, value in source.items()},
        **{f"agent.sinks.out.{name}": value for name, value in sink.items()},
    }
    return Service([*PROGRAMS["flume"](), "--name", "agent", "--no-reload-conf", "--conf-file"], folder, settings)


def test_an_agent_copies_a_topic_and_commits_what_it_took(broker, admin, tmp_path):
    source_topic, sink_topic = create_topic(broker.address), create_topic(broker.address)
    client, group, records = ConfluentClient(), unique_name("flume"), numbered_records(range(60))
    client.produce(broker.address, source_topic, records, {})

    with agent(tmp_path, broker.address, group, source_topic, sink_topic) as flume:
        flume.wait_until(lambda: committed_offsets(admin, group) == {(source_topic, 0): 60}, "the source's commits")
        copies = read_back(client, broker.address, sink_topic, 60)
    assert [(copy.key, copy.value) for copy in copies] == [(record.key, record.value) for record in records]
