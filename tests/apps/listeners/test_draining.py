"""Stops and rebalances finish what has started, and neither lose nor repeat a record."""

import asyncio
import contextlib
import threading

import pytest

import ottla
from ottla.apps.listeners import session
from ottla.apps.listeners.shift import Shift
from ottla.testing import Cluster
from tests.apps.listeners.site import Site
from tests.support.waiting import wait_until


async def test_stop_fills_the_gaps_and_starts_nothing_beyond_them(site, runner, monkeypatch):
    app, seen, gate, wind_down = site.app(), [], asyncio.Event(), Shift.wind_down
    monkeypatch.setattr(Shift, "wind_down", lambda shift: (wind_down(shift), gate.set()))
    site.create()
    site.fill(["a0", "a1", "b2", "a3", "a4"], key=lambda value: value[0])

    @site.listener(app, order="key", concurrency=2, commit_interval=3600)
    async def work(value: str):
        if value == "a0":
            await gate.wait()
        seen.append(value)
        if value == "b2":
            serving.cancel()

    serving = asyncio.create_task(app.serve())
    with pytest.raises(asyncio.CancelledError):
        await serving
    assert (seen, site.committed()) == (["b2", "a0", "a1"], 3)
    assert asyncio.all_tasks() == {asyncio.current_task()}


def test_stop_does_not_wait_for_a_retry(site):
    app, calls = site.app(drain_timeout=3600), []
    site.create()
    site.fill([1, 0, 1])

    @site.listener(app, retries=[3600])
    def work(number: int):
        calls.append(number)
        return 1 / number

    with app:
        wait_until(lambda: 0 in calls, "the failure")
    assert (calls, site.committed(), site.read(site.dlt)) == ([1, 0], 1, [])


@pytest.mark.parametrize("kind", ["blocks", "swallows its cancellation"])
def test_handler_that_outlasts_the_drain_is_not_committed(site, kind, caplog):
    app, entered, gate = site.app(drain_timeout=0.05), threading.Event(), threading.Event()
    site.create()
    site.fill([0, 1])

    def block(number: int):
        if number:
            entered.set()
            gate.wait()

    async def swallow(number: int):
        if number:
            entered.set()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    site.listener(app)(block if kind == "blocks" else swallow)
    with app:
        entered.wait(60)
    gate.set()
    assert site.committed() == 1
    assert "unfinished after drain_timeout" in caplog.text


@pytest.mark.parametrize(
    "options",
    [{}, {"partition_assignment_strategy": "range"}, {"group_protocol": "consumer"}],
    ids=["cooperative", "eager", "consumer"],
)
@pytest.mark.parametrize("exactly_once", [False, True])
def test_rebalances_keep_each_keys_order_and_repeat_nothing(site, options, exactly_once):
    seen, workers, is_slow, total = [], set(), True, 2000
    site.create(4)
    site.create(topic=site.out)
    site.fill(range(total), key=lambda number: number % 23)

    def worker(name):
        app = site.app(**options)
        style = {"exactly_once": True} if exactly_once else {"order": "key", "commit_interval": 3600}

        @site.listener(app, concurrency=4, **style)
        async def work(number: int, out: ottla.Outbox):
            pause_s = 0.02 if len(seen) < total // 2 else 0.5  # Work is left, however late the second worker comes.
            await asyncio.sleep(pause_s if is_slow else 0)
            seen.append(number)
            workers.add(name)
            out.send(site.out, number)

        return app

    with worker("first"):
        wait_until(lambda: seen, "the first worker")
        with worker("second"):
            wait_until(lambda: "second" in workers or len(seen) == total, "the second worker")
        is_slow = False
        wait_until(lambda: len(seen) >= total, "the rest")
    assert workers == {"first", "second"}
    assert site.committed() == total
    for numbers in (seen, [int(record.value) for record in site.read(site.out)]):
        assert sorted(numbers, key=lambda n: n % 23) == sorted(range(total), key=lambda n: n % 23)


def test_stop_with_the_broker_down_ends_and_says_what_it_could_not_commit(monkeypatch, caplog):
    monkeypatch.setattr(session, "_LAST_COMMIT_MS", 50)
    monkeypatch.setattr(session, "_FAREWELL_S", 0.05)
    with Cluster(1) as cluster, Site(cluster.bootstrap_servers) as site:
        app, seen = site.app(), []
        site.create()
        site.fill([1])
        site.listener(app, commit_interval=3600)(lambda value: seen.append(value))
        with app:
            wait_until(lambda: seen, "the record")
            cluster.kill()
        cluster.restart()
        assert site.committed() == 0
    assert "could not make its last commit" in caplog.text
