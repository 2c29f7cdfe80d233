"""Measures one broker with 10,000 partitions and 1,024 file descriptors: creation, restarts, rest and a busy one."""

import statistics
import sys
import time
from pathlib import Path

import psutil

from bench.frames import Writer
from bench.link import Link, check
from bench.scale.ledger import PARTITIONS_PER_TOPIC, Ledger
from bench.scale.sizes import Row, at_both_sizes
from ottla.protocol.apis import CREATE_TOPICS
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from tests.support.processes import BrokerProcess

PARTITIONS = 10_000
DESCRIPTORS = 1024

CREATED = Row("created, and each written to, s", at_most=10)
BUSY = Row("one busy partition, against one alone", at_least=0.95)
STOPPED = Row("clean stop, with all to flush, s")
IDLE = Row("CPU when idle, %", at_most=2)
RESTARTED = Row("restarted after a clean stop, s", at_most=3)
RECOVERED = Row("restarted after kill -9, s", at_most=3)
MEMORY = Row("most resident memory, MB", at_most=300)

# The shell sets the hard limit too, so the broker cannot raise it.
_LIMITED = ("sh", "-c", f'ulimit -n {DESCRIPTORS} && exec "$@"', "sh", sys.executable, "-m", "ottla")
_IDLE_S = 6
# Each round that visits every partition falls once within the idle time. By default they are up to 50 times rarer.
_HASTY_ROUNDS = dict.fromkeys(
    ("log.flush.offset.checkpoint.interval.ms", "log.retention.check.interval.ms", "log.cleaner.backoff.ms"), 5000
)
_BUSY_TURNS, _BUSY_TURN_S, _BUSY_DEPTH = 15, 0.05, 32


def report(folder: Path, rounds: int) -> str:
    return (
        f"Partitions on one broker with {DESCRIPTORS:,} descriptors, in topics of {PARTITIONS_PER_TOPIC}: medians of "
        f"{rounds} rounds. A restart ends when each has been written to and read from its start.\n\n"
        + at_both_sizes(measure, folder, rounds, PARTITIONS)
    )


def measure(folder: Path, count: int) -> dict[Row, float]:
    figures: dict[Row, float] = {}
    topics = [f"topic-{number}" for number in range(count // PARTITIONS_PER_TOPIC)]
    with BrokerProcess(folder / "crowded", program=_LIMITED) as broker:
        ledger = Ledger(broker.port, ((topic, index) for topic in topics for index in range(PARTITIONS_PER_TOPIC)))
        ledger.prepare()
        began = time.perf_counter()
        for topic in topics:
            _create(broker.port, topic, PARTITIONS_PER_TOPIC)
        ledger.write({broker.port: ledger.keys})
        figures[CREATED] = time.perf_counter() - began
        with BrokerProcess(folder / "alone", program=_LIMITED) as alone:
            figures[BUSY] = _busy_ratio(broker.port, alone.port)
        resident = [_resident_mb(broker)]

        began = time.perf_counter()
        broker.stop()
        figures[STOPPED] = time.perf_counter() - began
        resident.append(_rest(broker, figures))

        figures[RESTARTED] = _restart(broker, ledger)
        resident.append(_resident_mb(broker))
        broker.kill()  # Every log has a checkpoint, and a tail after it.
        figures[RECOVERED] = _restart(broker, ledger)
        figures[MEMORY] = max(*resident, _resident_mb(broker))
    return figures


def _create(port: int, topic: str, partitions: int) -> None:
    with Link(port) as link:
        check(link.call(CREATE_TOPICS, 4, CreateTopicsRequest([NewTopic(topic, partitions, 1)])).topics[0].error_code)


def _busy_ratio(crowded_port: int, alone_port: int) -> float:
    """Of one-record requests a second. The two brokers take turns, so that both meet the same machine."""

    def rate(writer: Writer) -> float:
        began, requests = time.perf_counter(), 0
        while (taken_s := time.perf_counter() - began) < _BUSY_TURN_S:
            writer.send()
            writer.receive()
            requests += _BUSY_DEPTH
        return requests / taken_s

    for port in (crowded_port, alone_port):
        _create(port, "busy", 1)
    with Link(crowded_port) as first, Link(alone_port) as second:
        crowded, alone = (Writer(link, "busy", batch_records=1, depth=_BUSY_DEPTH) for link in (first, second))
        return statistics.median(rate(crowded) / rate(alone) for _ in range(_BUSY_TURNS))


def _rest(broker: BrokerProcess, figures: dict[Row, float]) -> float:
    broker.settings = dict(_HASTY_ROUNDS)
    broker.start()
    process = psutil.Process(broker.process.pid)
    before_s = sum(process.cpu_times()[:2])
    time.sleep(_IDLE_S)
    figures[IDLE] = (sum(process.cpu_times()[:2]) - before_s) / _IDLE_S * 100
    resident = _resident_mb(broker)
    broker.stop()
    broker.settings = {}
    return resident


def _restart(broker: BrokerProcess, ledger: Ledger) -> float:
    ledger.prepare()
    leaders = {broker.port: ledger.keys}
    began = time.perf_counter()
    broker.start()
    ledger.write(leaders)
    held = ledger.read(leaders)
    taken_s = time.perf_counter() - began
    ledger.audit(held)
    return taken_s


def _resident_mb(broker: BrokerProcess) -> float:
    return float(psutil.Process(broker.process.pid).memory_info().rss / 1e6)
