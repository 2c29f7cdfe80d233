"""Who may lead a partition. Every change to a partition passes through here, which settles that.

The invariant: each member of the ISR, and each eligible replica, holds every committed record.
"""

import functools
import itertools
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from ottla.metadata.changes import Draft, PartitionsChanged
from ottla.metadata.image import NO_BROKER, Brokers, ClusterImage, LogPosition, PartitionState, Policy, TopicImage

# What a replica whose log is damaged reports as its last epoch: it has answered, but cannot lead.
DAMAGED = -2

Step = Callable[[int, PartitionState, Policy], PartitionState]


def change_partitions(draft: Draft, topic: TopicImage, step: Step, numbers: Iterable[int] | None = None) -> None:
    """Applies `step` to some or all of a topic's partitions, then elects where it is needed and raises the epochs."""
    image, policy, states = draft.image, draft.image.policy(topic), {}
    for number in range(len(topic.partitions)) if numbers is None else numbers:
        before = topic.partitions[number]
        if (after := _outcome(image, before, step(number, before, policy), policy)) is not None:
            states[number] = after
    if states:
        draft.add(PartitionsChanged(topic.topic_id, states))


def change_all_partitions(draft: Draft, step: Callable[[PartitionState, Policy], PartitionState] | None = None) -> None:
    """Thousands of partitions share a few states, so each is worked out once."""
    image, cluster_policy = draft.image, draft.image.cluster_policy

    @functools.cache
    def outcome(state: PartitionState, policy: Policy) -> PartitionState | None:
        return _outcome(image, state, step(state, policy) if step else state, policy)

    for topic in list(image.topics.values()):
        policy = cluster_policy.with_overrides(topic.overrides)
        outcomes = enumerate(map(outcome, topic.partitions, itertools.repeat(policy)))
        if states := {number: after for number, after in outcomes if after is not None}:
            draft.add(PartitionsChanged(topic.topic_id, states))


def _outcome(
    image: ClusterImage, before: PartitionState, stepped: PartitionState, policy: Policy
) -> PartitionState | None:
    """None if nothing changes."""
    if (after := _settle(image, stepped, policy)) == before:
        return None
    # A removed replica deletes its log. If it is added again, only a fetch under the new epoch may count.
    is_new_epoch = after.leader != before.leader or bool(without(before.replicas, after.replicas))
    leader_epoch = max(before.leader_epoch + is_new_epoch, after.leader_epoch)
    return replace(after, leader_epoch=leader_epoch, partition_epoch=before.partition_epoch + 1)


def unchanged(number: int, state: PartitionState, policy: Policy) -> PartitionState:
    return state


def without(brokers: Brokers, others: Brokers) -> Brokers:
    return tuple(broker_id for broker_id in brokers if broker_id not in others)


def with_isr(state: PartitionState, isr: Brokers, policy: Policy) -> PartitionState:
    if len(isr) >= policy.min_isr(state):
        return replace(state, isr=isr, eligible=(), last_known=())
    eligible = without(state.eligible + state.isr, isr)
    return replace(state, isr=isr, eligible=eligible, last_known=without(state.last_known, isr))


def distrust(state: PartitionState, broker_id: int, policy: Policy) -> PartitionState:
    """The replica may have lost records, so it is no longer a safe choice, only one to wait for."""
    state = with_isr(state, without(state.isr, (broker_id,)), policy)
    positions = tuple(position for position in state.positions if position.broker_id != broker_id)
    last_known = state.last_known + ((broker_id,) if broker_id in state.eligible else ())
    return replace(state, eligible=without(state.eligible, (broker_id,)), last_known=last_known, positions=positions)


def with_position(state: PartitionState, position: LogPosition) -> PartitionState:
    others = (known for known in state.positions if known.broker_id != position.broker_id)
    return replace(state, positions=tuple(sorted((*others, position))))  # Sorted, so a repeat changes nothing.


def elect_unclean(image: ClusterImage, state: PartitionState) -> PartitionState:
    """Any running replica leads, the furthest if that is known, and what only the others hold is lost."""
    reported = {position.broker_id: (position.last_epoch, position.end_offset) for position in state.positions}
    running = [b for b in state.replicas if image.is_active(b) and reported.get(b, (0, 0))[0] != DAMAGED]
    if not running:
        return state
    furthest = _furthest_of(state, [position for position in state.positions if position.broker_id in running])
    unheard = [b for b in running if b in state.last_known and b not in reported]
    leader = (unheard or furthest or running)[0]
    return replace(state, leader=leader, isr=(leader,), eligible=(), last_known=(), positions=())


def _settle(image: ClusterImage, state: PartitionState, policy: Policy) -> PartitionState:
    is_healthy = state.leader in state.isr and not (state.eligible or state.last_known or state.reassignment)
    if is_healthy:
        return state
    state = _finish_reassignment(state, policy)
    state = with_isr(state, state.isr, policy)
    return state if state.leader in state.isr else _elect(image, state, policy)


def _finish_reassignment(state: PartitionState, policy: Policy) -> PartitionState:
    """Once the new replicas are in sync, and enough stay that writes go on."""
    if state.reassignment is None:
        return state
    target = state.reassignment.target
    isr = without(state.isr, state.reassignment.removing)
    if without(state.reassignment.adding, isr) or len(isr) < min(policy.min_insync_replicas, len(target)):
        return state
    return replace(state, replicas=target, isr=isr, reassignment=None)


def _elect(image: ClusterImage, state: PartitionState, policy: Policy) -> PartitionState:
    safe = state.isr or tuple(filter(image.is_active, state.eligible))
    leader = next((broker_id for broker_id in state.replicas if broker_id in safe), None)
    if leader is None and state.needs_positions:
        leader = _recover(image, state)
    if leader is not None:
        return replace(with_isr(state, state.isr or (leader,), policy), leader=leader, positions=())
    state = replace(state, leader=NO_BROKER)
    # While every replica that could know better is running, its report is a moment away.
    is_recovering = state.needs_positions and all(map(image.is_active, state.last_known)) and _awaited(image, state)
    return elect_unclean(image, state) if policy.allows_unclean_election and not is_recovering else state


def _awaited(image: ClusterImage, state: PartitionState) -> Brokers:
    expected = tuple(b for b in state.replicas if b in state.last_known or image.is_active(b))
    return without(expected, tuple(position.broker_id for position in state.positions))


def _recover(image: ClusterImage, state: PartitionState) -> int | None:
    """The replica whose log goes furthest, once the last to have been in sync, and all that run, have reported."""
    usable = [position for position in state.positions if position.last_epoch != DAMAGED]
    witnesses = [position for position in usable if position.broker_id in state.last_known]
    if _awaited(image, state) or not witnesses:
        return None  # If only damaged logs were in sync, choosing another is an unclean election.
    is_empty = not any(position.end_offset for position in usable)
    if is_empty and len(witnesses) < 2 and len(state.positions) < len(state.replicas):
        return None  # One blank disk must not wipe the copies that have not been heard from.
    return next(filter(image.is_active, _furthest_of(state, usable)), None)


def _furthest_of(state: PartitionState, positions: list[LogPosition]) -> list[int]:
    """The replicas that tie for the best log, in order of preference.

    One that had left the ISR counts only if its log goes on from the best of the last members'. A higher epoch is no
    proof: records that it wrote as a short-lived leader may stand where a later leader committed older ones.
    """
    witness = max((p for p in positions if p.broker_id in state.last_known and p.end_offset), default=None)
    ends = {
        position.broker_id: (position.last_epoch, position.end_offset)
        for position in positions
        if witness is None or position.last_epoch == witness.last_epoch
    }
    best = max(ends.values(), default=None)
    return [broker_id for broker_id in state.replicas if broker_id in ends and ends[broker_id] == best]
