"""Measures Ottla's producers beside the other Python ones, with the same acks, idempotence and batching.

Each sends one record first, off the clock, so that it is connected. The clock stops when its flush returns.
"""

import asyncio
import functools
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ottla
from bench.clients import RECORD_BYTES, Client, Job, broker, race, table
from ottla.host.loop import fastest_loop

BATCH_BYTES = (16_384, 1_000_000)  # Java's default, and librdkafka's.
LINGER_MS = 5
BUFFER_BYTES = 32 << 20
_VALUE = bytes(range(RECORD_BYTES))
_numbers = itertools.count()


def report(folder: Path, rounds: int) -> str:
    sections = []
    with broker(folder) as bootstrap, ottla.Admin(bootstrap) as admin:
        for batch_bytes in BATCH_BYTES:
            rates = race(CLIENTS, rounds, functools.partial(_stage, admin, bootstrap, batch_bytes))
            sections.append(
                f"Producing {RECORD_BYTES}-byte records to one partition, idempotent, with acks=all, batches of "
                f"{batch_bytes:,} bytes and linger.ms={LINGER_MS}: the median (and range) of {rounds} rounds\n\n"
                + table(rates)
            )
    return "\n\n".join(sections)


@contextmanager
def _stage(admin: ottla.Admin, bootstrap: str, batch_bytes: int, client: Client) -> Iterator[Job]:
    place = ottla.TopicPartition(f"produced-{next(_numbers)}", 0)
    admin.create_topic(place.topic, 1)
    yield Job(bootstrap, place.topic, client.records, batch_bytes)
    if (stored := admin.list_offsets([place])[place]) != client.records + 1:
        raise RuntimeError(f"{client.name} sent {client.records + 1} records, and the broker has {stored}.")
    admin.delete_topic(place.topic)


def _ottla(job: Job) -> float:
    with ottla.Producer(
        job.bootstrap, batch_size=job.batch_bytes, linger_ms=LINGER_MS, buffer_memory=BUFFER_BYTES
    ) as producer:
        producer.send(job.topic, _VALUE).result()
        topic, started = job.topic, time.perf_counter()
        for _ in range(job.records):
            producer.send(topic, _VALUE)
        producer.flush()
        return time.perf_counter() - started


def _ottla_async(job: Job) -> float:
    async def run() -> float:
        async with ottla.AsyncProducer(
            job.bootstrap, batch_size=job.batch_bytes, linger_ms=LINGER_MS, buffer_memory=BUFFER_BYTES
        ) as producer:
            await (await producer.send(job.topic, _VALUE))
            topic, started = job.topic, time.perf_counter()
            for _ in range(job.records):
                await producer.send(topic, _VALUE)
            await producer.flush()
            return time.perf_counter() - started

    with asyncio.Runner(loop_factory=fastest_loop) as runner:
        return runner.run(run())


def _confluent(job: Job) -> float:
    """At its fastest: it reports only failures, and its buffer is bounded by bytes alone, as the others' are."""
    import confluent_kafka

    producer = confluent_kafka.Producer(
        {
            "bootstrap.servers": job.bootstrap,
            "acks": "all",
            "enable.idempotence": True,
            "batch.size": job.batch_bytes,
            "linger.ms": LINGER_MS,
            "queue.buffering.max.kbytes": BUFFER_BYTES >> 10,
            "queue.buffering.max.messages": 10_000_000,
            "delivery.report.only.error": True,
        }
    )
    producer.list_topics(job.topic)
    producer.produce(job.topic, _VALUE)
    producer.flush()
    topic, started = job.topic, time.perf_counter()
    for _ in range(job.records):
        while True:
            try:
                producer.produce(topic, _VALUE)
                break
            except BufferError:
                producer.poll(0.001)
    while len(producer):  # A longer wait would outlast the last record, since no report comes to end it.
        producer.flush(0.001)
    return time.perf_counter() - started


def _aiokafka(job: Job) -> float:
    import aiokafka  # type: ignore[import-untyped]

    async def run() -> float:
        async with aiokafka.AIOKafkaProducer(
            bootstrap_servers=job.bootstrap,
            acks="all",
            enable_idempotence=True,
            max_batch_size=job.batch_bytes,
            linger_ms=LINGER_MS,
        ) as producer:
            await producer.send_and_wait(job.topic, _VALUE)
            topic, started = job.topic, time.perf_counter()
            for _ in range(job.records):
                await producer.send(topic, _VALUE)
            await producer.flush()
            return time.perf_counter() - started

    with asyncio.Runner(loop_factory=fastest_loop) as runner:
        return runner.run(run())


def _kafka_python(job: Job) -> float:
    import kafka  # type: ignore[import-untyped]

    producer = kafka.KafkaProducer(
        bootstrap_servers=job.bootstrap,
        acks="all",
        enable_idempotence=True,
        batch_size=job.batch_bytes,
        linger_ms=LINGER_MS,
    )
    producer.send(job.topic, _VALUE).get()
    topic, started = job.topic, time.perf_counter()
    for _ in range(job.records):
        producer.send(topic, _VALUE)
    producer.flush()
    taken_s = time.perf_counter() - started
    producer.close()
    return taken_s


CLIENTS = (
    Client("Producer", _ottla, 1_500_000),
    Client("AsyncProducer", _ottla_async, 1_500_000),
    Client("confluent-kafka", _confluent, 1_500_000),
    Client("aiokafka", _aiokafka, 150_000),
    Client("kafka-python", _kafka_python, 30_000),
)
