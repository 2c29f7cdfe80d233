"""Measures a restart with a million committed offsets: until all are served, what a producer feels, and the memory."""

import shutil
import statistics
import struct
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from bench.frames import Writer
from bench.link import CLIENT_ID, Link, check
from bench.report import markdown
from ottla.protocol.apis import CREATE_TOPICS, FIND_COORDINATOR, OFFSET_COMMIT, OFFSET_FETCH
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest
from tests.support.processes import BrokerProcess
from tests.support.waiting import wait_until

OFFSETS = 1_000_000
# The most for the worst round, by unit. Times count from the launch of the process.
TARGETS = {
    "s until all are loaded": None,
    "s until all are read back": 5,
    "producer's p99 ms": 10,
    "producer's slowest ms": 50,
    "peak resident MB": None,
}

_TOPIC, _PARTITIONS = "work", 100
_COMMIT_VERSION, _FETCH_VERSION = 7, 5  # Neither is flexible, so the reply to the second ends with its error code.
_ERROR_CODE = struct.Struct(">h")
_WRITE_INTERVAL_S = 0.002
_FETCHES_AT_ONCE = 4
_PATIENCE_S = 600


class Shape(NamedTuple):
    log_partitions: int  # Of __consumer_offsets.
    offsets_per_commit: int


# The last is the most work: every offset is in a batch of its own, as compaction tends to leave them.
SHAPES = (Shape(50, _PARTITIONS), Shape(1, _PARTITIONS), Shape(1, 1))


def report(folder: Path, rounds: int, offsets: int = OFFSETS) -> str:
    rows = [["log's partitions", "offsets a commit", "offsets", "unit", "median", "worst", "target", "met"]]
    for shape in SHAPES:
        for count in (offsets // 10, offsets):
            figures = _measure(folder / "broker", shape, count // _PARTITIONS, rounds)
            for unit, target in TARGETS.items():
                median, worst = statistics.median(figures[unit]), max(figures[unit])
                verdict = [f"worst at most {target}", "yes" if worst <= target else "NO"] if target else ["", ""]
                rows.append([*map(str, shape), f"{count:,}", unit, f"{median:,.1f}", f"{worst:,.1f}", *verdict])
    title = f"A restart with committed offsets, {_PARTITIONS} to a group, beside a producer, in {rounds} rounds."
    return f"{title}\n\n{markdown(rows)}"


def _measure(folder: Path, shape: Shape, group_count: int, rounds: int) -> dict[str, list[float]]:
    figures = defaultdict(list)
    with BrokerProcess(folder, {"offsets.topic.num.partitions": shape.log_partitions}) as broker:
        _fill(broker.port, shape, group_count)
        for number in range(rounds):
            broker.stop()
            measured = dict(zip(TARGETS, _restart(broker, group_count), strict=True))
            for unit, figure in measured.items():
                figures[unit].append(figure)
            described = ", ".join(f"{figure:,.1f} {unit}" for unit, figure in measured.items())
            print(f"round {number + 1}  {group_count:,} groups  {shape}  {described}", file=sys.stderr)
    shutil.rmtree(folder)
    return figures


def _offsets_of(group: int) -> dict[int, int]:
    return {index: 10**6 + group * _PARTITIONS + index for index in range(_PARTITIONS)}


def _fill(port: int, shape: Shape, group_count: int) -> None:
    with Link(port) as link:
        check(link.call(CREATE_TOPICS, 4, CreateTopicsRequest([NewTopic(_TOPIC, _PARTITIONS, 1)])).topics[0].error_code)
        wait_until(
            lambda: not link.call(FIND_COORDINATOR, 3, FindCoordinatorRequest("any")).error_code, "a coordinator"
        )
        for group in range(group_count):
            link.send(b"".join(frames := list(_commits(group, shape.offsets_per_commit))))
            for _ in frames:
                link.receive()  # A commit that failed shows when the offsets are read back.


def _commits(group: int, size: int) -> Iterator[bytes]:
    partitions = [PartitionCommit(index, offset) for index, offset in _offsets_of(group).items()]
    for start in range(0, _PARTITIONS, size):
        topic = TopicCommit(_TOPIC, partitions=partitions[start : start + size])
        request = OffsetCommitRequest(f"group-{group}", topics=[topic])
        yield OFFSET_COMMIT.frame_request(request, _COMMIT_VERSION, 0, CLIENT_ID)


def _restart(broker: BrokerProcess, group_count: int) -> tuple[float, float, float, float, float]:
    requests = (OffsetFetchRequest(f"group-{group}", None) for group in range(group_count))
    frames = [OFFSET_FETCH.frame_request(request, _FETCH_VERSION, 0, CLIENT_ID) for request in requests]
    replies, delays_s = list[bytes](), list[float]()
    launched = time.perf_counter()
    broker.start()
    with Link(broker.port) as writing, Link(broker.port) as fetching:
        writer, process = Writer(writing, _TOPIC, batch_records=1), psutil.Process(broker.process.pid)
        due = loaded = time.perf_counter()
        peak_bytes = 0
        while len(replies) < group_count or len(delays_s) < 2:
            assert due - launched < _PATIENCE_S, f"the offsets did not load:\n{broker.log}"
            if time.perf_counter() >= due:
                writer.send()
                writer.receive()
                delays_s.append(time.perf_counter() - due)  # So a stall counts for every write that it holds up.
                due += _WRITE_INTERVAL_S
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            elif not _fetch_more(fetching, frames, replies):
                loaded = time.perf_counter()
                time.sleep(max(due - loaded, 0))
        read_back = time.perf_counter()
    for group, reply in enumerate(replies):
        [topic] = OFFSET_FETCH.parse_response(reply, _FETCH_VERSION)[1].topics
        found = {one.partition_index: one.committed_offset for one in topic.partitions}
        assert found == _offsets_of(group), f"group {group} has other offsets than it committed"
    p99_s = statistics.quantiles(delays_s, n=100, method="inclusive")[98]
    return loaded - launched, read_back - launched, p99_s * 1e3, max(delays_s) * 1e3, peak_bytes / 1e6


def _fetch_more(link: Link, frames: list[bytes], replies: list[bytes]) -> bool:
    """Adds the next groups' replies, unread so as to keep the clock the broker's. False if one is still loading."""
    link.send(b"".join(sent := frames[len(replies) : len(replies) + _FETCHES_AT_ONCE]))
    for reply in [bytes(link.receive()) for _ in sent]:
        [error_code] = _ERROR_CODE.unpack(reply[-_ERROR_CODE.size :])
        if error_code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS:
            return False
        check(error_code)
        replies.append(reply)
    return True
