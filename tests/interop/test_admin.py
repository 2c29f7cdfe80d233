"""Real admin clients manage topics and groups."""

from contextlib import closing

import aiokafka.admin
import kafka.admin
import pytest
from confluent_kafka import (
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import ConfigResource, ConfigSource, NewPartitions, NewTopic, OffsetSpec, ResourceType

from tests.interop.scenes import numbered_records, read_back, untimed
from tests.support.clients.admin import (
    committed_offsets,
    create_topic,
    describe_group,
    outcome,
    partition_count,
    topic_setting,
    unique_name,
)
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.member import Member
from tests.support.tools import require, run
from tests.support.waiting import wait_until


def refusal(futures):
    with pytest.raises(KafkaException) as raised:
        outcome(futures)
    return raised.value.args[0].code()


def test_the_cluster_is_one_broker_which_is_its_controller(broker, admin):
    cluster = admin.describe_cluster().result(60)
    [node] = cluster.nodes
    assert (f"{node.host}:{node.port}", node.id) == (broker.address, cluster.controller.id)
    assert cluster.cluster_id == admin.list_topics(timeout=30).cluster_id


def test_kcat_lists_the_broker_and_a_topic(broker):
    topic = create_topic(broker.address, partitions=2)
    listing = run(require("kcat"), "-L", "-b", broker.address, "-t", topic).stdout
    assert f"at {broker.address} (controller)" in listing
    assert f'topic "{topic}" with 2 partitions' in listing


def test_a_topic_gains_partitions_that_take_records(broker, admin):
    topic, records = create_topic(broker.address, partitions=2), numbered_records(range(2), partitions=5)
    outcome(admin.create_partitions([NewPartitions(topic, 5)]))
    wait_until(lambda: partition_count(admin, topic) == 5, "the new partitions")

    described = outcome(admin.describe_topics(TopicCollection([topic])))
    assert sorted(partition.id for partition in described.partitions) == [0, 1, 2, 3, 4]
    for partition in described.partitions:
        assert [node.id for node in partition.isr] == [node.id for node in partition.replicas] == [partition.leader.id]
    ConfluentClient().produce(broker.address, topic, records, {})
    assert untimed(read_back(ConfluentClient(), broker.address, topic, 10)) == records


def test_impossible_changes_to_topics_are_refused_with_kafkas_codes(broker, admin):
    topic, other = create_topic(broker.address, partitions=2), unique_name("topic")
    assert refusal(admin.create_topics([NewTopic(topic, 1)])) == KafkaError.TOPIC_ALREADY_EXISTS
    assert refusal(admin.create_topics([NewTopic("../x", 1)])) == KafkaError.TOPIC_EXCEPTION
    assert refusal(admin.create_topics([NewTopic(other, 1, 2)])) == KafkaError.INVALID_REPLICATION_FACTOR
    assert refusal(admin.create_topics([NewTopic(other, 1, config={"no.such": "1"})])) == KafkaError.INVALID_CONFIG
    assert refusal(admin.create_partitions([NewPartitions(topic, 1)])) == KafkaError.INVALID_PARTITIONS
    assert refusal(admin.delete_topics([other])) == KafkaError.UNKNOWN_TOPIC_OR_PART


def test_validating_a_topic_creates_nothing(admin):
    topic = unique_name("topic")
    outcome(admin.create_topics([NewTopic(topic, 1)], validate_only=True))
    assert partition_count(admin, topic) == 0


def test_a_deleted_topic_comes_back_empty_with_a_new_id_and_no_commits(broker, admin):
    topic, group, client = create_topic(broker.address), unique_name("group"), ConfluentClient()
    client.produce(broker.address, topic, numbered_records(range(5)), {})
    outcome(admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0, 5)])]))
    old_id = str(outcome(admin.describe_topics(TopicCollection([topic]))).topic_id)

    outcome(admin.delete_topics([topic]))
    wait_until(lambda: not partition_count(admin, topic) and not committed_offsets(admin, group), "the topic to go")
    outcome(admin.create_topics([NewTopic(topic, 1)]))
    wait_until(lambda: partition_count(admin, topic), "the topic to come back")

    assert str(outcome(admin.describe_topics(TopicCollection([topic]))).topic_id) != old_id
    records = [record._replace(value="second life") for record in numbered_records(range(2))]
    client.produce(broker.address, topic, records, {})
    assert untimed(read_back(client, broker.address, topic, 2)) == records


def test_a_topics_settings_say_where_they_come_from(broker, admin):
    topic = create_topic(broker.address, settings={"retention.ms": 3_600_000})
    settings = outcome(admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]))
    found = {name: (entry.value, ConfigSource(entry.source)) for name, entry in settings.items()}
    assert found["retention.ms"] == ("3600000", ConfigSource.DYNAMIC_TOPIC_CONFIG)
    assert found["segment.bytes"] == ("1073741824", ConfigSource.DEFAULT_CONFIG)
    assert found["cleanup.policy"] == ("delete", ConfigSource.DEFAULT_CONFIG)


def test_a_brokers_settings_say_where_they_come_from(admin):
    [broker_id] = admin.list_topics(timeout=30).brokers
    settings = outcome(admin.describe_configs([ConfigResource(ResourceType.BROKER, str(broker_id))]))
    found = {name: (entry.value, ConfigSource(entry.source)) for name, entry in settings.items()}
    assert found["group.min.session.timeout.ms"] == ("1000", ConfigSource.STATIC_BROKER_CONFIG)
    assert found["message.max.bytes"] == ("1048588", ConfigSource.DEFAULT_CONFIG)


def test_offsets_are_listed_by_earliest_latest_and_largest_time(broker, admin):
    topic, times_ms = create_topic(broker.address), [1_700_000_000_000 + delta for delta in (10, 90, 40, 20)]
    records = [record._replace(timestamp_ms=times_ms[record.offset]) for record in numbered_records(range(4))]
    ConfluentClient().produce(broker.address, topic, records, {"compression.type": "lz4"})

    specs = [OffsetSpec.earliest(), OffsetSpec.latest(), OffsetSpec.max_timestamp()]
    found = [outcome(admin.list_offsets({TopicPartition(topic, 0): spec})) for spec in specs]
    assert [(each.offset, each.timestamp) for each in found] == [(0, -1), (4, -1), (1, times_ms[1])]


def test_a_group_is_listed_described_and_deleted_once_it_is_empty(broker, admin):
    topic, group = create_topic(broker.address, partitions=2), unique_name("group")

    def listed_state():
        return {each.group_id: each.state for each in admin.list_consumer_groups().result(60).valid}.get(group)

    ConfluentClient().produce(broker.address, topic, numbered_records(range(3), partitions=2), {})
    with Member(ConfluentClient(), broker.address, topic, group, {"client.id": "reader"}) as member:
        member.read(6)
        member.commit()
        described = describe_group(broker.address, group)
        [only] = described.members
        assert (described.partition_assignor, only.client_id, only.host) == ("range", "reader", "/127.0.0.1")
        assert sorted(each.partition for each in only.assignment.topic_partitions) == [0, 1]
        assert listed_state() == ConsumerGroupState.STABLE
        assert refusal(admin.delete_consumer_groups([group])) == KafkaError.NON_EMPTY_GROUP

    wait_until(lambda: listed_state() == ConsumerGroupState.EMPTY, "the group to empty")
    assert committed_offsets(admin, group) == {(topic, 0): 3, (topic, 1): 3}
    outcome(admin.delete_consumer_groups([group]))
    assert (listed_state(), committed_offsets(admin, group)) == (None, {})
    assert refusal(admin.delete_consumer_groups([group])) == KafkaError.GROUP_ID_NOT_FOUND


def test_kafka_pythons_admin_client_manages_a_topic_and_a_group(broker, admin):
    topic, group = unique_name("topic"), unique_name("group")
    with closing(kafka.admin.KafkaAdminClient(bootstrap_servers=broker.address)) as theirs:
        assert [node["port"] for node in theirs.describe_cluster()["brokers"]] == [broker.port]
        theirs.create_topics(
            {topic: {"num_partitions": 2, "configs": {"retention.ms": "60000"}}}, wait_for_metadata=True
        )
        theirs.create_partitions({topic: 3})
        wait_until(lambda: len(theirs.describe_topics([topic])[0]["partitions"]) == 3, "the new partition")
        settings = theirs.describe_configs([kafka.admin.ConfigResource("TOPIC", topic)])["topic"][topic]
        assert settings["retention.ms"]["value"] == "60000"
        theirs.alter_configs([kafka.admin.ConfigResource("TOPIC", topic, {"retention.ms": "120000"})])
        wait_until(lambda: topic_setting(admin, topic, "retention.ms") == "120000", "the new setting")

        partition = kafka.TopicPartition(topic, 2)
        theirs.alter_group_offsets(group, {partition: kafka.OffsetAndMetadata(7, "note", -1)})
        assert theirs.list_group_offsets(group)[group][partition][:2] == (7, "note")
        assert group in [each["group_id"] for each in theirs.list_groups()]
        assert theirs.describe_groups([group])[group]["group_state"] == "Empty"
        theirs.delete_groups([group])
        assert committed_offsets(admin, group) == {}

        theirs.delete_topics([topic])
        wait_until(lambda: topic not in theirs.list_topics(), "the topic to go")


@pytest.fixture
def aiokafka_admin(runner, broker):
    async def start():
        theirs = aiokafka.admin.AIOKafkaAdminClient(bootstrap_servers=broker.address)
        await theirs.start()
        return theirs

    yield (theirs := runner.run(start()))
    runner.run(theirs.close())


async def test_aiokafkas_admin_client_manages_a_topic(aiokafka_admin, broker, admin):
    topic, theirs = unique_name("topic"), aiokafka_admin
    assert [node["port"] for node in (await theirs.describe_cluster())["brokers"]] == [broker.port]
    await theirs.create_topics([aiokafka.admin.NewTopic(topic, 2, 1)])
    await theirs.create_partitions({topic: aiokafka.admin.NewPartitions(3)})
    wait_until(lambda: partition_count(admin, topic) == 3, "three partitions")
    assert topic in await theirs.list_topics()
    await theirs.delete_topics([topic])
    wait_until(lambda: partition_count(admin, topic) == 0, "the topic to go")


async def test_aiokafkas_admin_client_lists_and_describes_a_group(aiokafka_admin, broker):
    topic, group, theirs = create_topic(broker.address), unique_name("group"), aiokafka_admin
    ConfluentClient().produce(broker.address, topic, numbered_records(range(3)), {})
    with Member(ConfluentClient(), broker.address, topic, group, {"client.id": "reader"}) as member:
        member.read(3)
        member.commit()
        assert (group, "consumer") in await theirs.list_consumer_groups()
        [reply] = await theirs.describe_consumer_groups([group])
        [described] = reply.to_object()["groups"]
        assert (described["state"], [each["client_id"] for each in described["members"]]) == ("Stable", ["reader"])
        assert (await theirs.list_consumer_group_offsets(group))[aiokafka.TopicPartition(topic, 0)].offset == 3
