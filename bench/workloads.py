"""The loads. Each uses a new topic, 100-byte records and acks=all, and returns its figures."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from bench.cluster import Cluster, Topic
from bench.frames import Reader, Writer
from bench.link import Link
from bench.transactions import transact
from ottla.protocol.batch import NO_PRODUCER_ID

Figures = dict[str, float]  # By unit.
Workload = Callable[[Cluster, float], Figures]

CONNECTIONS = 4
IN_FLIGHT = 5
MAX_TOPIC_BYTES = 2 * 10**9
RECORDS_IN_16_KB, RECORDS_IN_512_KB = 148, 4700


def write(cluster: Cluster, seconds: float, *, batch_records: int, idempotent: bool = False) -> Figures:
    """Four connections, with five requests in flight on each."""
    with cluster.topic() as topic:
        return _fill(cluster, topic, seconds, batch_records, idempotent)[0]


def read(cluster: Cluster, seconds: float) -> Figures:
    """One connection fetches 16 KB batches from the start of the log to its end, and again."""
    with cluster.topic() as topic, Link(topic.leader_port) as link:
        _, end_offset = _fill(cluster, topic, seconds, RECORDS_IN_16_KB, idempotent=False)
        reader, total_bytes = Reader(link, topic.name), 0
        cpu_before_s, started = cluster.cpu_seconds(), time.perf_counter()
        while (elapsed_s := time.perf_counter() - started) < seconds:
            reader.send()
            total_bytes += reader.receive()
            reader.offset %= end_offset
        cpu_s = cluster.cpu_seconds() - cpu_before_s
    return {"MB/s": total_bytes / elapsed_s / 1e6, "CPU ms/GB": cpu_s * 1e12 / total_bytes}


def latency(cluster: Cluster, seconds: float) -> Figures:
    """From sending one record until a fetch that was already waiting returns it."""
    samples_s: list[float] = []
    with cluster.topic() as topic, Link(topic.leader_port) as writing, Link(topic.leader_port) as reading:
        writer, reader = Writer(writing, topic.name, batch_records=1), Reader(reading, topic.name, offset=1)
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline or len(samples_s) < 2:
            reader.send()
            time.sleep(0.0003)  # Lets the fetch arrive and wait.
            started = time.perf_counter()
            writer.send()
            while not reader.receive():
                reader.send()
            samples_s.append(time.perf_counter() - started)
            end_offset = writer.receive()
            assert reader.offset == end_offset, "the fetch did not return the record just written"
    percentiles = statistics.quantiles(samples_s, n=100)
    return {"median µs": percentiles[49] * 1e6, "p99 µs": percentiles[98] * 1e6}


def _fill(cluster: Cluster, topic: Topic, seconds: float, batch_records: int, idempotent: bool) -> tuple[Figures, int]:
    """Returns the figures and the log's end offset."""
    with ExitStack() as links:
        writers = []
        for _ in range(CONNECTIONS):
            producer_id = cluster.new_producer_id() if idempotent else NO_PRODUCER_ID
            link = links.enter_context(Link(topic.leader_port))
            writers.append(Writer(link, topic.name, batch_records, IN_FLIGHT, producer_id))

        requests, end_offset, batch_bytes = 0, 1, writers[0].batch_bytes
        cpu_before_s, started = cluster.cpu_seconds(), time.perf_counter()
        while (elapsed_s := time.perf_counter() - started) < seconds and requests * batch_bytes < MAX_TOPIC_BYTES:
            for writer in writers:
                writer.send()
            end_offset = max([writer.receive() for writer in writers])
            requests += CONNECTIONS * IN_FLIGHT
        cpu_s = cluster.cpu_seconds() - cpu_before_s

    assert end_offset == 1 + requests * batch_records, "the broker acknowledged records that it did not append"
    rate = requests / elapsed_s
    speed = {"requests/s": rate} if batch_records == 1 else {"MB/s": rate * batch_bytes / 1e6}
    return {**speed, "CPU µs/request": cpu_s * 1e6 / requests}, end_offset


WORKLOADS: dict[str, Workload] = {
    "write-1": partial(write, batch_records=1),
    "write-16k": partial(write, batch_records=RECORDS_IN_16_KB),
    "write-512k": partial(write, batch_records=RECORDS_IN_512_KB),
    "idempotent-1": partial(write, batch_records=1, idempotent=True),
    "idempotent-16k": partial(write, batch_records=RECORDS_IN_16_KB, idempotent=True),
    "read": read,
    "latency": latency,
    "transactions": partial(transact, renews_epoch=True),
    "transactions-4": partial(transact, renews_epoch=True, producer_count=4),
    "transactions-older": partial(transact, renews_epoch=False),
}
