"""Which partition a record goes to."""

import itertools
import random

import confluent_kafka
import pytest
from kafka.partitioner.default import murmur2

from ottla import InvalidUse, Producer
from ottla.client.producer.partitioners import by_murmur2

KEYS = [random.Random(size).randbytes(size % 40 + 1) for size in range(200)]


@pytest.fixture
def servers(shared_cluster, topic):
    shared_cluster.create_topic(topic, 7)
    return shared_cluster.bootstrap_servers


def test_murmur2_agrees_with_kafka_pythons_in_every_bit():
    assert [by_murmur2("t", key, 2**31) for key in (b"", *KEYS)] == [murmur2(key) & 2**31 - 1 for key in (b"", *KEYS)]


@pytest.mark.parametrize(("ours", "theirs"), [("murmur2", "murmur2_random"), ("crc32", "consistent_random")])
def test_a_key_goes_where_librdkafka_sends_it(servers, topic, ours, theirs):
    expected = {}
    peer = confluent_kafka.Producer({"bootstrap.servers": servers, "partitioner": theirs})
    peer.list_topics(topic)
    for key in KEYS:
        peer.produce(topic, b"", key, on_delivery=lambda _, sent: expected.update({sent.key(): sent.partition()}))
    peer.flush()
    with Producer(servers, partitioner=ours) as producer:
        assert {key: producer.send(topic, b"", key=key).partition for key in KEYS} == expected


def test_records_without_a_key_stay_for_a_batch_and_spread_evenly(servers, topic):
    with Producer(servers, batch_size=1200) as producer:
        chosen = [producer.send(topic, bytes(100)).partition for _ in range(140)]
    assert [len(list(run)) for _, run in itertools.groupby(chosen)] == [10] * 14
    assert sorted(chosen) == sorted([*range(7)] * 20)


def test_round_robin_moves_with_every_record(servers, topic):
    with Producer(servers, keyless_partitioner="round_robin") as producer:
        assert sorted(producer.send(topic, b"").partition for _ in range(7)) == [*range(7)]


def test_a_function_may_choose_or_decline_and_an_explicit_partition_beats_it(servers, topic):
    with Producer(servers, partitioner=lambda topic, key, count: key and len(key) % (count + 1)) as producer:
        assert producer.send(topic, b"", key=b"abc").partition == 3
        assert producer.send(topic, b"", key=b"abc", partition=5).partition == 5
        assert producer.send(topic, b"").partition in range(7)
        with pytest.raises(InvalidUse, match="the partitioner's result is 7, and must be an int from 0 to 6"):
            producer.send(topic, b"", key=bytes(7))
