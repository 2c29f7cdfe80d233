"""Measures the scheduler that a broker starts: its memory with a million records pending, and how late it delivers."""

import random
import shutil
import statistics
import time
from pathlib import Path

import psutil

from bench.frames import VALUE_BYTES
from bench.report import markdown
from ottla import Admin, Consumer, Producer
from tests.support.processes import BrokerProcess

RECORDS = 1_000_000
DUE_PER_SECOND = 1000
TARGETS = {
    "peak resident MB": 150,
    "p99 lateness ms": 250,
    "median lateness ms": None,
    "greatest lateness ms": None,
    "seconds to take them in": None,
}

_TOPIC = "timeouts"
_SECONDS = 8
_HOUR_MS = 3_600_000
_PATIENCE_S = 300


def report(folder: Path, rounds: int, records: int = RECORDS, seconds: int = _SECONDS) -> str:
    measured = []
    for _ in range(rounds):
        measured.append(_measure(folder / "broker", records, seconds))
        shutil.rmtree(folder / "broker")
    rows = [["unit", "median", "worst", "target", "met"]]
    for (unit, target), figures in zip(TARGETS.items(), zip(*measured, strict=True), strict=True):
        median = statistics.median(figures)
        verdict = [f"under {target}", "yes" if median < target else "NO"] if target else ["", ""]
        rows.append([unit, f"{median:,.1f}", f"{max(figures):,.1f}", *verdict])
    title = (
        f"{records:,} pending records of {VALUE_BYTES} bytes, each with a key and an id, "
        f"while {DUE_PER_SECOND:,} a second fall due for {seconds} s, in {rounds} rounds. "
        "Lateness is at a read_committed consumer."
    )
    return f"{title}\n\n{markdown(rows)}"


def _measure(folder: Path, records: int, seconds: int) -> tuple[float, float, float, float, float]:
    with (
        BrokerProcess(folder, {"group.initial.rebalance.delay.ms": 0}) as broker,
        Admin(broker.address) as admin,
        Producer(broker.address, batch_size=256 << 10) as producer,
    ):
        admin.create_topic(_TOPIC, 1)
        with Consumer(
            broker.address, _TOPIC, auto_offset_reset="earliest", isolation_level="read_committed"
        ) as consumer:
            chance, began = random.Random(1), time.perf_counter()
            start_ms = _now_ms() + _HOUR_MS
            for _ in range(records):
                _send(producer, chance, start_ms + chance.randrange(24 * _HOUR_MS))
            _send(producer, chance, 0)  # It has an id, so it is delivered only once all the rest are taken in.
            _lateness(consumer, 1)
            intake_s = time.perf_counter() - began
            (scheduler,) = psutil.Process(broker.process.pid).children()
            peak_bytes = scheduler.memory_info().rss

            count, start_ms = seconds * DUE_PER_SECOND, _now_ms() + 1000
            for index in chance.sample(range(count), count):
                _send(producer, chance, start_ms + index * 1000 // DUE_PER_SECOND)
            lateness = sorted(_lateness(consumer, count))
            assert lateness[0] >= 0, "a record was early"
            peak_bytes = max(peak_bytes, scheduler.memory_info().rss, _high_water_bytes(scheduler.pid))
        broker.stop()
    return peak_bytes / 1e6, lateness[count * 99 // 100], statistics.median(lateness), lateness[-1], intake_s


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


def _send(producer: Producer, chance: random.Random, due_ms: int) -> None:
    name = b"order-%016x" % chance.getrandbits(64)
    producer.send(_TOPIC, b"%0*d" % (VALUE_BYTES, due_ms), key=name, deliver_at=due_ms, delay_id=name)


def _lateness(consumer: Consumer, count: int) -> list[float]:
    found: list[float] = []
    while len(found) < count:
        records, now_ms = consumer.poll(_PATIENCE_S), time.time() * 1000
        assert records, "the scheduler has stopped delivering"
        found += (now_ms - int(record.value or 0) for record in records)
    return found


def _high_water_bytes(pid: int) -> int:
    """Linux remembers the peak. Elsewhere the samples have to do."""
    status = Path(f"/proc/{pid}/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM:")), 0)
