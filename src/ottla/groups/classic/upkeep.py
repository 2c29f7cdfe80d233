"""The rules for events that no client sends: time passing, a refused write, and a change of coordinator."""

from ottla.groups.classic.group import State
from ottla.groups.classic.rebalance import end_joins, rebalance, remove, turn_away
from ottla.groups.effects import NEVER, Effects, Moment
from ottla.groups.state import ShardState
from ottla.protocol.errors import ErrorCode


def expire(state: ShardState, now: Moment, group_id: str) -> Effects:
    """Acts on each of the group's deadlines that has passed."""
    group, effects = state.groups[group_id], Effects()
    was_gathering = group.state is State.PREPARING_REBALANCE
    is_round_over = group.round_deadline_ms <= now.monotonic_ms

    lapsed = [member_id for member_id, deadline_ms in group.pending.items() if deadline_ms <= now.monotonic_ms]
    for member_id in lapsed:
        del group.pending[member_id]
    gone = [member for member in group.timed_members() if member.session_deadline_ms <= now.monotonic_ms]
    for member in gone:
        remove(group, member, ErrorCode.UNKNOWN_MEMBER_ID, effects)
    if is_round_over and not was_gathering:
        group.round_deadline_ms = NEVER
        for member in [member for member in group.members.values() if member.owes_sync]:
            remove(group, member, ErrorCode.UNKNOWN_MEMBER_ID, effects)
            gone.append(member)

    if is_round_over and was_gathering:
        end_joins(group, now, effects)
    elif gone or (lapsed and was_gathering):
        rebalance(group, now, effects)
    group.review_deadlines()
    if not effects.records:
        state.forget_if_unused(group)
    return effects


def write_refused(state: ShardState, now: Moment, group_id: str) -> Effects:
    """The group's record was not stored, and those who waited for it have been told. Nothing durable has changed."""
    group, effects = state.groups[group_id], Effects()
    if group.state is State.COMPLETING_REBALANCE:
        rebalance(group, now, effects)
    state.forget_if_unused(group)
    return effects


def take_over(state: ShardState, now: Moment, group_id: str) -> Effects:
    """A loaded group carries on in its generation, unless it has no leader yet or is beyond group.max.size."""
    group, effects = state.groups[group_id], Effects()
    if (group.members and group.leader is None) or len(group.members) > state.config.max_size:
        rebalance(group, now, effects)
    return effects


def give_up(state: ShardState) -> Effects:
    """Sends every parked request to look for the new coordinator."""
    effects = Effects()
    for group in state.groups.values():
        for member_id in [*group.joining, *group.syncing]:
            turn_away(group, group.members[member_id], ErrorCode.NOT_COORDINATOR, effects)
    return effects
