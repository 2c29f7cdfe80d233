"""Transactional producers and read_committed group members of four real clients, behind one interface.

A writer has `begin`, `send` (which waits for the acknowledgement), `send_offset` (in partition 0), `commit`, `abort`
and `close`. A reader has `poll`, which returns values, and `close`. Its `membership` is that of its last poll.
"""

import asyncio
import functools
import itertools
import json
import subprocess
from pathlib import Path

import aiokafka
import confluent_kafka
import kafka

from tests.support.clients.java import JavaError
from tests.support.clients.kafka_python import keyword_arguments
from tests.support.java import java_program

TIMEOUT_S = 60


def writer_settings(address, transactional_id):
    return {"bootstrap.servers": address, "transactional.id": transactional_id, "retry.backoff.ms": 10}


def reader_settings(address, group):
    return {
        "bootstrap.servers": address,
        "group.id": group,
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "retry.backoff.ms": 10,
    }


class ConfluentWriter:
    def __init__(self, address, transactional_id):
        self._producer = producer = confluent_kafka.Producer(writer_settings(address, transactional_id))
        producer.init_transactions(TIMEOUT_S)
        self.begin, self.close = producer.begin_transaction, producer.purge
        self.commit = lambda: producer.commit_transaction(TIMEOUT_S)
        self.abort = lambda: producer.abort_transaction(TIMEOUT_S)

    def send(self, topic, partition, value):
        errors = []
        self._producer.list_topics(topic, TIMEOUT_S)  # Otherwise it may look the topic up only a second later.
        self._producer.produce(topic, value, partition=partition, on_delivery=lambda error, _: errors.append(error))
        self._producer.flush(TIMEOUT_S)
        if errors != [None]:
            raise confluent_kafka.KafkaException(*errors)

    def send_offset(self, reader, topic, offset):
        offsets = [confluent_kafka.TopicPartition(topic, 0, offset)]
        self._producer.send_offsets_to_transaction(offsets, reader.membership, TIMEOUT_S)


class ConfluentReader:
    def __init__(self, address, topic, group):
        self._consumer = confluent_kafka.Consumer(reader_settings(address, group) | {"fetch.wait.max.ms": 50})
        self._consumer.subscribe([topic])
        self.close = self._consumer.close

    def poll(self):
        messages = self._consumer.consume(500, 0.05)
        assert not any(message.error() for message in messages)
        self.membership = self._consumer.consumer_group_metadata()
        return [message.value().decode() for message in messages]


class KafkaPythonWriter:
    def __init__(self, address, transactional_id):
        self._producer = producer = kafka.KafkaProducer(**keyword_arguments(writer_settings(address, transactional_id)))
        producer.init_transactions()
        self.begin, self.close = producer.begin_transaction, lambda: producer.close(0)
        self.commit, self.abort = producer.commit_transaction, producer.abort_transaction

    def send(self, topic, partition, value):
        self._producer.send(topic, value.encode(), partition=partition).get(TIMEOUT_S)

    def send_offset(self, reader, topic, offset):
        offsets = {kafka.TopicPartition(topic, 0): kafka.OffsetAndMetadata(offset, "", -1)}
        self._producer.send_offsets_to_transaction(offsets, reader.membership)


class KafkaPythonReader:
    def __init__(self, address, topic, group):
        arguments = keyword_arguments(reader_settings(address, group))
        self._consumer = kafka.KafkaConsumer(topic, fetch_max_wait_ms=50, **arguments)
        self._consumer.partitions_for_topic(topic)  # So that it joins only once.
        self.close = self._consumer.close

    def poll(self):
        polled = self._consumer.poll(timeout_ms=50)
        self.membership = self._consumer.group_metadata()
        return _values(polled)


class _OnItsOwnLoop:
    """An aiokafka client, whose loop runs only during a call."""

    def __init__(self, kind, *topics, **arguments):
        async def start():
            await (client := kind(*topics, **arguments)).start()
            return client

        self._runner = asyncio.Runner()
        self._client = self._runner.run(start())

    def close(self):
        with self._runner:
            self._runner.run(self._client.stop())


class AiokafkaWriter(_OnItsOwnLoop):
    def __init__(self, address, transactional_id):
        super().__init__(aiokafka.AIOKafkaProducer, **keyword_arguments(writer_settings(address, transactional_id)))
        self.begin = lambda: self._runner.run(self._client.begin_transaction())
        self.commit = lambda: self._runner.run(self._client.commit_transaction())
        self.abort = lambda: self._runner.run(self._client.abort_transaction())

    def send(self, topic, partition, value):
        self._runner.run(self._client.send_and_wait(topic, value.encode(), partition=partition))

    def send_offset(self, reader, topic, offset):
        offsets = {aiokafka.TopicPartition(topic, 0): offset}
        self._runner.run(self._client.send_offsets_to_transaction(offsets, reader.membership))


class AiokafkaReader(_OnItsOwnLoop):
    def __init__(self, address, topic, group):
        arguments = keyword_arguments(reader_settings(address, group))
        super().__init__(aiokafka.AIOKafkaConsumer, topic, fetch_max_wait_ms=50, **arguments)
        self.membership = group  # It does not follow KIP-447.

    def poll(self):
        return _values(self._runner.run(self._client.getmany(timeout_ms=50)))


def _values(by_partition):
    return [message.value.decode() for messages in by_partition.values() for message in messages]


class JavaDriver:
    """One JVM for every Java writer and reader, whose side of the conversation is TransactionDriver.java."""

    def __init__(self):
        command = java_program(Path(__file__).with_name("TransactionDriver.java"))
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._names = itertools.count()

    def close(self):
        self._process.communicate()

    def writer(self, address, transactional_id):
        writer = _JavaObject(self._process, next(self._names), closes_with="close")
        writer.call("init", settings=writer_settings(address, transactional_id))
        return writer

    def reader(self, address, topic, group):
        reader = _JavaObject(self._process, next(self._names), closes_with="leave")
        reader.call("subscribe", topic=topic, settings=reader_settings(address, group) | {"fetch.max.wait.ms": 50})
        return reader


class _JavaObject:
    def __init__(self, process, name, closes_with):
        self._process, self.name = process, name
        self.begin, self.commit, self.abort, self.poll, self.close = (
            functools.partial(self.call, action) for action in ("begin", "commit", "abort", "poll", closes_with)
        )

    def send(self, topic, partition, value):
        self.call("send", topic=topic, partition=partition, value=value)

    def send_offset(self, reader, topic, offset):
        self.call("send_offset", reader=reader.name, topic=topic, offset=offset)

    def call(self, action, **arguments):
        print(json.dumps({"name": self.name, "action": action, **arguments}), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply:
            raise JavaError(reply["error"])
        return reply["result"]


# Each one's writer and reader.
PYTHON_CLIENTS = {
    "confluent-kafka": (ConfluentWriter, ConfluentReader),
    "kafka-python": (KafkaPythonWriter, KafkaPythonReader),
    "aiokafka": (AiokafkaWriter, AiokafkaReader),
}
