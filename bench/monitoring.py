"""Measures what being watched costs a broker: CPU for a one-record produce, and memory with the console."""

import contextlib
import http.client
import statistics
import time
from pathlib import Path

import psutil

import ottla
from bench.frames import Writer
from bench.link import Link
from bench.report import markdown
from tests.support.processes import HOST, BrokerProcess, free_ports
from tests.support.waiting import wait_until

TARGET_PERCENT = 3
_IN_FLIGHT = 5
_BURSTS_PER_TURN = 400
_TURNS_PER_ROUND = 25
_MAX_SECONDS = 40
_LOOK_INTERVAL_S = 2  # Prometheus usually asks every 15 s, and a page of the console this often.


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
    metrics, console = free_ports(2)
    setups: dict[str, tuple[dict[str, object], tuple[int, str] | None]] = {
        "nothing": ({}, None),
        "nothing, a second broker": ({}, None),
        "metrics": ({"metrics.port": metrics}, (metrics, "/metrics")),
        "console": ({"console.enabled": "true", "console.port": console}, (console, "/metrics")),
    }
    with contextlib.ExitStack() as stack:
        watched = {}
        for number, (name, (settings, page)) in enumerate(setups.items()):
            broker = stack.enter_context(BrokerProcess(folder / str(number), settings))
            with ottla.Admin(broker.address) as admin:
                admin.create_topic("t")
            watched[name] = one = _Watched(broker, stack.enter_context(Link(broker.port)), page)
            wait_until(one.look, f"the {name}", interval_s=0.1)
            one.take_turn()
            one.costs_us.clear()
        deadline_s, order = time.monotonic() + _MAX_SECONDS, list(watched.values())
        for _ in range(rounds * _TURNS_PER_ROUND):
            order.append(order.pop(0))
            for one in order:
                one.take_turn()
            if time.monotonic() > deadline_s:
                break
        rows = [_row(name, one, watched["nothing"]) for name, one in watched.items()]
    heading = ["watched by", "CPU µs/request", "more", "target", "met", "broker MB", "console MB"]
    return (
        f"Monitoring: one-record produces, {_IN_FLIGHT} in flight, to brokers that take short turns. Each is scraped "
        f"after every {_LOOK_INTERVAL_S} s of its work. The second broker shows the noise.\n\n"
        f"{markdown([heading, *rows])}"
    )


def _row(name: str, one: _Watched, plain: _Watched) -> list[str]:
    cost_us = statistics.fmean(one.costs_us)
    more = 100 * (cost_us / statistics.fmean(plain.costs_us) - 1)
    verdict = (
        ["", ""]
        if name.startswith("nothing")
        else [f"under {TARGET_PERCENT}%", "yes" if more < TARGET_PERCENT else "NO"]
    )
    own, beside = one.process.memory_info().rss, sum(child.memory_info().rss for child in one.process.children())
    return [
        name,
        f"{cost_us:.2f}",
        f"{more:+.1f}%",
        *verdict,
        f"{own / 1e6:.0f}",
        f"{beside / 1e6:.0f}" if beside else "",
    ]
