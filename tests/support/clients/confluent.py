"""Drives confluent-kafka, which wraps a current librdkafka."""

from contextlib import closing

import confluent_kafka

from tests.support.clients.interface import Record, binary_headers, classic_only, text_headers, to_bytes, to_text


class ConfluentClient:
    def produce(self, address, topic, records, settings):
        producer = confluent_kafka.Producer({"bootstrap.servers": address, **settings})
        producer.list_topics(topic, timeout=30)
        errors = []
        for record in records:
            producer.produce(
                topic,
                to_bytes(record.value),
                to_bytes(record.key),
                record.partition,
                on_delivery=lambda error, _: errors.append(error),
                timestamp=record.timestamp_ms or 0,
                headers=binary_headers(record),
            )
        assert producer.flush(60) == 0, "some records were never acknowledged"
        for error in filter(None, errors):
            raise confluent_kafka.KafkaException(error)

    def subscribe(self, address, topic, settings, cooperative, listener):
        return ConfluentConsumer(address, topic, settings, cooperative, listener)

    def offset_for_time(self, address, topic, timestamp_ms):
        with closing(confluent_kafka.Consumer({"bootstrap.servers": address, "group.id": "unused"})) as consumer:
            [found] = consumer.offsets_for_times([confluent_kafka.TopicPartition(topic, 0, timestamp_ms)], timeout=30)
        assert found.error is None
        return None if found.offset == confluent_kafka.OFFSET_END else found.offset


class ConfluentConsumer:
    def __init__(self, address, topic, settings, cooperative, listener):
        assignor = "cooperative-sticky" if cooperative else "range"
        self._consumer = confluent_kafka.Consumer(
            {
                "bootstrap.servers": address,
                "auto.offset.reset": "earliest",
                "enable.auto.commit": False,
                "check.crcs": True,
                "fetch.wait.max.ms": 100,
                **classic_only(settings, {"partition.assignment.strategy": assignor}),
                **settings,
            }
        )
        self._consumer.subscribe(
            [topic],
            on_assign=lambda _, partitions: listener("assigned", {each.partition for each in partitions}),
            on_revoke=lambda _, partitions: listener("revoked", {each.partition for each in partitions}),
        )

    def poll(self):
        records = []
        for message in self._consumer.consume(500, 0.05):
            if message.error():
                raise confluent_kafka.KafkaException(message.error())
            key, value, headers = to_text(message.key()), to_text(message.value()), text_headers(message.headers())
            records.append(Record(message.partition(), key, value, headers, message.timestamp()[1], message.offset()))
        return records

    def commit(self):
        for partition in self._consumer.commit(asynchronous=False):
            assert partition.error is None

    def close(self):
        self._consumer.close()
