"""Measures how soon a large group settles, under each protocol: when all join at once, and when one comes or goes.

A member hears of a change only by its next heartbeat, so with the default intervals of 3 s and 5 s no broker could
settle a group in 3 s. Both are shortened here, and nothing else is changed.
"""

import asyncio
import shutil
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import psutil

from bench.link import Link, check
from bench.report import markdown
from bench.scale.consumers import HEARTBEAT_INTERVAL_MS, TOPIC, ClassicMember, ConsumerMember, Ledger, Member
from ottla.host.loop import fastest_loop
from ottla.protocol.apis import CREATE_TOPICS, FIND_COORDINATOR
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from tests.support.processes import BrokerProcess
from tests.support.waiting import wait_until

MEMBERS = 500
PARTITIONS_PER_MEMBER = 4
TARGET_S = 3

_PROTOCOLS: dict[str, type[Member]] = {"classic": ClassicMember, "consumer": ConsumerMember}
_SETTINGS = {f"group.consumer.{key}heartbeat.interval.ms": HEARTBEAT_INTERVAL_MS for key in ("", "min.")}
_QUIET_S = 1.1 * HEARTBEAT_INTERVAL_MS / 1000  # Every member has been heard from again, and nothing has moved.
_PATIENCE_S = 60

Figures = dict[str, tuple[float, float]]  # By event: the seconds to settle, and the broker's CPU seconds meanwhile.


def report(folder: Path, rounds: int, members: int = MEMBERS) -> str:
    measured = defaultdict(list)
    for number in range(rounds):
        for size in (members // 10, members):
            for protocol, figures in _measure(folder / "broker", size).items():
                for event, figure in figures.items():
                    measured[protocol, event, size].append(figure)
                described = ", ".join(f"{event} {seconds:.2f} s" for event, (seconds, _) in figures.items())
                print(f"round {number + 1}  {size:,} members  {protocol}  {described}", file=sys.stderr)
    rows = [["protocol", "event", "members", "partitions", "median s", "worst s", "broker's CPU ms", "target", "met"]]
    for (protocol, event, size), pairs in sorted(measured.items()):
        seconds, cpu_s = zip(*pairs, strict=True)
        sizes = [f"{size:,}", f"{size * PARTITIONS_PER_MEMBER:,}"]
        times = [f"{statistics.median(seconds):.2f}", f"{max(seconds):.2f}", f"{statistics.median(cpu_s) * 1e3:,.0f}"]
        verdict = [f"worst at most {TARGET_S}", "yes" if max(seconds) <= TARGET_S else "NO"]
        rows.append([protocol, event, *sizes, *times, *verdict])
    title = f"Until every partition has one owner, with a heartbeat every {HEARTBEAT_INTERVAL_MS} ms"
    return f"{title}, in {rounds} rounds.\n\n{markdown(rows)}"


def _measure(folder: Path, size: int) -> dict[str, Figures]:
    with BrokerProcess(folder, _SETTINGS) as broker, Link(broker.port) as link:
        request = CreateTopicsRequest([NewTopic(TOPIC, size * PARTITIONS_PER_MEMBER, 1)], 60_000)
        check(link.call(CREATE_TOPICS, 4, request).topics[0].error_code)
        wait_until(
            lambda: not link.call(FIND_COORDINATOR, 3, FindCoordinatorRequest("any")).error_code, "a coordinator"
        )
        with asyncio.Runner(loop_factory=fastest_loop) as runner:
            figures = {protocol: runner.run(_rebalance(broker, protocol, size)) for protocol in _PROTOCOLS}
    shutil.rmtree(folder)
    return figures


async def _rebalance(broker: BrokerProcess, protocol: str, size: int) -> Figures:
    ledger, process = Ledger(protocol, size * PARTITIONS_PER_MEMBER), psutil.Process(broker.process.pid)
    members = [_PROTOCOLS[protocol](ledger) for _ in range(size + 1)]

    async def settle(member_count: int) -> tuple[float, float]:
        cpu_before_s, started = sum(process.cpu_times()[:2]), time.perf_counter()
        while time.perf_counter() < max(started, ledger.changed_at_s) + _QUIET_S or not ledger.is_settled(member_count):
            assert time.perf_counter() - started < _PATIENCE_S, f"the group did not settle:\n{broker.log}"
            await asyncio.sleep(0.01)
        return ledger.changed_at_s - started, sum(process.cpu_times()[:2]) - cpu_before_s

    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(member.run(broker.port)) for member in members[:size]]
        figures = {"all join": await settle(size)}
        running.append(tasks.create_task(members[size].run(broker.port)))
        figures["one joins"] = await settle(size + 1)
        members[0].is_leaving.set()
        figures["one leaves"] = await settle(size)
        for task in running:
            task.cancel()
    return figures
