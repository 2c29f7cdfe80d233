"""Measures how fast a listener drains one partition through a handler that waits 10 ms, with each key in order."""

import asyncio
import random
import statistics
import time
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

import ottla
from bench.clients import broker
from bench.report import markdown
from ottla.host.loop import fastest_loop

TARGET_PER_S = 5000
WAIT_S = 0.01
_KEYS = 1000
_TOPIC = "backlog"


class Event(msgspec.Struct):
    account: int
    number: int  # Counts up within its account.
    padding: str


class Setup(NamedTuple):
    order: Literal["partition", "key"]
    concurrency: int
    records: int


_SETUPS = [Setup("partition", 1, 100), Setup("key", 64, 10_000), Setup("key", 256, 50_000)]


def report(folder: Path, rounds: int) -> str:
    rates: dict[Setup, list[float]] = {setup: [] for setup in _SETUPS}
    with broker(folder) as servers:
        _fill(servers, max(setup.records for setup in _SETUPS))
        for number in range(rounds):
            for setup in _SETUPS:
                with asyncio.Runner(loop_factory=fastest_loop) as runner:
                    rates[setup].append(runner.run(_drain(servers, f"bench-{number}-{setup.concurrency}", setup)))
    rows = [["order", "concurrency", "records/s", "ratio", "target", "met"]]
    for setup, figures in rates.items():
        median, spread = statistics.median(figures), f"({min(figures):,.0f} to {max(figures):,.0f})"
        ratio = median / statistics.median(rates[_SETUPS[0]])
        verdict = [f"at least {TARGET_PER_S:,}", "yes" if median >= TARGET_PER_S else "NO"]
        row = [setup.order, str(setup.concurrency), f"{median:,.0f} {spread}", f"{ratio:.3g}x"]
        rows.append(row + (verdict if setup is _SETUPS[-1] else ["", ""]))
    return (
        f"Listener: one partition with {_KEYS:,} keys in random order, through an async handler that waits "
        f"{WAIT_S * 1000:g} ms, from its start until the offsets are committed. Each key's order is checked."
        f"\n\n{markdown(rows)}"
    )


def _fill(servers: str, count: int) -> None:
    choose, numbers = random.Random(0), [0] * _KEYS
    with ottla.Admin(servers) as admin:
        admin.create_topic(_TOPIC, 1)
    with ottla.Producer(servers, key_serializer=str, value_serializer=Event) as producer:
        for _ in range(count):
            account = choose.randrange(_KEYS)
            producer.send(_TOPIC, Event(account, numbers[account], "x" * 60), key=str(account))
            numbers[account] += 1


async def _drain(servers: str, group_id: str, setup: Setup) -> float:
    """Records a second. A handler that starts before the one ahead of it has ended fails the run."""
    app, finished, total = ottla.App(servers), [0] * _KEYS, 0

    @app.listener(_TOPIC, group_id=group_id, concurrency=setup.concurrency, order=setup.order, dead_letter=False)
    async def handle(event: Event) -> None:
        nonlocal total
        if event.number != finished[event.account]:
            raise AssertionError(f"{event} is out of order")
        await asyncio.sleep(WAIT_S)
        finished[event.account] += 1
        if (total := total + 1) == setup.records:
            app.stop()

    started = time.perf_counter()
    await app.serve()
    seconds = time.perf_counter() - started
    async with ottla.AsyncAdmin(servers) as admin:
        (committed,) = (await admin.list_group_offsets([group_id]))[group_id].values()
    if committed.offset != total:
        raise AssertionError(f"{total} records were handled, and {committed.offset} committed")
    return total / seconds
