"""Does for a shard's consumer groups what is too slow for a request: matching patterns and assigning large groups."""

import asyncio
from collections.abc import Callable

from ottla.groups.consumer import planning
from ottla.groups.consumer.group import ConsumerGroup
from ottla.groups.effects import Effects, Moment, Steps
from ottla.groups.state import ShardState
from ottla.host.clock import Clock, Pacer
from ottla.host.tasks import Tasks
from ottla.protocol.errors import ErrorCode

# The pause between rounds, in which changes gather: a thousand members that start together cost a few assignments.
REST_MS = 1000


class Planner:
    """Works on one group at a time, in slices, and has a task only while there is work."""

    def __init__(
        self, clock: Clock, tasks: Tasks, state: ShardState, carry_out: Callable[[str, Effects, Moment], ErrorCode]
    ) -> None:
        self._clock, self._tasks, self._state, self._carry_out = clock, tasks, state, carry_out
        self._due: dict[str, None] = {}
        self._task: asyncio.Task[None] | None = None

    def consider(self, group_id: str) -> None:
        state, group = self._state, self._state.consumer_groups.get(group_id)
        if (
            group
            and group.members
            and (planning.needs_matching(state, group) or planning.needs_assigning(state, group))
        ):
            self._due[group_id] = None
            self._task = self._task or self._tasks.spawn(self._work())

    def close(self) -> None:
        if self._task is not None:
            self._task.cancel()

    async def _work(self) -> None:
        while self._due:
            due, self._due, pacer = self._due, {}, Pacer(self._clock)
            for group_id in due:
                if group := self._state.consumer_groups.get(group_id):
                    # A refusal ends only its own rule, and the group comes up again in the next round.
                    for rule in planning.match_patterns, planning.assign:
                        await self._follow(group, rule(self._state, Moment.of(self._clock), group), pacer)
                self._due.pop(group_id, None)
                self.consider(group_id)
                await pacer.breathe()
            await self._clock.sleep(REST_MS)
        self._task = None

    async def _follow(self, group: ConsumerGroup, steps: Steps[None], pacer: Pacer) -> None:
        """Gives up on a group that is emptied, deleted or converted during a pause."""
        if self._is_live(group):
            for effects in steps:
                if effects and self._carry_out(group.group_id, effects, Moment.of(self._clock)):
                    return
                await pacer.breathe()
                if not self._is_live(group):
                    return

    def _is_live(self, group: ConsumerGroup) -> bool:
        return bool(group.members) and self._state.consumer_groups.get(group.group_id) is group
