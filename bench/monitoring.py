"""Measures what being watched costs a broker: CPU for a one-record produce, and memory with the console."""

import contextlib
import http.client
import random
import statistics
import time
from pathlib import Path

import psutil

import ottla
from bench.frames import Writer
from bench.link import Link
from bench.report import markdown
from tests.support.processes import HOST, BrokerProcess, consecutive_ports
from tests.support.waiting import wait_until

TARGET_PERCENT = 3
_IN_FLIGHT = 5
_BURSTS_PER_TURN = 250
_TURNS_PER_ROUND = 16
_BROKERS_PER_SETUP = 3  # Two processes of one program can differ by more than the target.
_MAX_SECONDS = 30
_LOOK_INTERVAL_S = 1  # Prometheus usually asks every 15 s.


class _Watched:
    def __init__(self, broker: BrokerProcess, link: Link, page: tuple[int, str] | None) -> None:
        self.process, self.writer, self._page = (
            psutil.Process(broker.process.pid),
            Writer(link, "t", 1, _IN_FLIGHT),
            page,
        )
        self._busy_s = _LOOK_INTERVAL_S / 2
        self.costs_us: list[float] = []

    def take_turn(self) -> None:
        before_s, began_s = self._cpu_s(), time.monotonic()
        for _ in range(_BURSTS_PER_TURN):
            self.writer.send()
            self.writer.receive()
        self._busy_s += time.monotonic() - began_s
        if self._busy_s >= _LOOK_INTERVAL_S:
            self._busy_s = 0
            self.look()
        self.costs_us.append((self._cpu_s() - before_s) * 1e6 / (_BURSTS_PER_TURN * _IN_FLIGHT))

    def look(self) -> bool:
        if self._page is None:
            return True
        with contextlib.closing(http.client.HTTPConnection(HOST, self._page[0], timeout=60)) as connection:
            try:
                connection.request("GET", self._page[1])
            except ConnectionRefusedError:
                return False
            response = connection.getresponse()
            return bool(response.read()) and response.status == 200

    def _cpu_s(self) -> float:
        """Linux counts the loop's thread in nanoseconds. Elsewhere psutil is exact enough."""
        with contextlib.suppress(OSError):
            return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9
        return float(sum(self.process.cpu_times()[:2]))


def report(folder: Path, rounds: int) -> str:
    with contextlib.ExitStack() as stack:
        watched = {
            name: [_start(stack, folder / f"{name} {number}", name) for number in range(_BROKERS_PER_SETUP)]
            for name in ("nothing", "nothing again", "metrics", "console")
        }
        order = [one for some in watched.values() for one in some]
        for one in order:
            wait_until(one.look, "a page of metrics", interval_s=0.1)
        for one in order:
            one.take_turn()
            one.costs_us.clear()
        deadline_s, shuffle = time.monotonic() + _MAX_SECONDS, random.Random(0).shuffle
        for _ in range(rounds * _TURNS_PER_ROUND):
            shuffle(order)
            for one in order:
                one.take_turn()
            if time.monotonic() > deadline_s:
                break
        rows = [_row(name, some, watched["nothing"]) for name, some in watched.items()]
    heading = ["watched by", "CPU µs/request", "more", "target", "met", "broker MB", "console MB"]
    return (
        f"Monitoring: one-record produces, {_IN_FLIGHT} in flight. Each row has {_BROKERS_PER_SETUP} brokers, and all "
        f"take short turns in random order. One that is watched is scraped after every {_LOOK_INTERVAL_S:g} s of its "
        f"work. The second row shows the noise.\n\n{markdown([heading, *rows])}"
    )


def _start(stack: contextlib.ExitStack, folder: Path, watcher: str) -> _Watched:
    port = consecutive_ports(1)
    setups: dict[str, dict[str, object]] = {
        "metrics": {"metrics.port": port},
        "console": {"console.enabled": "true", "console.port": port},
    }
    broker = stack.enter_context(BrokerProcess(folder, setups.get(watcher)))
    with ottla.Admin(broker.address) as admin:
        admin.create_topic("t")
    return _Watched(broker, stack.enter_context(Link(broker.port)), (port, "/metrics") if watcher in setups else None)


def _row(name: str, some: list[_Watched], plain: list[_Watched]) -> list[str]:
    cost_us, plain_us = (statistics.fmean(cost for one in each for cost in one.costs_us) for each in (some, plain))
    more = 100 * (cost_us / plain_us - 1)
    verdict = [f"under {TARGET_PERCENT}%", "yes" if more < TARGET_PERCENT else "NO"]
    process = some[0].process
    own, beside = process.memory_info().rss, sum(child.memory_info().rss for child in process.children())
    memory = [f"{own / 1e6:.0f}", f"{beside / 1e6:.0f}" if beside else ""]
    return [name, f"{cost_us:.2f}", f"{more:+.1f}%", *(["", ""] if "nothing" in name else verdict), *memory]
