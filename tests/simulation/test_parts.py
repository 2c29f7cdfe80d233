"""The simulator's own parts do what a fault takes them to do."""

import asyncio
from random import Random

import pytest

from ottla.replication.replicas import Replicas
from tests.simulation import run
from tests.simulation.loop import Process, Scheduler
from tests.simulation.network import Links, MemoryNetwork
from tests.simulation.plan import draw_plan


@pytest.fixture
def scheduler():
    yield (scheduler := Scheduler())
    scheduler.unwind()


def test_a_paused_process_catches_up_and_a_killed_one_runs_not_even_a_finally(scheduler):
    outside, inside, times = Process(scheduler, "outside"), Process(scheduler, "inside"), []

    async def tick():
        try:
            while True:
                await asyncio.sleep(1)
                times.append(round(scheduler.now_ms))
        finally:
            times.append("finally")

    inside.create_task(tick())
    for at_ms, action in ((1500, inside.pause), (4200, inside.resume), (5500, inside.kill)):
        outside.after(at_ms, action)
    scheduler.run(1000)
    assert times == [1000, 4200, 5200]


def test_a_loop_that_never_yields_fails_its_seed_and_says_where(monkeypatch):
    def spin(*_):
        while True:
            pass

    monkeypatch.setattr(run, "_MAX_CPU_S", 0.1)
    monkeypatch.setattr(run, "draw_plan", lambda random, _: draw_plan(random, brokers=1))
    monkeypatch.setattr(Replicas, "apply", spin)
    kind, message = run.simulate(0).violation
    assert (kind, "in spin" in message) == ("busy loop", True)


class Collector(asyncio.BufferedProtocol):
    def __init__(self):
        self.received, self._space = bytearray(), bytearray(7)

    def connection_made(self, transport):
        self.transport = transport

    def get_buffer(self, sizehint):
        return memoryview(self._space)

    def buffer_updated(self, nbytes):
        self.received += self._space[:nbytes]


def test_a_link_that_is_cut_one_way_holds_those_bytes_back_and_keeps_their_order(scheduler):
    process, links, near, far = Process(scheduler, ""), Links(Random(0), 1), Collector(), Collector()

    async def talk():
        await (await MemoryNetwork(links, process, "far").listen("", 1, lambda: far, 1)).start()
        await MemoryNetwork(links, process, "near").connect("far", 1, lambda: near)
        await process.sleep(1)
        with links.cut([("near", "far")]):
            for number in range(100):
                near.transport.write(bytes([number, number]))
                far.transport.write(bytes([number, number]))
            await process.sleep(1000)
            return bytes(far.received), bytes(near.received)

    talking, sent = process.create_task(talk()), bytes(sorted([*range(100)] * 2))
    scheduler.run(10_000)
    assert (talking.result(), far.received) == ((b"", sent), sent)
