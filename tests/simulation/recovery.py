"""What it means for the cluster to be whole, and how long it may take to get there once nothing is in its way."""

from tests.simulation.trace import describe_partition

RECOVERY_MS = 15_000

_POLL_MS = 50


async def until_recovered(world):
    async def find_lack():
        return next(_lacks(world), None)

    await until(world, "no recovery", find_lack)


async def until(world, kind, find_lack):
    """Fails the run as `kind` unless `await find_lack()` comes to say that nothing is lacking."""
    deadline_ms = world.scheduler.now_ms + RECOVERY_MS
    while lack := await find_lack():
        if world.scheduler.now_ms > deadline_ms:
            world.fail(kind, f"after {RECOVERY_MS} ms without a fault, {lack}")
        await world.sleep(_POLL_MS)


def _lacks(world):
    image = world.image
    for machine in world.machines.values():
        if not (machine.is_registered and image.is_active(machine.broker_id)):
            yield f"{machine} is not active"
        elif machine.is_stopping:
            yield f"{machine} has not finished stopping"
        elif machine.services.image.revision != image.revision:
            yield f"{machine} acts on revision {machine.services.image.revision} of {image.revision}"
    if not image.is_active(image.controller_id):
        yield "there is no controller"
    for topic, number, state in world.partitions():
        if sorted(state.isr) != sorted(state.replicas) or state.leader not in state.isr or state.reassignment:
            yield describe_partition(topic, number, state)
    for machine in world.machines.values():
        yield from _lacks_of(machine, world)


def _lacks_of(machine, world):
    assigned = [f"{topic.name}-{n}" for topic, n, state in world.partitions() if machine.broker_id in state.replicas]
    for held in (list(map(str, machine.partitions.values())), machine.partition_folders()):
        if sorted(held) != sorted(assigned):
            yield f"{machine} holds {sorted(held)}, and is assigned {sorted(assigned)}"
    for key, partition in machine.partitions.items():
        committed_offset = world.ledger.partitions[key].end_offset
        if not partition.high_watermark == partition.log.end_offset == committed_offset:
            marks = f"high watermark {partition.high_watermark} and end {partition.log.end_offset}"
            yield f"{partition} on {machine} has {marks}, and all before {committed_offset} is committed"
