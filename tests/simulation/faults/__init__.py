"""Each Fault in a file of this folder is part of the simulation. One that finds nothing to do returns False."""


def pick_machine(world, random):
    """Leaders and the controller more often than the others."""
    leaders = [state.leader for _, _, state in world.partitions()]
    chosen = random.choice(random.choice((leaders, leaders, [world.image.controller_id], [None], [None])) or [None])
    return world.machines.get(chosen) or random.choice(list(world.machines.values()))


def pick_machines(world, random):
    """Mostly one, and sometimes several or all at the same instant."""
    machines = list(world.machines.values())
    if random.random() < 0.8:
        return [pick_machine(world, random)]
    return random.sample(machines, random.choice((len(machines), random.randint(1, len(machines)))))


def pick_duration_ms(world, random):
    """Too short to be noticed, or about as long as a timeout, or long enough for the cluster to act on it."""
    low, high = random.choice(((0, 0.1), (0.1, 0.9), (0.9, 1.6)))
    return round(random.uniform(low, high) * world.plan.session_timeout_ms)
