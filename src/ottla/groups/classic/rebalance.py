"""The steps of a rebalance that every event shares: starting one, dropping a member, and ending the joins."""

from collections import Counter

from ottla.groups.classic.group import Change, ClassicGroup, Member, State
from ottla.groups.effects import NEVER, Effects, Moment
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.join_group import JoinedMember, JoinGroupResponse
from ottla.protocol.messages.sync_group import SyncGroupResponse


def rebalance(group: ClassicGroup, now: Moment, effects: Effects) -> None:
    """Starts gathering members, unless that is under way, and ends it if there is nobody left to wait for."""
    if group.state is not State.PREPARING_REBALANCE:
        group.change(Change.REBALANCE_NEEDED)
        group.round_deadline_ms = NEVER
        for member_id in list(group.syncing):
            member = group.members[member_id]
            turn_away(group, member, ErrorCode.REBALANCE_IN_PROGRESS, effects)
            group.renew_session(member, now)
    if group.round_deadline_ms == NEVER:
        group.round_deadline_ms = group.wake_by(now.monotonic_ms + group.rebalance_timeout_ms())
    if group.initial_delay_limit_ms is not None and group.members:
        if now.monotonic_ms >= group.round_deadline_ms:
            end_joins(group, now, effects)
    elif len(group.joining) == len(group.members) and not group.pending:
        end_joins(group, now, effects)


def extend_initial_delay(group: ClassicGroup, now: Moment, delay_ms: int) -> None:
    """Each newcomer to a group that was empty holds the door, so that members starting together rebalance once."""
    if group.state is State.EMPTY:
        group.change(Change.REBALANCE_NEEDED)
        group.initial_delay_limit_ms = now.monotonic_ms + group.rebalance_timeout_ms()
    if group.initial_delay_limit_ms is not None:
        group.round_deadline_ms = group.wake_by(min(now.monotonic_ms + delay_ms, group.initial_delay_limit_ms))


def turn_away(group: ClassicGroup, member: Member, error: ErrorCode, effects: Effects) -> None:
    """Answers whatever the member has parked."""
    if member.member_id in group.joining:
        response = JoinGroupResponse(error_code=error, member_id=member.member_id)
        effects.replies.append((group.joining.pop(member.member_id), response))
    if member.member_id in group.syncing:
        effects.replies.append((group.syncing.pop(member.member_id), SyncGroupResponse(error_code=error)))


def remove(group: ClassicGroup, member: Member, error: ErrorCode, effects: Effects) -> None:
    turn_away(group, member, error, effects)
    del group.members[member.member_id]
    if member.instance_id is not None:
        del group.instances[member.instance_id]


def end_joins(group: ClassicGroup, now: Moment, effects: Effects) -> None:
    """Starts the next generation with those who have joined. A static member keeps its place while its session does."""
    for member in list(group.members.values()):
        if member.member_id not in group.joining and member.instance_id is None:
            remove(group, member, ErrorCode.UNKNOWN_MEMBER_ID, effects)
    group.round_deadline_ms, group.initial_delay_limit_ms = NEVER, None
    # With only absent static members there is nobody to lead, so the group waits on. A join sets a new deadline.
    if group.joining:
        _start_generation(group, now, effects)
    elif not group.members:
        group.change(Change.EMPTIED)
        group.generation += 1
        group.protocol = group.leader = None
        group.emptied_at_ms = now.timestamp_ms
        effects.records.append(group.to_record({}, now))
    group.review_deadlines()


def _start_generation(group: ClassicGroup, now: Moment, effects: Effects) -> None:
    group.change(Change.MEMBERS_GATHERED)
    group.generation += 1
    group.protocol = elect_protocol(group)
    if group.leader not in group.joining:
        group.leader = next(iter(group.joining))
    group.round_deadline_ms = group.wake_by(now.monotonic_ms + group.rebalance_timeout_ms())
    for member in group.members.values():
        member.owes_sync = True
        if member.member_id in group.joining:
            group.renew_session(member, now)
            effects.replies.append((group.joining.pop(member.member_id), joined(group, member)))


def elect_protocol(group: ClassicGroup) -> str:
    """Each member votes for its favourite among those that all offer. A tie goes to the oldest member's vote."""
    members = list(group.members.values())
    shared = set(members[0].protocols).intersection(*(member.protocols for member in members))
    votes = Counter(next(name for name in member.protocols if name in shared) for member in members)
    return votes.most_common(1)[0][0]


def joined(group: ClassicGroup, member: Member) -> JoinGroupResponse:
    """The current generation, as told to one member. Only the leader learns who else is in it."""
    assert group.leader is not None
    others = group.members.values() if member.member_id == group.leader else ()
    return JoinGroupResponse(
        generation_id=group.generation,
        protocol_type=group.protocol_type,
        protocol_name=group.protocol,
        leader=group.leader,
        member_id=member.member_id,
        members=[JoinedMember(other.member_id, other.instance_id, group.metadata_of(other)) for other in others],
    )
