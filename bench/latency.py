"""How long a record takes from its producer to a consumer that is waiting for it."""

import select
import statistics
import time

from bench.cluster import Cluster, Figures
from bench.frames import Reader, Writer
from bench.link import Link

RECORDS_A_SECOND = 2000
_OVERSLEEP_S = 0.0001  # A timer is about this late, so the last of each wait is spent polling.


def one_at_a_time(cluster: Cluster, seconds: float) -> Figures:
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
    return _percentiles(samples_s)


def at_fixed_rate(cluster: Cluster, seconds: float) -> Figures:
    """From when each record was due. No send waits for a reply, so a stall counts against every record due in it."""
    count, sent, acknowledged = max(2, int(seconds * RECORDS_A_SECOND)), 0, 0
    samples_s: list[float] = []
    with cluster.topic() as topic, Link(topic.leader_port) as writing, Link(topic.leader_port) as reading:
        writer, reader = Writer(writing, topic.name, batch_records=1), Reader(reading, topic.name, offset=1)
        reader.send()
        started = time.perf_counter() + 0.01  # Lets both connections be accepted.
        due = [started + number / RECORDS_A_SECOND for number in range(count)]
        while len(samples_s) < count or acknowledged < count:
            if sent < count and time.perf_counter() >= due[sent]:
                writer.send()
                sent += 1
            wait_s = max(0, due[sent] - time.perf_counter() - _OVERSLEEP_S) if sent < count else 60
            readable = select.select([reading, writing], [], [], wait_s)[0]
            assert readable or wait_s < 60, "the broker stopped answering"
            if reading in readable:
                reader.receive()
                now = time.perf_counter()
                samples_s += [now - due_at for due_at in due[len(samples_s) : reader.offset - 1]]
                if len(samples_s) < count:
                    reader.send()
            has_acknowledgement = writing in readable
            while has_acknowledgement:
                acknowledged += 1
                end_offset = writer.receive()
                assert end_offset == 1 + acknowledged, "the broker acknowledged a record at the wrong offset"
                has_acknowledgement = writing.has_read_ahead
    return _percentiles(samples_s)


def _percentiles(samples_s: list[float]) -> Figures:
    percentiles = statistics.quantiles(samples_s, n=100, method="inclusive")
    return {"median µs": percentiles[49] * 1e6, "p99 µs": percentiles[98] * 1e6}
