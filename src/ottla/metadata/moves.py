"""Moving leaders and replicas on purpose: preferred and unclean elections, and reassignment."""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from ottla.metadata.changes import Draft
from ottla.metadata.elections import change_all_partitions, change_partitions, elect_unclean, without
from ottla.metadata.image import NO_BROKER, Brokers, ClusterImage, PartitionState, Policy, Reassignment, TopicImage
from ottla.metadata.placement import check_placement, extend
from ottla.protocol.errors import ErrorCode, Refusal

# The refusal, if any, for each partition that was asked for.
Verdicts = dict[int, Refusal | None]


def elect_leaders(draft: Draft, topic: TopicImage, numbers: Iterable[int], *, unclean: bool) -> Verdicts:
    def rule(number: int, state: PartitionState) -> PartitionState:
        is_needed = state.leader == NO_BROKER if unclean else state.leader != state.replicas[0]
        if not is_needed:
            raise Refusal(ErrorCode.ELECTION_NOT_NEEDED, "The partition has such a leader already.")
        elected = elect_unclean(draft.image, state) if unclean else _prefer(state)
        if elected is state:
            code = ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE if unclean else ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE
            raise Refusal(code, "No replica is running." if unclean else "The preferred replica is not in sync.")
        return elected

    return _judge(draft, topic, numbers, rule)


def return_to_preferred_leaders(draft: Draft) -> None:
    change_all_partitions(draft, lambda state, policy: state if state.reassignment else _prefer(state))


def _prefer(state: PartitionState) -> PartitionState:
    preferred = state.replicas[0]
    return replace(state, leader=preferred) if preferred != state.leader and preferred in state.isr else state


def reassign(
    draft: Draft, topic: TopicImage, targets: Mapping[int, Brokers | None], *, may_change_factor: bool = True
) -> Verdicts:
    """A target of None cancels. The new replicas fetch beside the old, and the ISR change that takes in the last of
    them also drops the old ones."""
    policy = draft.image.policy(topic)

    def rule(number: int, state: PartitionState) -> PartitionState:
        target = targets[number]
        if target is None:
            if state.reassignment is None:
                raise Refusal(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS, "The partition is not being reassigned.")
            return _move(state, state.reassignment.original, state.reassignment.original, policy)
        check_placement(draft.image, target, len(target))
        original = state.reassignment.original if state.reassignment else state.replicas
        if not may_change_factor and len(target) != len(state.reassignment.target if state.reassignment else original):
            raise Refusal(ErrorCode.INVALID_REPLICATION_FACTOR, "The request forbids changing the number of replicas.")
        return _move(state, original, target, policy)

    return _judge(draft, topic, targets, rule)


def _move(state: PartitionState, original: Brokers, target: Brokers, policy: Policy) -> PartitionState:
    replicas = target + without(original, target)
    dropped = without(state.replicas, replicas)  # Those that an earlier reassignment was adding.
    moved = replace(
        state,
        replicas=replicas,
        isr=without(state.isr, dropped),
        eligible=without(state.eligible, dropped),
        last_known=without(state.last_known, dropped),
        positions=tuple(position for position in state.positions if position.broker_id in replicas),
        reassignment=None if sorted(original) == sorted(target) else Reassignment(original, target),
    )
    if _is_weaker(moved, state, policy):
        message = (
            f"Brokers {list(dropped)} would delete copies that the other replicas cannot yet stand in for. "
            "Wait until those are in sync, or keep these brokers in the new assignment."
        )
        raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
    return moved


def _is_weaker(after: PartitionState, before: PartitionState, policy: Policy) -> bool:
    """Whether the leader would go with none to follow it, or committed records be left with too few copies."""
    if before.isr and not after.isr:
        return True
    holders = before.isr + before.eligible + before.last_known
    kept = after.isr + after.eligible + after.last_known
    return kept != holders and len(after.isr + after.eligible) < policy.min_isr(before)


def _judge(
    draft: Draft, topic: TopicImage, numbers: Iterable[int], rule: Callable[[int, PartitionState], PartitionState]
) -> Verdicts:
    unknown = Refusal(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"Topic '{topic.name}' has no such partition.")
    verdicts: Verdicts = {number: None if 0 <= number < len(topic.partitions) else unknown for number in numbers}

    def step(number: int, state: PartitionState, policy: Policy) -> PartitionState:
        try:
            return rule(number, state)
        except Refusal as refusal:
            verdicts[number] = refusal
            return state

    change_partitions(draft, topic, step, [number for number, verdict in verdicts.items() if verdict is None])
    return verdicts


def spread_internal_topics(draft: Draft, replication_factors: Mapping[str, int]) -> None:
    """A cluster that began with one broker is not left with a single copy of its offsets."""
    for name in sorted(replication_factors.keys() & draft.image.topics.keys()):
        topic, replication_factor = draft.image.topics[name], replication_factors[name]
        targets = {
            number: target
            for number, state in enumerate(topic.partitions)
            if not state.reassignment and (target := _wider(draft.image, number, state, replication_factor))
        }
        reassign(draft, topic, targets)


def _wider(image: ClusterImage, number: int, state: PartitionState, replication_factor: int) -> Brokers | None:
    if len(state.replicas) >= replication_factor:
        return None
    if not (candidates := [broker for broker in image.active_brokers if broker.broker_id not in state.replicas]):
        return None
    turn = number % len(candidates)
    chosen = extend(
        [image.brokers[b] for b in state.replicas], candidates[turn:] + candidates[:turn], replication_factor
    )
    target = [broker.broker_id for broker in chosen]
    first = number % len(target)  # Preferred leaders go round too, so that the coordinators' work spreads.
    return tuple(target[first:] + target[:first])
