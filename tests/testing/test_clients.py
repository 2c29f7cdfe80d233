"""Real clients understand the made-up errors, and come through the faults."""

import asyncio

import aiokafka
import confluent_kafka
import kafka
import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from ottla.testing import Cluster
from tests.testing.rig import values, write

PRODUCER_FAULTS = {"InitProducerId": "COORDINATOR_LOAD_IN_PROGRESS", "Produce": "NOT_LEADER_OR_FOLLOWER"}
CONSUMER_FAULTS = {
    "FindCoordinator": "COORDINATOR_NOT_AVAILABLE",
    "JoinGroup": "NOT_COORDINATOR",
    "SyncGroup": "REBALANCE_IN_PROGRESS",
    "OffsetFetch": "COORDINATOR_LOAD_IN_PROGRESS",
    "ListOffsets": "NOT_LEADER_OR_FOLLOWER",
    "Fetch": "NOT_LEADER_OR_FOLLOWER",
}


def confluent(kind, cluster, **settings):
    quick = {"retry_backoff_ms": 5, "reconnect_backoff_ms": 5}
    settings = {"bootstrap_servers": cluster.bootstrap_servers} | quick | settings
    client = kind({key.replace("_", "."): value for key, value in settings.items()})
    client.list_topics("t", 30)  # Or its first write waits for a round of one second.
    return client


def through_confluent(cluster):
    with confluent(confluent_kafka.Producer, cluster, enable_idempotence=True) as producer:
        producer.produce("t", b"a")
        assert producer.flush(60) == 0
    consumer = confluent(
        confluent_kafka.Consumer, cluster, group_id="g", auto_offset_reset="earliest", fetch_error_backoff_ms=5
    )
    try:
        consumer.subscribe(["t"])
        return consumer.poll(60).value()
    finally:
        consumer.close()


def through_aiokafka(cluster):
    async def run():
        common = {"bootstrap_servers": cluster.bootstrap_servers, "retry_backoff_ms": 5}
        async with aiokafka.AIOKafkaProducer(enable_idempotence=True, **common) as producer:
            await producer.send_and_wait("t", b"a")
        consumer = aiokafka.AIOKafkaConsumer(
            "t", group_id="g", auto_offset_reset="earliest", fetch_max_wait_ms=10, **common
        )
        async with consumer:
            return (await consumer.getone()).value

    return asyncio.run(run())


def through_kafka_python(cluster):
    common = {"bootstrap_servers": cluster.bootstrap_servers, "retry_backoff_ms": 5, "reconnect_backoff_ms": 5}
    producer = kafka.KafkaProducer(enable_idempotence=True, **common)
    try:
        producer.send("t", b"a").get(60)
    finally:
        producer.close()
    consumer = kafka.KafkaConsumer("t", group_id="g", auto_offset_reset="earliest", fetch_max_wait_ms=10, **common)
    try:
        return next(consumer).value
    finally:
        consumer.close()


@pytest.mark.parametrize(
    "client", [pytest.param(through_confluent, marks=pytest.mark.slow), through_aiokafka, through_kafka_python]
)
def test_a_record_gets_through_once_although_each_request_on_its_way_fails_first(three, client):
    faults = [three.fail_next(api, error) for api, error in (PRODUCER_FAULTS | CONSUMER_FAULTS).items()]
    faults.append(three.drop_next_reply("Produce"))
    assert client(three) == b"a"
    assert [fault for fault in faults if fault.is_active] == []
    assert values(three) == [b"a"]


def test_a_lost_reply_shows_the_duplicate_that_a_plain_producer_makes(one):
    one.drop_next_reply("Produce")
    with confluent(confluent_kafka.Producer, one) as producer:
        producer.produce("t", b"a")
        assert producer.flush(60) == 0
    assert values(one) == [b"a", b"a"]


def test_an_admin_is_told_the_chosen_error_and_nothing_is_done(one):
    admin = confluent(AdminClient, one)
    resource = confluent_kafka.admin.ConfigResource("topic", "t")
    calls = {
        "CreateTopics": lambda: admin.create_topics([NewTopic("u", 1)]),
        "DeleteTopics": lambda: admin.delete_topics(["t"]),
        "CreatePartitions": lambda: admin.create_partitions([confluent_kafka.admin.NewPartitions("t", 2)]),
        "DescribeConfigs": lambda: admin.describe_configs([resource]),
        "DeleteGroups": lambda: admin.delete_consumer_groups(["g"]),
    }
    for api, call in calls.items():
        one.fail_next(api, KafkaError.POLICY_VIOLATION)
        with pytest.raises(KafkaException, match="POLICY_VIOLATION"):
            next(iter(call().values())).result(30)
    topics = admin.list_topics(timeout=30).topics
    assert ("u" in topics, len(topics["t"].partitions)) == (False, 1)


def test_committed_records_are_those_of_a_read_committed_consumer(three):
    producer = confluent(confluent_kafka.Producer, three, transactional_id="x")
    three.coordinator(transactional_id="x")
    producer.init_transactions(30)

    def begin(value):
        producer.begin_transaction()
        producer.produce("t", value)
        producer.flush(30)

    begin(b"aborted")
    producer.abort_transaction(30)
    begin(b"committed")
    producer.commit_transaction(30)
    assert values(three, committed_only=True) == [b"committed"]
    begin(b"open")
    write(three, b"behind it")
    assert values(three, committed_only=True) == [b"committed"]
    three.advance_clock(minutes=2)
    assert values(three, committed_only=True) == [b"committed", b"behind it"]
    assert values(three) == [b"aborted", b"committed", b"open", b"behind it"]


async def test_an_async_test_can_crash_a_broker_under_a_client_on_its_own_loop(runner):
    async with Cluster(3) as cluster:
        cluster.create_topic("t")
        options = {"enable_idempotence": True, "retry_backoff_ms": 5}
        async with aiokafka.AIOKafkaProducer(bootstrap_servers=cluster.bootstrap_servers, **options) as producer:
            await producer.send_and_wait("t", b"a")
            cluster.advance_clock(days=2)  # The brokers forget the producer.
            await producer.send_and_wait("t", b"b")
            cluster.kill(cluster.leader("t"))
            await producer.send_and_wait("t", b"c")
        assert values(cluster) == [b"a", b"b", b"c"]
