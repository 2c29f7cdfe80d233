"""Moves replicas between brokers: a plan to look at, and then carrying it out."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

import msgspec

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import Brokers, PartitionDescription
from ottla.client.errors import ClientError
from ottla.client.records import TopicPartition
from ottla.operations import placement
from ottla.operations.errors import OperationError
from ottla.operations.quantities import counted
from ottla.operations.throttles import throttled
from ottla.operations.topics import partitions_of, replica_sizes

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 1.0
# Brokers hear of a move's start and end at different times, so for a while it may seem to be neither.
_MAX_DOUBTFUL_LOOKS = 12


class Move(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    before: Brokers
    after: Brokers
    size_bytes: int  # Of one replica.

    @property
    def topic_partition(self) -> TopicPartition:
        return TopicPartition(self.topic, self.partition)

    @property
    def adding(self) -> Brokers:
        """Empty if only the preferred leader changes."""
        return tuple(broker_id for broker_id in self.after if broker_id not in self.before)


class BrokerShare(msgspec.Struct, frozen=True):
    broker_id: int
    rack: str | None
    replicas_before: int
    replicas_after: int
    leaders_before: int  # Preferred ones.
    leaders_after: int


class MovePlan(msgspec.Struct, frozen=True):
    moves: tuple[Move, ...]
    brokers: tuple[BrokerShare, ...]
    copies: int  # How many replicas are to be copied.
    copy_bytes: int


class Progress(msgspec.Struct, frozen=True):
    finished: int
    moves: int
    copied_bytes: int
    copy_bytes: int
    waiting_for: Brokers  # Brokers that are to get a replica, and do not answer.


async def plan_rebalance(
    admin: AsyncAdmin, topics: Iterable[str] | None = None, broker_ids: Collection[int] | None = None
) -> MovePlan:
    """Spreads those topics, by default all, evenly over those brokers, by default all that are in service."""
    partitions, racks = await _survey(admin, topics)
    for broker_id in sorted(set(broker_ids or ()) - racks.keys()):
        raise OperationError(f"broker {broker_id} is not in service. Start it, or name others: {_ids(racks)}.")
    if broker_ids is None:
        for broker_id in sorted({one for state in partitions.values() for one in state.replicas} - racks.keys()):
            raise OperationError(f"broker {broker_id} holds replicas, and is down. Start it, or drain it first.")
    chosen = {broker_id: rack for broker_id, rack in racks.items() if broker_ids is None or broker_id in broker_ids}
    current = {place: state.replicas for place, state in partitions.items()}
    return await _plan(admin, partitions, racks, await asyncio.to_thread(placement.rebalanced, current, chosen))


async def plan_drain(admin: AsyncAdmin, broker_ids: Collection[int]) -> MovePlan:
    """Takes every replica off those brokers, which may be down."""
    partitions, racks = await _survey(admin, None)
    current = {place: state.replicas for place, state in partitions.items()}
    known = {*racks, *(broker_id for replicas in current.values() for broker_id in replicas)}
    for broker_id in sorted(set(broker_ids) - known):
        raise OperationError(f"broker {broker_id} is not in service and holds nothing. The brokers are {_ids(known)}.")
    return await _plan(admin, partitions, racks, await asyncio.to_thread(placement.drained, current, racks, broker_ids))


async def _survey(
    admin: AsyncAdmin, topics: Iterable[str] | None
) -> tuple[dict[TopicPartition, PartitionDescription], placement.Racks]:
    await _check_still(admin)
    racks = {broker.broker_id: broker.rack for broker in (await admin.describe_cluster()).brokers}
    return partitions_of(await admin.describe_topics(topics)), racks


async def _check_still(admin: AsyncAdmin) -> None:
    if moving := await admin.list_reassignments():
        raise OperationError(
            f"the cluster is still moving {counted(len(moving), 'partition')}. Wait for that, or see "
            "`ottla cluster moves`."
        )


async def _plan(
    admin: AsyncAdmin,
    partitions: Mapping[TopicPartition, PartitionDescription],
    racks: placement.Racks,
    target: placement.Assignment,
) -> MovePlan:
    sizes, moves = replica_sizes(await admin.describe_log_dirs(partial=True)), []
    for place, state in partitions.items():
        if target[place] != state.replicas:
            if state.leader is None:
                raise OperationError(
                    f"{place} has no leader to copy from. Start one of brokers {_ids(state.replicas)}."
                )
            moves.append(Move(*place, state.replicas, target[place], sizes.get((place, state.leader), 0)))
    before, after = [state.replicas for state in partitions.values()], list(target.values())
    replicas = [Counter(broker_id for each in layout for broker_id in each) for layout in (before, after)]
    leaders = [Counter(each[0] for each in layout) for layout in (before, after)]
    shares = tuple(
        BrokerShare(one, racks.get(one), replicas[0][one], replicas[1][one], leaders[0][one], leaders[1][one])
        for one in sorted({*racks, *replicas[0]})
    )
    copy_bytes = sum(move.size_bytes * len(move.adding) for move in moves)
    return MovePlan(tuple(moves), shares, sum(len(move.adding) for move in moves), copy_bytes)


async def carry_out(
    admin: AsyncAdmin,
    plan: MovePlan,
    *,
    bytes_per_second: int | None = None,
    on_progress: Callable[[Progress], object] = lambda progress: None,
) -> None:
    """Returns when the replicas have moved and the preferred ones lead.

    If it fails or is cancelled, it calls off the moves that are unfinished, so that none runs on without its throttle.
    """
    moves = {move.topic_partition: move for move in plan.moves}
    await _check_still(admin)
    now = partitions_of(await admin.describe_topics({place.topic for place in moves}))
    for place, move in moves.items():
        if place not in now or now[place].replicas != move.before:
            raise OperationError(f"{place} has changed since the plan was made. Make a new plan.")
    copies = {place: (move.before, move.adding) for place, move in moves.items() if move.adding}
    async with throttled(admin, copies, bytes_per_second):
        try:
            await admin.reassign_partitions({place: move.after for place, move in moves.items()})
            await _follow(admin, plan, on_progress)
        except BaseException:
            with contextlib.suppress(ClientError):
                await admin.reassign_partitions(dict.fromkeys(copies), partial=True)
            raise
    # A preferred leader that is down or behind is no failure of the move.
    await admin.elect_leaders(moves, partial=True)


async def _follow(admin: AsyncAdmin, plan: MovePlan, on_progress: Callable[[Progress], object]) -> None:
    left = {move.topic_partition: move for move in plan.moves}
    pause_s, doubts = _FIRST_PAUSE_S, Counter[TopicPartition]()
    while left:
        await asyncio.sleep(pause_s)
        pause_s = min(pause_s * 1.5, _LONGEST_PAUSE_S)
        moving = await admin.list_reassignments()
        now = partitions_of(await admin.describe_topics({one.topic for one in left.keys() - moving}, partial=True))
        for place in left.keys() - moving:
            doubts[place] += 1
            if place in now and now[place].replicas == left[place].after:
                del left[place]
            elif doubts[place] > _MAX_DOUBTFUL_LOOKS:
                raise OperationError(f"someone else has cancelled the move of {place}, or deleted it. Make a new plan.")
        folders = await admin.describe_log_dirs({one for move in left.values() for one in move.adding}, partial=True)
        sizes = replica_sizes(folders)
        lacking = sum(
            max(move.size_bytes - sizes.get((place, one), 0), 0) for place, move in left.items() for one in move.adding
        )
        finished, silent = len(plan.moves) - len(left), tuple(sorted(folders.errors))
        on_progress(Progress(finished, len(plan.moves), plan.copy_bytes - lacking, plan.copy_bytes, silent))


def _ids(broker_ids: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(broker_ids)))
