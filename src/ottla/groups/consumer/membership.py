"""The rules for members' coming, staying and going, whichever requests they use for it."""

import msgspec

from ottla.groups.consumer import migration, planning, records
from ottla.groups.consumer.group import ConsumerGroup, Member, Metadata, Subscription
from ottla.groups.consumer.reconciling import time_revocation
from ottla.groups.effects import Effects, Moment, Steps
from ottla.groups.state import ShardState
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.consumer_group_heartbeat import JOINING, STEPPING_OUT

# When more fall silent together, the others are dropped in later turns of the loop.
_MAX_DROPPED_AT_ONCE = 50
# How soon a member is dropped again if the log refuses its removal.
DROP_RETRY_MS = 1000


def check_room(state: ShardState, group_id: str, member_id: str, instance_id: str | None) -> None:
    group, max_size = state.any_group(group_id), state.config.consumer_max_size
    if group is None or member_id in group.members or instance_id in group.instances:
        return
    if len(group.members) >= max_size:
        raise Refusal(ErrorCode.GROUP_MAX_SIZE_REACHED, f"the group has reached group.consumer.max.size ({max_size})")


def predecessor(group: ConsumerGroup, member_id: str, instance_id: str | None) -> Member | None:
    """Whose place a joiner takes: its own, or that of the last holder of its instance id. None for a newcomer."""
    same = group.members.get(member_id)
    holder = None if instance_id is None else group.instances.get(instance_id)
    if same and holder and same is not holder:
        raise Refusal(ErrorCode.FENCED_INSTANCE_ID, "the member id and the instance id belong to different members")
    return same or holder


def enrol(
    state: ShardState, now: Moment, group: ConsumerGroup, member_id: str, known: Member | None, metadata: Metadata
) -> Steps[Member]:
    """Stores what is new about a member that has just been heard from, and renews its session."""
    group_id, written = group.group_id, []
    is_successor = known is not None and (known.member_id != member_id or known.standing.epoch == STEPPING_OUT)
    if known is not None and known.member_id != member_id:
        written += records.without_members(group_id, [known.member_id])
    if known is None or is_successor or metadata != known.metadata:
        written.append(records.metadata(group_id, member_id, metadata))
        if known is None or _wishes(metadata) != _wishes(known.metadata):
            written.append(records.next_epoch(group))
    if known is not None and is_successor:
        standing = msgspec.structs.replace(known.standing, epoch=JOINING, previous_epoch=JOINING)
        written.append(records.target(group_id, member_id, group.targets.get(known.member_id, ())))
        written.append(records.standing(group_id, member_id, standing))
    if written:
        yield Effects(written)
    member = group.members[member_id]
    renew_session(state, now, group, member)
    return member


def _wishes(metadata: Metadata) -> object:
    """All of a member's metadata that bears on the targets."""
    return Subscription.of(metadata), metadata.server_assignor


def renew_session(state: ShardState, now: Moment, group: ConsumerGroup, member: Member) -> None:
    timeout_ms = (member.classic if member.is_classic else state.consumer_timing(group.group_id)).session_timeout_ms
    member.session_deadline_ms = group.wake_by(now.monotonic_ms + timeout_ms)


def take_over(state: ShardState, now: Moment, group: ConsumerGroup) -> Steps[None]:
    """A loaded group carries on as it was, unless the last coordinator was about to make it a classic one."""
    start_deadlines(state, now, group)
    if migration.can_downgrade(state, group):
        yield from migration.downgrade(state, now, group)


def start_deadlines(state: ShardState, now: Moment, group: ConsumerGroup) -> None:
    """Deadlines are not stored, so the members of a loaded or converted group start with fresh ones."""
    for member in group.members.values():
        renew_session(state, now, group, member)
        time_revocation(now, group, member)


def remove(state: ShardState, now: Moment, group: ConsumerGroup, member_ids: list[str]) -> Steps[None]:
    # The epoch goes first, so that a removal that is cut short still leads to new targets.
    written = [records.next_epoch(group), *records.without_members(group.group_id, member_ids)]
    if len(member_ids) == len(group.members):
        written += records.without_patterns(group.group_id, group.matches)
        written.append(records.assignment_epoch(group.group_id, group.epoch + 1, now))
    yield Effects(written, is_divisible=True)
    if not group.members:
        group.review_deadlines()
    elif migration.can_downgrade(state, group):
        yield from migration.downgrade(state, now, group)
    else:
        yield from planning.assign_if_quick(state, now, group)


def expire(state: ShardState, now: Moment, group: ConsumerGroup) -> Steps[None]:
    """Drops the members whose deadlines have passed."""
    late = sorted(key for key, member in group.members.items() if member.deadline_ms <= now.monotonic_ms)
    if late:
        group.wake_at_ms = now.monotonic_ms + DROP_RETRY_MS
        yield from remove(state, now, group, late[:_MAX_DROPPED_AT_ONCE])
    group.review_deadlines()
