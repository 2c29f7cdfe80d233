"""Writes and reads as fast as the broker allows."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from bench.cluster import Cluster, Figures, Topic
from bench.frames import Reader, WideWriter, Writer
from bench.link import Link
from ottla.protocol.batch import NO_PRODUCER_ID
from ottla.protocol.compression import Compression

CONNECTIONS = 4
IN_FLIGHT = 5
MAX_TOPIC_BYTES = 2 * 10**9
RECORDS_TO_READ = 2_500_000  # More than a processor's caches hold.
RECORDS_IN_16_KB, RECORDS_IN_512_KB = 148, 4700


def write(
    cluster: Cluster,
    seconds: float,
    *,
    batch_records: int,
    connections: int = CONNECTIONS,
    in_flight: int = IN_FLIGHT,
    idempotent: bool = False,
    codec: Compression = Compression.NONE,
    tls: bool = False,
    settings: Mapping[str, str] | None = None,
) -> Figures:
    """To one partition. Megabytes are counted before compression."""
    with cluster.topic(settings=settings) as topic, ExitStack() as links:
        writers = []
        for _ in range(connections):
            producer_id = cluster.new_producer_id() if idempotent else NO_PRODUCER_ID
            link = links.enter_context(cluster.tls_link(topic.leader_port) if tls else Link(topic.leader_port))
            writers.append(Writer(link, topic.name, batch_records, in_flight, producer_id, codec=codec))
        rate, cpu_us = _keep_writing(cluster, writers, seconds, in_flight, batch_records)
    speed = {"requests/s": rate} if batch_records == 1 else {"MB/s": rate * writers[0].batch_bytes / 1e6}
    return {**speed, "CPU µs/request": cpu_us}


def write_widely(cluster: Cluster, seconds: float, *, partitions: int) -> Figures:
    """Each request has one record for every partition, so all must be on one broker."""
    with cluster.topic(partitions) as topic, ExitStack() as stack:
        links = [stack.enter_context(Link(topic.leader_port)) for _ in range(CONNECTIONS)]
        writers = [WideWriter(link, topic.name, partitions, IN_FLIGHT) for link in links]
        rate, cpu_us = _keep_writing(cluster, writers, seconds, IN_FLIGHT, batch_records=1, partitions=partitions)
    return {"requests/s": rate, "CPU µs/request": cpu_us}


def read(cluster: Cluster, seconds: float) -> Figures:
    """One connection fetches 16 KB batches from the start of the log to its end, and again."""
    with cluster.topic() as topic, Link(topic.leader_port) as link:
        end_offset = fill(topic, math.ceil(RECORDS_TO_READ * min(seconds, 1)))
        reader, total_bytes = Reader(link, topic.name), 0
        with cluster.timed() as timing:
            while time.perf_counter() < timing.started + seconds:
                reader.send()
                total_bytes += reader.receive()
                reader.offset %= end_offset
    return {"MB/s": total_bytes / timing.elapsed_s / 1e6, "CPU ms/GB": timing.cpu_s * 1e12 / total_bytes}


def fill(topic: Topic, records: int) -> int:
    """Writes at least so many, in batches of 16 KB, and returns the log's end offset."""
    with Link(topic.leader_port) as link:
        writer, end_offset = Writer(link, topic.name, RECORDS_IN_16_KB, IN_FLIGHT), 1
        while end_offset <= records:
            writer.send()
            end_offset = writer.receive()
    return end_offset


def _keep_writing(
    cluster: Cluster,
    writers: Sequence[Writer | WideWriter],
    seconds: float,
    in_flight: int,
    batch_records: int,
    partitions: int = 1,
) -> tuple[float, float]:
    """Returns the requests a second, and the brokers' CPU microseconds for each."""

    def write_once() -> None:
        for writer in writers:
            writer.send()
        for writer in writers:
            writer.receive()

    write_once()  # Off the clock, as the broker may not have accepted every connection yet.
    at_once, requests = len(writers) * in_flight, 0
    most_requests = MAX_TOPIC_BYTES / writers[0].batch_bytes / partitions
    with cluster.timed() as timing:
        while not requests or (time.perf_counter() < timing.started + seconds and requests < most_requests):
            write_once()
            requests += at_once

    # Each partition had one record, and the batches must follow it with no gap and no overlap.
    expected = partitions * sum(range(1, 1 + (at_once + requests) * batch_records, batch_records))
    assert sum(writer.base_offset_sum for writer in writers) == expected, "the broker acknowledged the wrong offsets"
    return requests / timing.elapsed_s, timing.cpu_s * 1e6 / requests
