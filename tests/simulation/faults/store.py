"""A metadata store that is away, slow, or deaf to some, and that loses its replies."""

from tests.simulation.faults import pick_duration_ms, pick_machine
from tests.simulation.parts import fault
from tests.simulation.store import STORE


@fault()
async def store_outage(world, random):
    names = random.choice(([pick_machine(world, random).name], list(map(str, world.machines.values()))))
    duration_ms = pick_duration_ms(world, random)
    world.note(f"the store is away for {', '.join(names)} for {duration_ms} ms", by="fault")
    with world.links.cut([pair for name in names for pair in ((name, STORE), (STORE, name))]):
        await world.sleep(duration_ms)


@fault()
async def lost_store_replies(world, random):
    await _worsen(world, random, "loses replies", world.store.reply_losses, random.uniform(0.4, 1))


@fault()
async def slow_store(world, random):
    await _worsen(world, random, "is slow", world.store.slowness, random.uniform(50, 300))


async def _worsen(world, random, what, levels, level):
    duration_ms = pick_duration_ms(world, random)
    world.note(f"the store {what} for {duration_ms} ms", by="fault")
    levels.append(level)
    await world.sleep(duration_ms)
    levels.remove(level)
