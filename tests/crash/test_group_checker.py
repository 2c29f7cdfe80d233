"""The checker of a consumer group catches a group that goes back, skips records or loses a commit."""

from contextlib import closing

from confluent_kafka import Consumer, TopicPartition

from tests.support.brokers import ThreadBroker
from tests.support.group_workload import GROUP, GroupWorkload
from tests.support.workload import Workload


def test_offsets_that_change_behind_the_groups_back_are_caught(tmp_path):
    with ThreadBroker(tmp_path, {"offsets.topic.num.partitions": 1}) as broker:
        address, partition = f"127.0.0.1:{broker.port}", ("t", 0)

        def commit(offset):
            with closing(Consumer({"bootstrap.servers": address, "group.id": GROUP})) as consumer:
                consumer.commit(offsets=[TopicPartition(*partition, offset)], asynchronous=False)

        broker.connect().create_topic("t")
        with Workload(address, [partition], pause_s=0.01) as workload:
            workload.wait_for_progress(20)
        group = GroupWorkload(address, [partition], workload.history, members=1)
        group.committed[partition] = 10  # It has read nothing, was told that 10 is stored, and is given 5.
        commit(5)
        with group:
            group.wait_until_caught_up()
        assert {anomaly.kind for anomaly in group.anomalies()} == {"group rewound", "group skipped"}
        for offset, kind in ((10, "commit lost"), (10**6, "commit invented")):
            commit(offset)
            assert group.anomalies()[-1].kind == kind
