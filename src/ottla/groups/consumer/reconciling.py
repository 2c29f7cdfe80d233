"""The rule that takes a member towards its target without a partition ever having two holders.

A member first gives up what is not in its target, and stays in its epoch until it confirms that. Only then does it
enter the new epoch, where it is given each partition of its target as soon as nobody holds it.
"""

from collections.abc import Collection

from ottla.groups.consumer import records
from ottla.groups.consumer.group import ConsumerGroup, Member, Progress, Standing, Subscription
from ottla.groups.consumer.partitions import Partition
from ottla.groups.effects import NEVER, Effects, Moment, Steps
from ottla.groups.state import ShardState


def reconcile(
    state: ShardState, now: Moment, group: ConsumerGroup, member: Member, owned: frozenset[Partition] | None
) -> Steps[None]:
    """`owned` is what the member says that it has, or None if it does not say."""
    if _may_own(owned, member.standing.revoking):
        return
    standing = _next_standing(group, member.standing, _wanted(state, group, member), owned)
    if standing is not member.standing:
        yield Effects([records.standing(group.group_id, member.member_id, standing)])
        time_revocation(now, group, member)


def time_revocation(now: Moment, group: ConsumerGroup, member: Member) -> None:
    """A classic member is timed from when it is told to join again."""
    is_timed = member.standing.revoking and not member.is_classic
    deadline_ms = now.monotonic_ms + member.metadata.rebalance_timeout_ms if is_timed else NEVER
    member.rebalance_deadline_ms = group.wake_by(deadline_ms)


def can_advance(state: ShardState, group: ConsumerGroup, member: Member) -> bool:
    """Whether a classic member should join again. Each join may stop it, so it waits for all that it is due."""
    standing = member.standing
    if standing.epoch < group.assignment_epoch or standing.revoking:
        return True
    if standing.progress == Progress.STABLE:
        return False
    return group.holders.keys().isdisjoint(_wanted(state, group, member).difference(standing.assigned))


def _may_own(owned: frozenset[Partition] | None, partitions: Collection[Partition]) -> bool:
    return bool(partitions) and (owned is None or not owned.isdisjoint(partitions))


def _wanted(state: ShardState, group: ConsumerGroup, member: Member) -> frozenset[Partition]:
    """Its target, without the topics that it has dropped since that was worked out."""
    target = group.targets.get(member.member_id, frozenset())
    if group.epoch == group.assignment_epoch or not target:
        return target
    topics = filter(None, map(state.image.topics.get, group.topic_names(Subscription.of(member.metadata))))
    subscribed = {topic.topic_id for topic in topics}
    return frozenset(partition for partition in target if partition[0] in subscribed)


def _next_standing(
    group: ConsumerGroup, old: Standing, wanted: frozenset[Partition], owned: frozenset[Partition] | None
) -> Standing:
    """For a member that has given up all that it was revoking. Returns `old` itself if there is no step to take."""
    kept = {partition: epoch for partition, epoch in old.assigned.items() if partition in wanted}
    unwanted = {partition: epoch for partition, epoch in old.assigned.items() if partition not in wanted}
    if _may_own(owned, unwanted):
        return Standing(old.epoch, old.epoch, Progress.UNREVOKED_PARTITIONS, kept, unwanted)
    epoch = group.assignment_epoch
    free = [due for due in wanted.difference(kept) if due not in group.holders or due in old.revoking]
    assigned = kept | dict.fromkeys(free, epoch)
    progress = Progress.STABLE if len(assigned) == len(wanted) else Progress.UNRELEASED_PARTITIONS
    if (epoch, progress, assigned) == (old.epoch, old.progress, old.assigned):
        return old
    return Standing(epoch, old.epoch, progress, assigned)
