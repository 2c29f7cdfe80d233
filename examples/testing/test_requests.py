"""Requests that fail, are late, or are never answered."""

import pytest
from kafka.errors import KafkaTimeoutError, TopicAuthorizationFailedError


def values(cluster):
    return [record.value for record in cluster.records("orders")]


def test_an_error_that_may_pass_is_retried(kafka_cluster, producer):
    fault = kafka_cluster.fail_next("Produce", "NOT_ENOUGH_REPLICAS", times=2)
    producer.send("orders", b"second").get()

    assert fault.hits == 2
    assert values(kafka_cluster) == [b"first", b"second"]


def test_a_lasting_error_reaches_the_caller(kafka_cluster, producer):
    kafka_cluster.fail_next("Produce", "TOPIC_AUTHORIZATION_FAILED")
    with pytest.raises(TopicAuthorizationFailedError):
        producer.send("orders", b"second").get()

    assert values(kafka_cluster) == [b"first"]


def test_a_write_that_timed_out_may_still_land(kafka_cluster, producer):
    kafka_cluster.delay_next("Produce", ms=300)
    with pytest.raises(KafkaTimeoutError):
        producer.send("orders", b"second").get(timeout=0.001)

    assert kafka_cluster.records("orders", at_least=2)[1].value == b"second"


def test_a_lost_acknowledgement_makes_no_duplicate(kafka_cluster, producer):
    fault = kafka_cluster.drop_next_reply("Produce")
    producer.send("orders", b"second").get()

    assert fault.hits == 1
    assert values(kafka_cluster) == [b"first", b"second"]
