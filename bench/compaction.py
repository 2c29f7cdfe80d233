"""Measures the compaction of one large partition: its time, the broker's memory, and what a producer of it feels."""

import random
import shutil
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import psutil

from bench.frames import FETCH_VERSION, PRODUCE_VERSION, VALUE_BYTES
from bench.link import Link, check
from bench.report import markdown
from ottla.host.disk import SystemDisk
from ottla.protocol.apis import CREATE_TOPICS, FETCH, INCREMENTAL_ALTER_CONFIGS, PRODUCE
from ottla.protocol.batch import Record, build_batch, read_header, seal, split_batches
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from ottla.protocol.messages.describe_configs import TOPIC
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceToAlter,
)
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from ottla.storage.checkpoint import read_checkpoint
from tests.support.processes import BrokerProcess
from tests.support.waiting import wait_until

RECORDS = 10_000_000
# The most for the worst round, by unit.
TARGETS = {"seconds": 30, "peak resident MB": 200, "producer's p99 ms": 20, "producer's slowest ms": None}

_NAME = "table"
_BATCH_RECORDS = 125  # About 16 KB.
_KEY_PLACE = b"#" * 16
_HOUR_MS = 3_600_000
_WRITE_INTERVAL_S = 0.004
_WRITES_PER_LOOK = 5
_PATIENCE_S = 600


def report(folder: Path, rounds: int, records: int = RECORDS) -> str:
    rows = [["keys drawn from", "unit", "median", "worst", "target", "met"]]
    # Nine records in ten go; then hardly any, and the keys are more than the default map holds.
    for key_count in (records // 10, records * 10):
        figures = defaultdict(list)
        for number in range(rounds):
            measured = dict(zip(TARGETS, _measure(folder / "broker", records, key_count), strict=True))
            for unit, figure in measured.items():
                figures[unit].append(figure)
            described = ", ".join(f"{figure:,.1f} {unit}" for unit, figure in measured.items())
            print(f"round {number + 1}  {key_count:,} keys  {described}", file=sys.stderr)
        for unit, target in TARGETS.items():
            median, worst = statistics.median(figures[unit]), max(figures[unit])
            verdict = [f"worst at most {target}", "yes" if worst <= target else "NO"] if target else ["", ""]
            rows.append([f"{key_count:,}", unit, f"{median:,.1f}", f"{worst:,.1f}", *verdict])
    title = f"Compaction of {records:,} records of {VALUE_BYTES} bytes, beside a producer, in {rounds} rounds."
    return f"{title}\n\n{markdown(rows)}"


def _measure(folder: Path, records: int, key_count: int) -> tuple[float, float, float, float]:
    with BrokerProcess(folder, {"log.cleaner.backoff.ms": 50}) as broker, Link(broker.port) as link:
        # The records are two hours old, so the producer's first write rolls the segment.
        topic = NewTopic(_NAME, 1, 1, configs=[NewTopicConfig("segment.ms", str(_HOUR_MS))])
        check(link.call(CREATE_TOPICS, 4, CreateTopicsRequest(topics=[topic])).topics[0].error_code)
        distinct_keys = _fill(link, records, key_count)
        probe = build_batch([Record(b"probe", bytes(VALUE_BYTES), int(time.time() * 1000))])
        _write(link, probe)
        process, log_folder = psutil.Process(broker.process.pid), f"{broker.data_dir}/{_NAME}-0"
        wait_until(lambda: read_checkpoint(SystemDisk(), log_folder).end_offset > records, "the load to be flushed")

        change = ResourceToAlter(TOPIC, _NAME, [ConfigChange("cleanup.policy", value="compact")])
        check(link.call(INCREMENTAL_ALTER_CONFIGS, 1, IncrementalAlterConfigsRequest([change])).responses[0].error_code)
        peak_bytes, latencies_s = 0, list[float]()
        due = started = time.perf_counter()
        while not latencies_s or read_checkpoint(SystemDisk(), log_folder).cleaning.clean_offset < records:
            assert due - started < _PATIENCE_S, f"compaction did not finish:\n{broker.log}"
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            for _ in range(_WRITES_PER_LOOK):
                due += _WRITE_INTERVAL_S
                time.sleep(max(due - time.perf_counter(), 0))
                _write(link, probe)
                latencies_s.append(time.perf_counter() - due)  # So a stall counts for every write that it holds up.
        seconds = time.perf_counter() - started
        assert _count_records(link, records) == distinct_keys, "compaction left other than one record for each key"
    shutil.rmtree(folder)
    p99_s = statistics.quantiles(latencies_s, n=100, method="inclusive")[98]
    return seconds, peak_bytes / 1e6, p99_s * 1e3, max(latencies_s) * 1e3


def _fill(link: Link, records: int, key_count: int) -> int:
    """Returns the number of different keys written."""
    record = Record(_KEY_PLACE, b"v" * VALUE_BYTES, int(time.time() * 1000) - 2 * _HOUR_MS)
    template = bytes(build_batch([record] * _BATCH_RECORDS)).replace(b"%", b"%%").replace(_KEY_PLACE, b"%016d")
    is_written = bytearray(key_count)
    for _ in range(records // _BATCH_RECORDS):
        keys = tuple(random.choices(range(key_count), k=_BATCH_RECORDS))
        for key in keys:
            is_written[key] = True
        batch = memoryview(bytearray(template % keys))
        seal(batch, read_header(batch))
        _write(link, batch)
    return is_written.count(True)


def _write(link: Link, batch: memoryview) -> None:
    request = ProduceRequest(
        acks=-1, topic_data=[ProduceTopic(name=_NAME, partition_data=[ProducePartition(0, batch)])]
    )
    check(link.call(PRODUCE, PRODUCE_VERSION, request).responses[0].partition_responses[0].error_code)


def _count_records(link: Link, end_offset: int) -> int:
    offset = count = 0
    while offset < end_offset:
        wanted = FetchTopic(topic=_NAME, partitions=[FetchPartition(fetch_offset=offset, partition_max_bytes=1 << 20)])
        fetched = link.call(FETCH, FETCH_VERSION, FetchRequest(max_bytes=1 << 20, topics=[wanted])).responses[0]
        data = fetched.partitions[0].records
        assert isinstance(data, bytes | memoryview)
        assert data, f"there is nothing to fetch at offset {offset}"
        for header, _ in split_batches(data):
            count, offset = count + header.record_count, header.last_offset + 1
    return count
