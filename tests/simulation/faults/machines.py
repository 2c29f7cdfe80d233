"""Brokers that stop, freeze and die, and disks that are slow, full or gone."""

import asyncio
import contextlib

from tests.simulation.faults import pick_duration_ms, pick_machine, pick_machines
from tests.simulation.parts import fault
from tests.simulation.store import STORE


@fault()
async def restart(world, random):
    for machine in pick_machines(world, random):
        world.note(f"stop {machine}", by="fault")
        machine.stop(pick_duration_ms(world, random))


@fault(1.5)
async def kill(world, random):
    await asyncio.gather(*(_crash(world, random, machine, False) for machine in pick_machines(world, random)))


@fault(2)
async def power_cut(world, random):
    budget = world.budget

    async def cut(machine):
        if not (budget.is_power_cut_harmless or budget.may_lose_data(machine)):
            return False
        with contextlib.nullcontext() if budget.is_power_cut_harmless else budget.losing_data(machine):
            downtime_ms = await _crash(world, random, machine, True)
        peers = [*map(str, world.machines.values()), *world.clients, STORE]
        with world.links.cut([(machine.name, peer) for peer in peers]):  # Nobody is told that its connections are gone.
            await world.sleep(downtime_ms)
        return True

    return any(await asyncio.gather(*map(cut, pick_machines(world, random))))


async def _crash(world, random, machine, power_loss):
    """At once, or in the middle of what it next does on its disk."""
    downtime_ms, disk = pick_duration_ms(world, random), machine.disk
    what = f"{'cut the power of' if power_loss else 'kill'} {machine}"
    if random.random() < 0.3:
        operation = random.randint(1, 20)
        world.note(f"{what} within {operation} disk operations", by="fault")
        machine.crash(downtime_ms, power_loss=power_loss, at_operation=operation)
        await world.sleep(500)
    if not disk.is_crashed:
        world.note(what, by="fault")
        machine.crash(downtime_ms, power_loss=power_loss)
    return downtime_ms


@fault()
async def empty_disk(world, random):
    if not world.budget.may_lose_data(machine := pick_machine(world, random)):
        return False
    with world.budget.losing_data(machine):
        world.note(f"replace the disk of {machine}", by="fault")
        machine.replace_disk(pick_duration_ms(world, random))
    return True


@fault(1.5)
async def pause(world, random):
    if (process := pick_machine(world, random).process) is None:
        return False
    duration_ms = pick_duration_ms(world, random)
    world.note(f"pause {process.name} for {duration_ms} ms", by="fault")
    process.pause()
    await world.sleep(duration_ms)
    process.resume()
    return True


@fault(0.5)
async def slow_disk(world, random):
    machine, duration_ms = pick_machine(world, random), pick_duration_ms(world, random)
    world.note(f"slow the disk of {machine} for {duration_ms} ms", by="fault")
    machine.slowness.append(delay_ms := random.uniform(20, 100))
    await world.sleep(duration_ms)
    machine.slowness.remove(delay_ms)


@fault(0.5)
async def full_disk(world, random):
    machine, duration_ms = pick_machine(world, random), pick_duration_ms(world, random)
    world.note(f"fill the disk of {machine} for {duration_ms} ms", by="fault")
    with machine.full_disk():
        await world.sleep(duration_ms)
