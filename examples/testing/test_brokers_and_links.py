"""Brokers that crash, stop and return, leaders that move, and links that are cut."""

import pytest
from kafka.errors import KafkaTimeoutError


def values(cluster):
    return [record.value for record in cluster.records("orders")]


def test_a_crash_of_the_leader_loses_nothing(kafka_cluster, producer):
    kafka_cluster.kill(kafka_cluster.leader("orders"))
    producer.send("orders", b"second").get()

    assert values(kafka_cluster) == [b"first", b"second"]


def test_a_broker_catches_up_after_maintenance(kafka_cluster, producer):
    kafka_cluster.stop(3)
    producer.send("orders", b"second").get()
    assert kafka_cluster.isr("orders") == [1, 2]

    kafka_cluster.restart(3)
    assert kafka_cluster.isr("orders") == [1, 2, 3]


def test_the_producer_follows_the_leader(kafka_cluster, producer):
    kafka_cluster.move_leader("orders", to=2)
    producer.send("orders", b"second").get()

    assert values(kafka_cluster) == [b"first", b"second"]


def test_the_producer_waits_out_a_dead_link(kafka_cluster, producer):
    kafka_cluster.cut(1, silent=True)
    sent = producer.send("orders", b"second")
    with pytest.raises(KafkaTimeoutError):
        sent.get(timeout=0.05)

    kafka_cluster.heal()
    sent.get()
    assert values(kafka_cluster) == [b"first", b"second"]


@pytest.mark.ottla(replica_lag_time_max_ms=300, replica_fetch_wait_max_ms=50)
def test_a_follower_that_is_cut_off_leaves_the_isr(kafka_cluster, producer):
    kafka_cluster.cut(1, 3)
    producer.send("orders", b"second").get()

    assert 3 not in kafka_cluster.isr("orders")
