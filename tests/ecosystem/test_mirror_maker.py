"""MirrorMaker 2 moves topics and groups from Apache Kafka to the broker under test."""

import pytest
from confluent_kafka import TopicPartition

from tests.ecosystem.builds import PROGRAMS
from tests.ecosystem.service import Service
from tests.interop.scenes import numbered_records, read_back
from tests.support.clients.admin import (
    committed_offsets,
    connect,
    create_topic,
    outcome,
    partition_count,
    topic_setting,
    unique_name,
)
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.member import Member
from tests.support.java import require_java
from tests.support.kafka import KafkaProcess

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

PARTITIONS = 2
DELETED = 5  # Records gone from the start of each partition, so that offsets differ between the clusters.
INTERNAL_TOPICS = ("checkpoints.topic", "offset-syncs.topic", "config.storage", "offset.storage", "status.storage")


class ShortLivedKafka(KafkaProcess):
    def prepare(self):
        java, *arguments = super().prepare()
        return [java, "-XX:TieredStopAtLevel=1", *arguments]


@pytest.fixture
def old_cluster(tmp_path):
    require_java()
    with ShortLivedKafka(tmp_path / "kafka", {"offsets.topic.num.partitions": 1}) as kafka:
        yield kafka


def mirror_maker(folder, old_address, new_address):
    settings = {
        "clusters": "old,new",
        "old.bootstrap.servers": old_address,
        "new.bootstrap.servers": new_address,
        "old->new.enabled": "true",
        "replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
        "sync.group.offsets.enabled": "true",
        "emit.heartbeats.enabled": "false",  # They would start a second worker, for the other direction.
        "offset.lag.max": 0,
        "new.plugin.discovery": "service_load",
        "new.offset.flush.interval.ms": 500,
        "replication.factor": 1,
        **{f"{topic}.replication.factor": 1 for topic in INTERNAL_TOPICS},
        **{f"{chore}.interval.seconds": 1 for chore in ("emit.checkpoints", "sync.group.offsets")},
    }
    return Service(PROGRAMS["mirror-maker"](), folder, settings)


def stamped_records(offsets):
    return [
        record._replace(headers=(("note", "old"),), timestamp_ms=4_000_000_000 + record.offset)
        for record in numbered_records(offsets, PARTITIONS)
    ]


def mirrored(records):
    return [record._replace(offset=record.offset - DELETED) for record in records if record.offset >= DELETED]


def test_a_group_moves_over_and_reads_on_from_its_translated_offsets(old_cluster, broker, admin, tmp_path):
    client, group, old_admin = ConfluentClient(), unique_name("group"), connect(old_cluster.address)
    topic = create_topic(old_cluster.address, PARTITIONS, {"retention.ms": -1})
    read_before, unread = stamped_records(range(20)), stamped_records(range(20, 30))
    client.produce(old_cluster.address, topic, read_before, {})
    with Member(client, old_cluster.address, topic, group) as member:
        member.read(len(read_before))
        member.commit()
    for partition in range(PARTITIONS):
        outcome(old_admin.delete_records([TopicPartition(topic, partition, DELETED)]))

    with mirror_maker(tmp_path, old_cluster.address, broker.address) as mirror:
        translated = {(topic, partition): 20 - DELETED for partition in range(PARTITIONS)}
        mirror.wait_until(lambda: committed_offsets(admin, group) == translated, "the group's offsets")
        assert (partition_count(admin, topic), topic_setting(admin, topic, "retention.ms")) == (PARTITIONS, "-1")
        copied = mirrored(read_before)
        assert read_back(client, broker.address, topic, len(copied)) == copied

        client.produce(old_cluster.address, topic, unread, {})
        with Member(client, broker.address, topic, group) as member:
            assert member.read(len(unread)) == mirrored(unread)
