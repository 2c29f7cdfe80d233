"""The rules for a member's own requests once it has joined: sync, heartbeat, commit and leave."""

from ottla.groups.classic.group import ClassicGroup, Member, State
from ottla.groups.classic.rebalance import rebalance, remove, turn_away
from ottla.groups.effects import Effects, Moment, Waiter
from ottla.groups.state import ShardState
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.leave_group import LeaveGroupResponse, LeavingMember, LeftMember
from ottla.protocol.messages.offset_commit import OffsetCommitRequest
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def sync(state: ShardState, now: Moment, request: SyncGroupRequest, waiter: Waiter) -> Effects:
    group = state.group_of_member(request.group_id)
    member = group.current_member(request.member_id, request.group_instance_id, request.generation_id)
    if request.protocol_type not in (None, group.protocol_type) or request.protocol_name not in (None, group.protocol):
        raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, "this generation has another protocol")
    if group.state is State.PREPARING_REBALANCE:
        raise Refusal(ErrorCode.REBALANCE_IN_PROGRESS, "the group is gathering its members again")

    effects = Effects()
    member.owes_sync = False
    turn_away(group, member, ErrorCode.REBALANCE_IN_PROGRESS, effects)
    group.syncing[member.member_id] = waiter
    if group.state is State.STABLE:
        _hand_over(group, now, member, member.assignment, effects)
    elif member.member_id == group.leader:
        # The group becomes stable when this record is replayed.
        assignments = {given.member_id: given.assignment for given in request.assignments}
        effects.records.append(group.to_record(assignments, now))
        for member_id in list(group.syncing):
            _hand_over(group, now, group.members[member_id], assignments.get(member_id, b""), effects)
    return effects


def _hand_over(group: ClassicGroup, now: Moment, member: Member, assignment: bytes, effects: Effects) -> None:
    group.renew_session(member, now)
    response = SyncGroupResponse(protocol_type=group.protocol_type, protocol_name=group.protocol, assignment=assignment)
    effects.replies.append((group.syncing.pop(member.member_id), response))


def heartbeat(state: ShardState, now: Moment, request: HeartbeatRequest) -> ErrorCode:
    """It only puts a deadline off, so it has no effects."""
    group = state.group_of_member(request.group_id)
    group.renew_session(group.current_member(request.member_id, request.group_instance_id, request.generation_id), now)
    return ErrorCode.REBALANCE_IN_PROGRESS if group.state is State.PREPARING_REBALANCE else ErrorCode.NONE


def admit_commit(group: ClassicGroup, now: Moment, request: OffsetCommitRequest, is_transactional: bool) -> None:
    """Refuses a commit from anyone who may not own the partitions. One that is admitted counts as a heartbeat."""
    generation = request.generation_id_or_member_epoch
    if generation < 0 and group.state is State.EMPTY:
        return  # An admin tool, or a consumer that picks its own partitions.
    if is_transactional and generation < 0 and not request.member_id and request.group_instance_id is None:
        return  # A producer from before KIP-447, which is fenced by its transactional id alone.
    member = group.current_member(request.member_id, request.group_instance_id, generation)
    # While members are being gathered they still own their partitions, and commit as they give them up.
    if group.state is State.COMPLETING_REBALANCE and not is_transactional:
        raise Refusal(ErrorCode.REBALANCE_IN_PROGRESS, "this generation has no assignment yet")
    group.renew_session(member, now)


def leave(
    state: ShardState, now: Moment, group_id: str, leaving: list[LeavingMember]
) -> tuple[LeaveGroupResponse, Effects]:
    effects = Effects()
    group = state.groups.get(group_id)
    if group is None:
        unknown = [LeftMember(one.member_id, one.group_instance_id, ErrorCode.UNKNOWN_MEMBER_ID) for one in leaving]
        return LeaveGroupResponse(members=unknown), effects
    size = len(group.members)
    left = [LeftMember(one.member_id, one.group_instance_id, _let_go(group, one, effects)) for one in leaving]
    has_changed = any(one.error_code == ErrorCode.NONE for one in left)
    if len(group.members) < size or (has_changed and group.state is State.PREPARING_REBALANCE):
        rebalance(group, now, effects)
    group.review_deadlines()
    if not effects.records:
        state.forget_if_unused(group)
    return LeaveGroupResponse(members=left), effects


def _let_go(group: ClassicGroup, leaving: LeavingMember, effects: Effects) -> ErrorCode:
    member_id, instance_id = leaving.member_id, leaving.group_instance_id
    if group.pending.pop(member_id, None) is not None:
        return ErrorCode.NONE
    if not member_id and instance_id in group.instances:
        member_id = group.instances[instance_id].member_id  # An admin tool knows only the instance id.
    try:
        member = group.member(member_id, instance_id)
    except Refusal as refusal:
        return refusal.code
    remove(group, member, ErrorCode.UNKNOWN_MEMBER_ID, effects)
    return ErrorCode.NONE
