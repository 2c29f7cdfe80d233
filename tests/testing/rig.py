"""Exact requests to a test cluster."""

from tests.support.wire import Wire, batch_of


def connect(cluster, broker=None, **options):
    return Wire(int(cluster.address(broker).rpartition(":")[2]), **options)


def write(cluster, *values, topic="t", partition=0, acks=-1, **options):
    with connect(cluster, cluster.leader(topic, partition)) as wire:
        assert wire.produce(topic, batch_of(*values, **options), partition, acks=acks).error_code == 0


def values(cluster, topic="t", **options):
    return [record.value for record in cluster.records(topic, **options)]
