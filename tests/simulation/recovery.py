"""What it means for the cluster to be whole, and how long it may take to get there once nothing is in its way."""

from tests.simulation.trace import describe_partition

RECOVERY_MS = 15_000

_POLL_MS = 50


async def until_recovered(world):
    deadline_ms = world.scheduler.now_ms + RECOVERY_MS
    while lack := next(_lacks(world), None):
        if world.scheduler.now_ms > deadline_ms:
            world.fail("no recovery", f"after {RECOVERY_MS} ms without a fault, {lack}")
        await world.sleep(_POLL_MS)


def _lacks(world):
    image = world.image
    for machine in world.machines.values():
        if not (machine.is_registered and image.is_active(machine.broker_id)):
            yield f"{machine} is not active"
        elif machine.services.image.revision != image.revision:
            yield f"{machine} acts on revision {machine.services.image.revision} of {image.revision}"
    if not image.is_active(image.controller_id):
        yield "there is no controller"
    for topic, number, state in world.partitions():
        if sorted(state.isr) != sorted(state.replicas) or state.leader not in state.isr or state.reassignment:
            yield describe_partition(topic, number, state)
        key = (topic.topic_id, number)
        for machine in world.machines.values():
            partition = machine.partitions.get(key)
            if (partition is not None) != (machine.broker_id in state.replicas):
                yield f"{machine} {'still has' if partition else 'lacks'} {topic.name}-{number}"
            elif partition and not partition.high_watermark == partition.log.end_offset == world.ledger.end_of(key):
                marks = f"high watermark {partition.high_watermark} and end {partition.log.end_offset}"
                yield f"{partition} on {machine} has {marks}, and {world.ledger.end_of(key)} records are committed"
