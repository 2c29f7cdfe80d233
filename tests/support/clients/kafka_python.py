"""Drives kafka-python."""

from contextlib import closing

import kafka
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor

from tests.support.clients.interface import Record, binary_headers, text_headers, to_bytes, to_text


def keyword_arguments(settings):
    arguments = {name.replace(".", "_"): value for name, value in settings.items()}
    if arguments.get("compression_type") == "none":
        del arguments["compression_type"]
    return arguments


def send_arguments(record):
    return {
        "value": to_bytes(record.value),
        "key": to_bytes(record.key),
        "headers": binary_headers(record),
        "partition": record.partition,
        "timestamp_ms": record.timestamp_ms,
    }


def polled_records(by_partition):
    return [
        Record(m.partition, to_text(m.key), to_text(m.value), text_headers(m.headers), m.timestamp, m.offset)
        for messages in by_partition.values()
        for m in messages
    ]


class KafkaPythonClient:
    def produce(self, address, topic, records, settings):
        with closing(kafka.KafkaProducer(bootstrap_servers=address, **keyword_arguments(settings))) as producer:
            sends = [producer.send(topic, **send_arguments(record)) for record in records]
            producer.flush(60)
            for send in sends:
                send.get(60)

    def subscribe(self, address, topic, settings, cooperative, listener):
        return KafkaPythonConsumer(address, topic, settings, cooperative, listener)

    def offset_for_time(self, address, topic, timestamp_ms):
        with closing(kafka.KafkaConsumer(bootstrap_servers=address)) as consumer:
            [found] = consumer.offsets_for_times({kafka.TopicPartition(topic, 0): timestamp_ms}).values()
        return found and found.offset


class KafkaPythonConsumer(kafka.ConsumerRebalanceListener):
    def __init__(self, address, topic, settings, cooperative, listener):
        self._listener = listener
        self._consumer = kafka.KafkaConsumer(
            bootstrap_servers=address,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=100,
            partition_assignment_strategy=[CooperativeStickyAssignor if cooperative else RangePartitionAssignor],
            **keyword_arguments(settings),
        )
        self._consumer.subscribe([topic], listener=self)
        # Otherwise it joins, learns the partitions and joins again; and it drops the second assignment for good if
        # a poll times out during that join.
        self._consumer.partitions_for_topic(topic)

    def on_partitions_assigned(self, assigned):
        self._listener("assigned", {each.partition for each in assigned})

    def on_partitions_revoked(self, revoked):
        self._listener("revoked", {each.partition for each in revoked})

    def poll(self):
        return polled_records(self._consumer.poll(timeout_ms=50))

    def commit(self):
        self._consumer.commit()

    def close(self):
        self._consumer.close()
