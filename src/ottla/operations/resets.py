"""Moves a group's offsets, to where Kafka's tool would: a plan to look at, and then its application."""

import time
from collections.abc import Mapping
from typing import Literal

import msgspec

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import BrokerError
from ottla.client.records import TopicPartition
from ottla.operations.errors import OperationError
from ottla.operations.quantities import counted
from ottla.operations.topics import Extent, Selection, merged_selection, read_extents, select_partitions
from ottla.protocol.errors import ErrorCode


class Goal(msgspec.Struct, frozen=True):
    """Where to. `amount` is the offset, the shift, the time since 1970 in ms, or the duration before now in ms."""

    kind: Literal["earliest", "latest", "current", "offset", "shift", "time", "duration"]
    amount: int = 0


class OffsetChange(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    old_offset: int | None
    new_offset: int
    start_offset: int
    end_offset: int
    asked_offset: int  # Differs from the new one if it lies outside the log.


class ResetPlan(msgspec.Struct, frozen=True):
    group_id: str
    state: str | None  # None if there is no such group yet.
    members: int
    changes: tuple[OffsetChange, ...]

    def check_idle(self) -> None:
        if self.members:
            raise OperationError(
                f"group {self.group_id!r} is {self.state} with {counted(self.members, 'member')}, which would "
                "overwrite the new offsets. Stop its consumers first."
            )


async def plan_reset(
    admin: AsyncAdmin, group_id: str, goal: Goal | Mapping[TopicPartition, int], topics: Selection | None = None
) -> ResetPlan:
    """Changes nothing. The goal may also be an offset for each partition, as from a file.

    By default it covers those partitions, or else all for which the group has an offset.
    """
    state, members = await _state(admin, group_id)
    current = {place: one.offset for place, one in (await admin.list_group_offsets([group_id]))[group_id].items()}
    if topics is None:
        known = current if isinstance(goal, Goal) else goal
        topics = merged_selection((place.topic, [place.partition]) for place in known)
    places = [place for place in await select_partitions(admin, topics) if isinstance(goal, Goal) or place in goal]
    if not places:
        if state is None and isinstance(goal, Goal):
            raise BrokerError(ErrorCode.GROUP_ID_NOT_FOUND, f"group {group_id!r}", "Check its name, or name a topic.")
        raise OperationError(f"there is no offset of group {group_id!r} to reset. Name the topics that it reads.")
    extents = await read_extents(admin, places)
    asked = await _asked_offsets(admin, goal, extents, current) if isinstance(goal, Goal) else goal
    changes = []
    for place, extent in extents.items():
        # A look-up by time may find a record that came after the end was read, and "current" moves nothing.
        is_exact = isinstance(goal, Goal) and goal.kind in ("current", "time", "duration")
        new = asked[place] if is_exact else min(max(asked[place], extent.start_offset), extent.end_offset)
        changes.append(
            OffsetChange(*place, current.get(place), new, extent.start_offset, extent.end_offset, asked[place])
        )
    return ResetPlan(group_id, state, members, tuple(changes))


async def apply_reset(admin: AsyncAdmin, plan: ResetPlan) -> None:
    state, members = await _state(admin, plan.group_id)
    msgspec.structs.replace(plan, state=state, members=members).check_idle()
    offsets = {TopicPartition(change.topic, change.partition): change.new_offset for change in plan.changes}
    await admin.alter_group_offsets(plan.group_id, offsets)


async def _state(admin: AsyncAdmin, group_id: str) -> tuple[str | None, int]:
    try:
        group = (await admin.describe_groups([group_id]))[group_id]
    except BrokerError as error:
        if error.code == ErrorCode.GROUP_ID_NOT_FOUND:
            return None, 0
        raise
    return group.state, len(group.members)


async def _asked_offsets(
    admin: AsyncAdmin, goal: Goal, extents: Mapping[TopicPartition, Extent], current: Mapping[TopicPartition, int]
) -> Mapping[TopicPartition, int]:
    ends = {place: extent.end_offset for place, extent in extents.items()}
    match goal.kind:
        case "earliest":
            return {place: extent.start_offset for place, extent in extents.items()}
        case "latest":
            return ends
        case "current":
            return {place: current.get(place, end) for place, end in ends.items()}
        case "offset":
            return dict.fromkeys(extents, goal.amount)
        case "shift":
            for place in extents:
                if place not in current:
                    raise OperationError(
                        f"the group has no offset for {place} to shift. Reset it to a place or a time."
                    )
            return {place: current[place] + goal.amount for place in extents}
        case "time" | "duration":
            at_ms = goal.amount if goal.kind == "time" else time.time_ns() // 1_000_000 - goal.amount
            found = await admin.list_offsets(extents, max(at_ms, 0))
            return {place: ends[place] if offset < 0 else offset for place, offset in found.items()}
