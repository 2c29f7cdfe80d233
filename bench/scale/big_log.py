"""Measures a partition of 20 GB, and one of a tenth of that: restarts, recovery, lookups, and a reader of cold data."""

import multiprocessing
import random
import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import psutil

from bench.frames import Reader, Writer
from bench.link import Link
from bench.report import markdown
from bench.scale.dated_log import BATCH_RECORDS, TOPIC, DatedLog
from tests.support.processes import BrokerProcess

SIZES_BYTES = (2 * 10**9, 20 * 10**9)
_SPARE_BYTES = 2 * 10**9
_PLACES = 50
_SENDS_PER_S = 1000
_MAX_READING_S = 2.0

RESTART = "a clean stop, and a cold start to the first write, ms"
START_READS = "read by that start, MB"
TAIL = "kill -9: the unflushed tail, MB"
RECOVERY_READS = "read by recovery beyond that tail, MB"
RECOVERY = "recovery to the first write, ms"
ALONE = "a producer's p99 alone, ms"
BESIDE = "its p99 beside a reader of cold data, ms"
READER = "that reader, MB/s"
FROM_DEVICE = "of which from the device, %"
# A start checks the indexes of the last segment, which take up to 1.3 MB.
TARGETS = {RESTART: 1000, RECOVERY_READS: 2, BESIDE: 10} | {
    f"the slowest {kind} to find, {heat}, ms": 5 for kind in ("offset", "time") for heat in ("cold", "warm")
}

Figures = dict[str, float]


def report(folder: Path, rounds: int, sizes_bytes: Sequence[int] = SIZES_BYTES) -> str:
    if sys.platform != "linux":
        raise click.ClickException("big-log needs Linux, to take files out of the cache and to count what is read.")
    if (free := shutil.disk_usage(folder).free) < (needed := max(sizes_bytes) + _SPARE_BYTES):
        raise click.ClickException(
            f"big-log needs {needed / 1e9:.0f} GB in {folder.parent}, which has {free / 1e9:.0f} GB free. "
            "Make room, or set TMPDIR to a folder on a larger disk."
        )
    columns = []
    for size_bytes in sizes_bytes:
        with BrokerProcess(folder / str(size_bytes)) as broker:
            (log := DatedLog(broker)).fill(size_bytes)
            columns.append(measure(log, rounds, tail_bytes=min(size_bytes // 10, 10**8)))
        shutil.rmtree(broker.folder)
    rows = [["", *(f"{size_bytes / 1e9:g} GB" for size_bytes in sizes_bytes), "target", "met"]]
    for name in columns[0]:
        figures, verdict = [column[name] for column in columns], ["", ""]
        if name in TARGETS:
            verdict = [f"under {TARGETS[name]}", "yes" if max(figures) < TARGETS[name] else "NO"]
        rows.append([name, *(f"{figure:,.{0 if figure >= 100 else 2}f}" for figure in figures), *verdict])
    return (
        f"A big log: one partition of 16 KB batches, with default settings; medians of {rounds} rounds. Lookups go to "
        f"{_PLACES} places after a start, and cold means out of the page cache, indexes too. The producer sends "
        f"{_SENDS_PER_S:,} records a second to the same partition, timed from when each was due.\n\n{markdown(rows)}"
    )


def measure(log: DatedLog, rounds: int, tail_bytes: int) -> Figures:
    log.chill()
    return (
        _medians(lambda: _restart(log), rounds)
        | _medians(lambda: _recover(log, tail_bytes), rounds)
        | _look_up(log, "offset", log.find_offset, rounds)
        | _look_up(log, "time", log.find_time, rounds)
        | _medians(lambda: _produce_beside_a_reader(log), rounds)
    )


def _medians(take_round: Callable[[], Figures], rounds: int) -> Figures:
    taken = [take_round() for _ in range(rounds)]
    return {name: statistics.median(figures[name] for figures in taken) for name in taken[0]}


def _bytes_read(broker: BrokerProcess) -> int:
    """From the device. With the log out of the cache, that is all of it that was read."""
    return psutil.Process(broker.process.pid).io_counters().read_bytes


def _milliseconds(work: Callable[[], object]) -> float:
    began_s = time.perf_counter()
    work()
    return (time.perf_counter() - began_s) * 1000


def _start_cold(log: DatedLog) -> float:
    def start() -> None:
        log.broker.start()
        with Link(log.broker.port) as link:
            writer = Writer(link, TOPIC, 1)
            writer.send()
            writer.receive()

    log.chill()
    return _milliseconds(start)


def _restart(log: DatedLog) -> Figures:
    restart_ms = _milliseconds(log.broker.stop) + _start_cold(log)
    return {RESTART: restart_ms, START_READS: _bytes_read(log.broker) / 1e6}


def _recover(log: DatedLog, tail_bytes: int) -> Figures:
    log.broker.restart()
    with Link(log.broker.port) as link:
        writer = Writer(link, TOPIC, BATCH_RECORDS)
        for _ in range(tail_bytes // writer.batch_bytes):
            writer.send()
            end_offset = writer.receive()
    log.broker.kill()
    tail_bytes = log.bytes_past_checkpoint()  # Less than was written, if a segment has rolled.
    recovery_ms = _start_cold(log)
    beyond_bytes = _bytes_read(log.broker) - tail_bytes
    if beyond_bytes < 0:
        raise click.ClickException(f"{log.folder} stays in memory. Set TMPDIR to a folder on a disk.")
    with Link(log.broker.port) as link:
        writer = Writer(link, TOPIC, 1)
        writer.send()
        assert writer.receive() == end_offset + 2, "recovery lost records"
    return {TAIL: tail_bytes / 1e6, RECOVERY_READS: beyond_bytes / 1e6, RECOVERY: recovery_ms}


def _look_up(log: DatedLog, kind: str, find: Callable[[Link, int], None], rounds: int) -> Figures:
    """Each place has its own median, so a slow place shows and a hiccup of the machine does not."""
    places = [*random.Random(0).choices(range(log.batches), k=_PLACES - 2), 0, log.batches - 1]
    times_ms = {heat: defaultdict[int, list[float]](list) for heat in ("cold", "warm")}
    for _ in range(rounds):
        log.broker.restart()
        with Link(log.broker.port) as link:
            find(link, 0)  # The first request of a kind loads its code.
            for place in places:
                log.chill()
                for by_place in times_ms.values():
                    by_place[place].append(_milliseconds(lambda: find(link, place)))  # noqa: B023
    figures = {}
    for heat, by_place in times_ms.items():
        medians = [statistics.median(each) for each in by_place.values()]
        figures[f"the median {kind} to find, {heat}, ms"] = statistics.median(medians)
        figures[f"the slowest {kind} to find, {heat}, ms"] = max(medians)
    return figures


def _produce_beside_a_reader(log: DatedLog) -> Figures:
    log.chill()
    port = log.broker.port
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool, Link(port) as link:
        pool.submit(_read, port, 0).result()  # Its imports are off the clock.
        writer, before_bytes = Writer(link, TOPIC, 1), _bytes_read(log.broker)
        began_s = time.perf_counter()
        reading = pool.submit(_read, port, log.batches * BATCH_RECORDS)
        beside_ms = _p99_ms(writer, reading.done)
        reading_s, device_bytes = time.perf_counter() - began_s, _bytes_read(log.broker) - before_bytes
        alone_ms = _p99_ms(writer, lambda: time.perf_counter() > began_s + 2 * reading_s)
    read_bytes = reading.result()
    from_device = min(100 * device_bytes / read_bytes, 100)  # The kernel reads ahead.
    return {ALONE: alone_ms, BESIDE: beside_ms, READER: read_bytes / 1e6 / reading_s, FROM_DEVICE: from_device}


def _read(port: int, end_offset: int) -> int:
    """From the log's start, as fast as it can. Returns the bytes."""
    deadline_s, read_bytes = time.monotonic() + _MAX_READING_S, 0
    with Link(port) as link:
        reader = Reader(link, TOPIC)
        while reader.offset < end_offset and time.monotonic() < deadline_s:
            reader.send()
            read_bytes += reader.receive()
    return read_bytes


def _p99_ms(writer: Writer, is_over: Callable[[], bool]) -> float:
    """A send that a stall has held up counts that wait too."""
    latencies_ms: list[float] = []
    due_s = time.perf_counter()
    while not (latencies_ms and is_over()):
        time.sleep(max(due_s - time.perf_counter(), 0))
        writer.send()
        writer.receive()
        latencies_ms.append((time.perf_counter() - due_s) * 1000)
        due_s += 1 / _SENDS_PER_S
    return sorted(latencies_ms)[len(latencies_ms) * 99 // 100]
