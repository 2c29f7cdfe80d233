"""Measures a cluster from this one process: throughput at full speed, then latency at a set rate."""

import asyncio
import contextlib
import functools
import itertools
import math
import random
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from ottla.cli.exits import Failure, failure_of
from ottla.cli.records.sending import PLAIN_PRODUCER
from ottla.cli.target import Target
from ottla.client.admin.descriptions import CreatedTopic, NewTopic
from ottla.client.errors import BrokerError, TimedOut
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.producer.delivery import Delivery
from ottla.client.records import TopicPartition
from ottla.errors import OttlaError
from ottla.operations.reading import locate, open_reader, read_stretches
from ottla.protocol.errors import ErrorCode

_MAX_SAMPLES = 10_000
_POOL_BYTES = 4 << 20  # More than any codec's window sees of one batch.
_REPORTS = 100
_RETENTION_MS = 3_600_000  # For the records of a run that is killed.

Report = Callable[[float, str], object]  # How much of the whole is done, and the present phase.


class Workload(NamedTuple):
    records: int
    size_bytes: int
    latency_records: int
    rate: int  # Records a second, while latency is measured.


class Latency(msgspec.Struct, frozen=True):
    samples: int
    p50_ms: float
    p95_ms: float
    p99_ms: float
    p999_ms: float
    max_ms: float


class Phase(msgspec.Struct, frozen=True):
    records: int
    seconds: float
    records_per_second: float
    bytes_per_second: float
    client_cpu_share: float  # Near 1, this process was the limit, and not the cluster.
    latency: Latency | None


class Measurement(msgspec.Struct, frozen=True):
    produce: Phase  # Its latency runs from sending to the acknowledgement, and includes the wait in the buffer.
    consume: Phase
    end_to_end: Phase  # From sending to a consumer.


def percentiles(seconds: Sequence[float]) -> Latency | None:
    """By nearest rank, so each is a time that some record took."""
    ordered = sorted(seconds)
    ranks = (math.ceil(len(ordered) * per_mille / 1000) for per_mille in (500, 950, 990, 999, 1000))
    return Latency(len(ordered), *(round(ordered[rank - 1] * 1000, 3) for rank in ranks)) if ordered else None


@contextlib.contextmanager
def temporary_topic(target: Target, partitions: int, replicas: int | None, size_bytes: int) -> Iterator[CreatedTopic]:
    name = f"ottla-perf-{secrets.token_hex(6)}"
    settings = {"cleanup.policy": "delete", "retention.ms": str(_RETENTION_MS)}
    if size_bytes > 1 << 19:
        settings["max.message.bytes"] = str(2 * size_bytes)
    target.reach()
    try:
        yield target.run(lambda admin: admin.create_topics([NewTopic(name, partitions, replicas or -1, settings)]))[
            name
        ]
    except BaseException as error:
        if not (isinstance(error, BrokerError) and error.code == ErrorCode.TOPIC_AUTHORIZATION_FAILED):
            _remove(target, name, error)
        raise
    _remove(target, name)


def _remove(target: Target, name: str, earlier: BaseException | None = None) -> None:
    try:
        target.run(lambda admin: admin.delete_topic(name))
    except OttlaError as error:
        if not (isinstance(error, BrokerError) and error.code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
            causes = failure_of(*([earlier] if isinstance(earlier, OttlaError) else []), error).message
            raise Failure(f"{causes}\nA topic may be left. Remove it with `ottla topics delete {name}`.") from error


class Trial:
    def __init__(
        self,
        topic: CreatedTopic,
        workload: Workload,
        producer_options: Mapping[str, Any],
        consumer_options: Mapping[str, Any],
        report: Report,
    ) -> None:
        self._topic = topic.name
        self._places = [TopicPartition(topic.name, number) for number in range(topic.partitions)]
        self._workload = workload
        self._producer_options = {**producer_options, **PLAIN_PRODUCER, "allow_auto_create_topics": False}
        self._consumer_options = consumer_options
        self._report = report
        count = min(max(_POOL_BYTES // max(workload.size_bytes, 1), 2), 50_000, workload.records)
        self._values = [random.randbytes(workload.size_bytes) for _ in range(count)]

    async def run(self) -> Measurement:
        return Measurement(await self._produce(), await self._consume(), await self._end_to_end())

    def _producer(self, **options: Any) -> AsyncProducer[bytes, bytes]:
        return AsyncProducer(**{**self._producer_options, **options})

    def _stopwatch(self) -> Callable[[int, Sequence[float]], Phase]:
        began, cpu_began = time.perf_counter(), time.thread_time()

        def stop(records: int, samples: Sequence[float]) -> Phase:
            seconds = time.perf_counter() - began
            rate, share = records / seconds, round((time.thread_time() - cpu_began) / seconds, 2)
            bytes_rate = round(rate * self._workload.size_bytes)
            return Phase(records, round(seconds, 6), round(rate, 1), bytes_rate, share, percentiles(samples))

        return stop

    async def _produce(self) -> Phase:
        total, topic, samples = self._workload.records, self._topic, []

        def acknowledged(sent_at: float, delivery: Delivery) -> None:
            if delivery.exception() is None:
                samples.append(time.perf_counter() - sent_at)

        values, stride = itertools.cycle(self._values), -(-total // _MAX_SAMPLES)
        async with self._producer() as producer:
            await self._warm_up(producer)
            stop = self._stopwatch()
            for first in range(0, total, stride):
                last = await producer.send(topic, next(values))
                last.add_done_callback(functools.partial(acknowledged, time.perf_counter()))
                for value in itertools.islice(values, min(stride, total - first) - 1):
                    await producer.send(topic, value)
                if first // stride % _REPORTS == 0:
                    self._report(first / total / 3, "producing")
            await producer.flush()
            if len(samples) < len(range(0, total, stride)):
                raise Failure("some records were not acknowledged, so the figures would be wrong. See `ottla doctor`.")
            return stop(total, samples)

    async def _warm_up(self, producer: AsyncProducer[bytes, bytes]) -> None:
        """Connections and a producer id are not what is measured. These records have no value."""
        for place in self._places:
            await producer.send(self._topic, None, partition=place.partition)
        await producer.flush()

    async def _consume(self) -> Phase:
        async with open_reader(**self._consumer_options) as reader:
            stretches = await locate(reader, self._places)
            count, total, stop = 0, self._workload.records, self._stopwatch()
            async for record in read_stretches(reader, stretches):
                count += record.value is not None
                if count % 8192 == 0:
                    self._report((1 + count / total) / 3, "consuming")
            return stop(count, ())

    async def _end_to_end(self) -> Phase:
        """Records leave on time whether or not earlier ones have arrived, so a stall counts against all it delays."""
        total, rate = self._workload.latency_records, self._workload.rate
        samples: list[float] = []
        async with open_reader(**self._consumer_options) as reader, self._producer(linger_ms=0) as producer:
            await self._warm_up(producer)
            await reader.assign(
                {at: one.start_offset for at, one in (await locate(reader, self._places, "end")).items()}
            )
            await reader.poll(0.1)

            async def receive() -> None:
                async for record in reader:
                    if record.key is not None:
                        samples.append((time.perf_counter_ns() - int.from_bytes(record.key)) / 1e9)
                        if len(samples) == total:
                            return

            receiving = asyncio.create_task(receive())
            try:
                began, stop = time.perf_counter(), self._stopwatch()
                for number, value in zip(range(total), itertools.cycle(self._values)):
                    await asyncio.sleep(max(began + number / rate - time.perf_counter(), 0))
                    partition = number % len(self._places)
                    await producer.send(self._topic, value, key=time.perf_counter_ns().to_bytes(8), partition=partition)
                    if number % _REPORTS == 0:
                        self._report((2 + number / total) / 3, "latency")
                await producer.flush()
                patience_ms = self._consumer_options.get("default_api_timeout_ms", 60_000)
                await asyncio.wait_for(receiving, patience_ms / 1000)
            except TimeoutError:
                raise TimedOut(f"only {len(samples)} of {total} records arrived. See `ottla doctor`.") from None
            finally:
                receiving.cancel()
            return stop(total, samples)
