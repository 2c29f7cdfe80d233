"""Links that carry nothing, in one direction or both, and connections that break."""

from tests.simulation.faults import pick_duration_ms, pick_machine
from tests.simulation.parts import fault
from tests.simulation.store import STORE


@fault(1.5)
async def isolate(world, random):
    """A broker loses the other brokers and the store, but not its clients, so it may go on as if it still led."""
    machine = pick_machine(world, random)
    await _cut(world, random, machine.name, [*_brokers_but(world, machine), STORE])


@fault(1.5)
async def partition(world, random):
    machine = pick_machine(world, random)
    peers = [*_brokers_but(world, machine), *world.clients]
    await _cut(world, random, machine.name, random.sample(peers, random.randint(1, len(peers))))


@fault()
async def reset(world, random):
    name = random.choice((pick_machine(world, random).name, random.choice(world.clients)))
    world.note(f"reset the connections of {name}", by="fault")
    world.links.reset(name)


def _brokers_but(world, machine):
    return [other.name for other in world.machines.values() if other is not machine]


async def _cut(world, random, name, peers):
    outward, inward = [(name, peer) for peer in peers], [(peer, name) for peer in peers]
    arrow, pairs = random.choice((("->", outward), ("<-", inward), ("<->", outward + inward)))
    duration_ms = pick_duration_ms(world, random)
    world.note(f"cut {name} {arrow} {', '.join(peers)} for {duration_ms} ms", by="fault")
    with world.links.cut(pairs):
        await world.sleep(duration_ms)
