"""How fast Python clients read 100-byte records from one broker, checking CRCs and touching every value.

Each is assigned the one partition, fetches a mebibyte at a time, and is timed from its first request on.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ottla
from bench.clients import RECORD_BYTES, Client, Job, broker, race, table

_TOPIC = "consuming"
_RECORDS = 2_000_000
_BATCH_BYTES = 16_384
_AT_ONCE = 10_000  # Records for each call, for the peers. Ottla keeps its default, which is fewer.


def _took(began: float, job: Job, size_bytes: int) -> float:
    if size_bytes < job.records * RECORD_BYTES:
        raise RuntimeError(f"only {size_bytes} bytes of values were read")
    return (time.perf_counter() - began) * job.records * RECORD_BYTES / size_bytes  # The last call may bring more.


def _ottla(job: Job) -> float:
    with ottla.Consumer(job.bootstrap) as consumer:
        began, size_bytes = time.perf_counter(), 0
        consumer.assign({ottla.TopicPartition(job.topic, 0): 0})
        while size_bytes < job.records * RECORD_BYTES:
            for record in consumer.poll(1):
                size_bytes += len(record.value)  # type: ignore[arg-type]
        return _took(began, job, size_bytes)


def _ottla_iterating(job: Job) -> float:
    with ottla.Consumer(job.bootstrap) as consumer:
        began, size_bytes, place = time.perf_counter(), 0, ottla.TopicPartition(job.topic, 0)
        consumer.assign({place: 0})
        for record in consumer.read_to_end({place: job.records}):
            size_bytes += len(record.value)  # type: ignore[arg-type]
        return _took(began, job, size_bytes)


def _ottla_async(job: Job) -> float:
    async def read() -> float:
        async with ottla.AsyncConsumer(job.bootstrap) as consumer:
            began, size_bytes = time.perf_counter(), 0
            await consumer.assign({ottla.TopicPartition(job.topic, 0): 0})
            while size_bytes < job.records * RECORD_BYTES:
                for record in await consumer.poll(1):
                    size_bytes += len(record.value)  # type: ignore[arg-type]
            return _took(began, job, size_bytes)

    import uvloop

    return uvloop.run(read())


def _confluent(job: Job) -> float:
    import confluent_kafka

    # By default librdkafka rests for a second whenever its queue is full.
    settings = {"group.id": "unused", "enable.auto.commit": False, "check.crcs": True, "fetch.queue.backoff.ms": 1}
    consumer = confluent_kafka.Consumer({"bootstrap.servers": job.bootstrap, **settings})
    consumer.list_topics(job.topic)  # Or it may first sleep until its next look for the leader.
    began, size_bytes = time.perf_counter(), 0
    consumer.assign([confluent_kafka.TopicPartition(job.topic, 0, 0)])
    while left := job.records - size_bytes // RECORD_BYTES:
        for message in consumer.consume(min(left, _AT_ONCE), 1):
            size_bytes += len(message.value())  # type: ignore[arg-type]
    seconds = _took(began, job, size_bytes)
    consumer.close()
    return seconds


def _aiokafka(job: Job) -> float:
    import aiokafka  # type: ignore[import-untyped]
    import uvloop

    async def read() -> float:
        async with aiokafka.AIOKafkaConsumer(bootstrap_servers=job.bootstrap, check_crcs=True) as consumer:
            began, size_bytes, place = time.perf_counter(), 0, aiokafka.TopicPartition(job.topic, 0)
            consumer.assign([place])
            consumer.seek(place, 0)
            while size_bytes < job.records * RECORD_BYTES:
                for record in (await consumer.getmany(timeout_ms=1000, max_records=_AT_ONCE)).get(place, ()):
                    size_bytes += len(record.value)
            return _took(began, job, size_bytes)

    return uvloop.run(read())


def _kafka_python(job: Job) -> float:
    import kafka  # type: ignore[import-untyped]

    consumer = kafka.KafkaConsumer(bootstrap_servers=job.bootstrap, check_crcs=True, max_poll_records=_AT_ONCE)
    began, size_bytes, place = time.perf_counter(), 0, kafka.TopicPartition(job.topic, 0)
    consumer.assign([place])
    consumer.seek(place, 0)
    while size_bytes < job.records * RECORD_BYTES:
        for record in consumer.poll(timeout_ms=1000).get(place, ()):
            size_bytes += len(record.value)
    seconds = _took(began, job, size_bytes)
    consumer.close()
    return seconds


CLIENTS = [
    Client("Consumer", _ottla, _RECORDS),
    Client("Consumer, iterated", _ottla_iterating, _RECORDS),
    Client("AsyncConsumer", _ottla_async, _RECORDS),
    Client("confluent-kafka", _confluent, _RECORDS // 2),
    Client("aiokafka", _aiokafka, _RECORDS // 4),
    Client("kafka-python", _kafka_python, _RECORDS // 20),
]


def report(folder: Path, rounds: int) -> str:
    with broker(folder) as bootstrap:
        with ottla.Admin(bootstrap) as admin:
            admin.create_topic(_TOPIC, 1)
        with ottla.Producer(bootstrap, batch_size=_BATCH_BYTES) as producer:
            for number in range(_RECORDS):
                producer.send(_TOPIC, number.to_bytes(RECORD_BYTES), partition=0)

        @contextmanager
        def stage(client: Client) -> Iterator[Job]:
            yield Job(bootstrap, _TOPIC, client.records)

        return table(race(CLIENTS, rounds, stage))
