"""Measures the console's pages on a cluster with 1,000 topics and 200 groups, and what its sampling costs."""

import http.client
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

import ottla
from bench.report import markdown
from ottla.client.admin.descriptions import NewTopic
from tests.support.processes import BrokerProcess

TOPICS, GROUPS, PARTITIONS = 1000, 200, 2
TARGET_MS = 500

_PAGES = (
    "",
    "/topics",
    "/topics?sort=-lag&q=topic",
    "/topics/topic-0",
    "/topics/topic-0/records",
    "/topics/topic-0/settings",
    "/groups",
    "/group?id=group-0",
    "/group/reset?id=group-0&to=latest",
    "/brokers/1",
    "/dead-letters",
    "/delayed",
    "/transactions",
    "/moves",
    "/elections",
)
_LOADS_PER_ROUND = 5
_PAUSE_S = 0.1  # So that some loads meet a sample that is being taken.
_WATCHED_S = 8


def report(folder: Path, rounds: int) -> str:
    with BrokerProcess(folder / "broker") as broker:
        _populate(broker.address)
        command = [sys.executable, "-m", "ottla", "console", "-b", f"main={broker.address}", "--port", "0"]
        with subprocess.Popen([*command, "--state-dir", folder], stdout=subprocess.PIPE) as console:
            try:
                assert console.stdout
                port = int(console.stdout.readline().rpartition(b":")[2])
                _load_ms(port, "")  # It waits for the first sample.
                times_ms: dict[str, list[float]] = {page: [] for page in _PAGES}
                for page in _PAGES * rounds * _LOADS_PER_ROUND:
                    times_ms[page].append(_load_ms(port, page))
                    time.sleep(_PAUSE_S)
                broker_share, console_share = _cpu_shares(port, broker.process.pid, console.pid)
                memory_mib = psutil.Process(console.pid).memory_info().rss / 2**20
            finally:
                console.terminate()
    rows = [["page", "median ms", "worst ms", "target", "met"]]
    for page, each in times_ms.items():
        verdict = [f"worst under {TARGET_MS}", "yes" if max(each) < TARGET_MS else "NO"]
        rows.append([page or "overview", f"{statistics.median(each):,.0f}", f"{max(each):,.0f}", *verdict])
    return (
        f"Console: until a page's last byte, with {TOPICS:,} topics of {PARTITIONS} partitions and {GROUPS} groups "
        f"that are behind. With the overview open, the broker used {broker_share:.1%} of a core, and the console "
        f"{console_share:.1%} and {memory_mib:.0f} MiB.\n\n{markdown(rows)}"
    )


def _populate(address: str) -> None:
    with ottla.Admin(address) as admin, ottla.Producer(address) as producer:
        admin.create_topics([NewTopic(f"topic-{number}", PARTITIONS) for number in range(TOPICS)])
        for number in range(GROUPS):
            places = [ottla.TopicPartition(f"topic-{number}", partition) for partition in range(PARTITIONS)]
            for place in places * 30:
                producer.send(place.topic, b'{"id": 7, "state": "paid"}', partition=place.partition)
            admin.alter_group_offsets(f"group-{number}", dict.fromkeys(places, 1))


def _load_ms(port: int, page: str) -> float:
    started, connection = time.perf_counter(), http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", f"/clusters/main{page}")
        response = connection.getresponse()
        if not response.read() or response.status != 200:
            raise RuntimeError(f"the console answered {response.status} for {page}")
    finally:
        connection.close()
    return (time.perf_counter() - started) * 1e3


def _cpu_shares(port: int, *process_ids: int) -> list[float]:
    def used_s() -> list[float]:
        return [sum(psutil.Process(one).cpu_times()[:2]) for one in process_ids]

    started, before = time.monotonic(), used_s()
    while time.monotonic() - started < _WATCHED_S:
        _load_ms(port, "")
        time.sleep(2)  # As a browser does.
    return [(now - was) / (time.monotonic() - started) for was, now in zip(before, used_s(), strict=True)]
