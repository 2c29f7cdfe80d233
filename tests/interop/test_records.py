"""What each real client writes, it reads back."""

import itertools
import time

import pytest

from tests.interop.scenes import numbered_records, only_with, read_back, stored_batches, untimed
from tests.support.clients.admin import create_topic, unique_name
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.interface import CODECS, Record
from tests.support.clients.member import Member


@pytest.mark.parametrize("codec", CODECS)
def test_batches_are_stored_as_the_client_compressed_them(broker, client, codec):
    topic, records = create_topic(broker.address), numbered_records(range(200))
    client.produce(broker.address, topic, records, {"compression.type": codec, "linger.ms": 50})
    assert untimed(read_back(client, broker.address, topic, 200)) == records
    # Clients leave a batch uncompressed if it would not shrink, as one of a single record may not.
    assert {batch.codec for batch in stored_batches(broker.data_dir, topic) if batch.record_count > 1} == {codec}


@pytest.mark.parametrize("acks", [0, 1, "all"])
def test_records_arrive_at_each_level_of_acknowledgement(broker, client, acks):
    topic, records = create_topic(broker.address, partitions=2), numbered_records(range(50), partitions=2)
    client.produce(broker.address, topic, records, {"acks": acks, "enable.idempotence": False})
    assert untimed(read_back(client, broker.address, topic, 100)) == records


def test_each_idempotent_producer_gets_an_id_of_its_own_and_numbers_its_records(broker, client):
    topic, records = create_topic(broker.address), numbered_records(range(1000))
    for half in (records[:500], records[500:]):
        client.produce(broker.address, topic, half, {"enable.idempotence": True})
    assert untimed(read_back(client, broker.address, topic, 1000)) == records

    sent_by_producer = {}
    for batch in stored_batches(broker.data_dir, topic):
        assert batch.base_sequence == sent_by_producer.get(batch.producer_id, 0)
        sent_by_producer[batch.producer_id] = batch.base_sequence + batch.record_count
    assert list(sent_by_producer.values()) == [500, 500]


def test_headers_nulls_and_any_script_survive(broker, client):
    topic = create_topic(broker.address)
    records = [
        Record(0, "with headers", "value", (("trace", "1"), ("trace", "2"), ("città", "北京")), offset=0),
        Record(0, None, "no key", offset=1),
        Record(0, "tombstone", None, offset=2),
        Record(0, "ключ", "値", offset=3),
    ]
    client.produce(broker.address, topic, records, {})
    assert untimed(read_back(client, broker.address, topic, 4)) == records


def test_records_near_the_size_limit_are_read_whole(broker, client):
    topic = create_topic(broker.address)
    records = [Record(0, "large", str(offset) * 900_000, offset=offset) for offset in range(4)]
    client.produce(broker.address, topic, records, {})
    assert untimed(read_back(client, broker.address, topic, 4)) == records


def test_a_record_over_the_topics_limit_is_refused_and_stores_nothing(broker, client):
    topic = create_topic(broker.address, settings={"max.message.bytes": 2000})
    with pytest.raises(Exception, match=r"(?i)too.?large"):
        client.produce(broker.address, topic, [Record(0, "large", "x" * 3000)], {})
    assert list(stored_batches(broker.data_dir, topic)) == []


def test_a_client_that_dials_localhost_creates_a_topic_by_using_it(broker, client):
    address, topic, records = f"localhost:{broker.port}", unique_name("topic"), numbered_records(range(3))
    client.produce(address, topic, records, {})
    assert untimed(read_back(client, address, topic, 3)) == records


def test_a_consumer_at_the_end_of_the_log_gets_each_new_record(broker, client):
    topic, records = create_topic(broker.address), numbered_records(range(3))
    with Member(client, broker.address, topic, unique_name("group")) as member:
        for count, record in enumerate(records, 1):
            ConfluentClient().produce(broker.address, topic, [record], {})
            assert untimed(member.read(count)) == records[:count]


@only_with("confluent-kafka", "kafka-python", "aiokafka", "java")
def test_records_keep_the_times_that_their_producer_gave(broker, client):
    topic, now_ms = create_topic(broker.address), int(time.time() * 1000)
    ages_ms = [5000, 9000, 0, 7000]
    records = [Record(0, "key", "value", (), now_ms - age_ms, offset) for offset, age_ms in enumerate(ages_ms)]
    client.produce(broker.address, topic, records, {"linger.ms": 50})
    assert read_back(client, broker.address, topic, 4) == records


def test_a_topic_on_append_time_gives_records_the_brokers_time(broker, client):
    topic = create_topic(broker.address, settings={"message.timestamp.type": "LogAppendTime"})
    before_ms = int(time.time() * 1000)
    client.produce(broker.address, topic, [Record(0, "key", "value", timestamp_ms=before_ms - 60_000)], {})
    after_ms = time.time() * 1000
    [record] = read_back(client, broker.address, topic, 1)
    assert before_ms <= record.timestamp_ms <= after_ms


def test_a_time_finds_the_first_record_at_or_after_it_inside_compressed_batches(broker, client):
    topic, start_ms = create_topic(broker.address), int(time.time() * 1000) - 60_000
    records = (record._replace(timestamp_ms=start_ms + 10 * record.offset) for record in numbered_records(range(500)))
    for codec in CODECS:
        batch = list(itertools.islice(records, 100))
        ConfluentClient().produce(broker.address, topic, batch, {"compression.type": codec})

    expected = {-500: 0, 500: 50, 1501: 151, 2499: 250, 3000: 300, 4990: 499, 4991: None}
    found = {delta_ms: client.offset_for_time(broker.address, topic, start_ms + delta_ms) for delta_ms in expected}
    assert found == expected
