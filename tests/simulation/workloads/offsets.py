"""Groups that commit offsets: what was acknowledged is there at the end, through any change of coordinator."""

import itertools

from ottla.client.cluster import Cluster
from ottla.client.config import ClientConfig
from ottla.client.errors import OutcomeUnknown, TimedOut
from ottla.client.group_offsets import GroupOffsets
from ottla.client.records import Position, TopicPartition
from tests.simulation.parts import Workload

PLACE = TopicPartition("records", 0)


class Offsets(Workload):
    """It moves on to a new group every few commits, as each commit would hide the loss of the one before."""

    chance = 0.5
    is_extra = True

    async def prepare(self):
        world = self.world
        self.config = ClientConfig(**world.client_options("committer") | {"default_api_timeout_ms": 3000})
        self.cluster = Cluster(world.client_host("committer"), self.config)
        self.possible = {}  # For each group, the offsets that it may end with. None stands for no commit.
        self.late = {}  # Those of them that may still be on their way in a request that was given up.
        await GroupOffsets(self.cluster, "first").fetch([PLACE])

    async def run(self):
        world, offsets = self.world, itertools.count()
        while world.is_stormy:
            group = GroupOffsets(self.cluster, name := f"group{len(self.possible)}")
            self.possible[name], self.late[name] = [None], []
            for _ in range(self.random.randint(1, 2)):
                await world.sleep(self.random.uniform(0, 400))
                await world.stirred(1000)
                await self._commit(group, name, next(offsets))

    async def _commit(self, group, name, offset):
        world, began_ms = self.world, self.world.scheduler.now_ms
        try:
            await group.commit({PLACE: Position(offset)})
        except OutcomeUnknown:
            world.note(f"{name} may have committed {offset}", by="committer")
        except TimedOut:
            return
        else:
            world.note(f"{name} has committed {offset}", by="committer")
            self.possible[name] = [offset]
        if world.scheduler.now_ms - began_ms >= self.config.retry_backoff_ms:  # Time enough for a second attempt.
            self.late[name].append(offset)

    async def verify(self):
        await GroupOffsets(self.cluster, "last").commit({PLACE: Position(0)})
        for name, possible in self.possible.items():
            position = (await GroupOffsets(self.cluster, name).fetch([PLACE])).get(PLACE)
            if (offset := position and position.offset) not in possible + self.late[name]:
                self.world.fail("commit lost", f"{name} is at {offset}, and {possible[0]} was acknowledged")
