"""An operator who moves leaders and replicas at the worst of times."""

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import BrokerError, OutcomeUnknown, TimedOut
from ottla.client.records import TopicPartition
from tests.simulation.parts import fault


@fault(1.5)
async def reassign(world, random):
    """To other brokers, more or fewer, or only into another order. A move under way may be cancelled instead."""
    topic, number, state = random.choice(world.partitions())
    count = random.randint(world.budget.copies, min(len(world.machines), 4))
    target = None if state.reassignment and random.random() < 0.5 else random.sample(list(world.machines), count)
    place = TopicPartition(topic.name, number)
    await _ask(world, f"reassign {place} to {target}", lambda admin: admin.reassign(place, target))


@fault()
async def elect(world, random):
    """Makes another replica the preferred one, and has it elected."""
    topic, number, state = random.choice(world.partitions())
    place, order = TopicPartition(topic.name, number), random.sample(state.replicas, len(state.replicas))

    async def request(admin):
        await admin.reassign(place, order)
        await admin.elect_leader(place)

    await _ask(world, f"elect {order[0]} for {place}", request)


async def _ask(world, what, request):
    world.note(what, by="fault")
    options = world.client_options("operator") | {"default_api_timeout_ms": 1500}
    async with AsyncAdmin(_host=world.client_host("operator"), **options) as admin:
        try:
            await request(admin)
        except (BrokerError, OutcomeUnknown, TimedOut) as error:
            world.note(str(error), by="operator")
