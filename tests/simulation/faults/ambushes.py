"""Faults that watch a partition, to strike or to end at the moment when that does most harm."""

from tests.simulation.faults import pick_duration_ms
from tests.simulation.parts import fault
from tests.simulation.store import STORE

_PATIENCE_MS = 2500
_POLL_MS = 100


@fault(2)
async def ambush(world, random):
    """The leader is left in doubt about the change, and the replica that joined the ISR last stops hearing from it."""
    if (state := await _next_change(world)) is None:
        return False
    leader, duration_ms = world.machines[state.leader], pick_duration_ms(world, random)
    pairs = [(STORE, leader.name), (leader.name, world.machines[state.isr[-1]].name)]
    world.note(f"cut {STORE} -> {leader} -> {pairs[1][1]} for {duration_ms} ms", by="fault")
    with world.links.cut(pairs):
        await world.sleep(duration_ms)
    return True


@fault()
async def kill_again(world, random):
    """A leader that lasts a few writes leaves an epoch that only some of the logs have."""
    if (state := await _next_change(world)) is None:
        return False
    await world.sleep(random.uniform(0, 30) * world.plan.network_delay_ms)
    world.note(f"kill {world.machines[state.leader]}", by="fault")
    world.machines[state.leader].crash(pick_duration_ms(world, random))
    return True


@fault()
async def usurp(world, random):
    """A leader hears only from clients until its successor has committed something, and so comes back a zombie."""
    topic, number, state = random.choice(world.partitions())
    if (leader := world.machines.get(state.leader)) is None or len(state.isr) < 2:
        return False
    committed, peers = world.ledger.partitions[topic.topic_id, number], [STORE, *map(str, world.machines.values())]
    world.note(f"cut {leader} off until another has led {topic.name}-{number}", by="fault")
    with world.links.cut([pair for peer in peers for pair in ((leader.name, peer), (peer, leader.name))]):
        for _ in range(0, world.plan.session_timeout_ms + _PATIENCE_MS, _POLL_MS):
            await world.sleep(_POLL_MS)
            if (last := committed.records.get(committed.end_offset - 1)) and last.leader_epoch > state.leader_epoch:
                break
    return True


async def _next_change(world):
    """The new state of a partition that has a leader, or None if it takes too long."""
    known = {(topic.topic_id, number): state for topic, number, state in world.partitions()}
    deadline_ms = world.scheduler.now_ms + _PATIENCE_MS
    while (left_ms := deadline_ms - world.scheduler.now_ms) > 0:
        await world.stirred(left_ms)
        for topic, number, state in world.partitions():
            if state.isr and state != known.get((topic.topic_id, number)):
                return state
    return None
