"""The rules for classic members of a consumer group. Each follows a leader that does not exist, and is never parked.

Its JoinGroup is the heartbeat that reconciles it, its generation is its epoch, and its SyncGroup fetches the result.
"""

import msgspec

from ottla.groups.classic import joining
from ottla.groups.classic.joining import Joiner
from ottla.groups.consumer import membership, migration, planning
from ottla.groups.consumer.embedded import assignment_for, classic_metadata, read_subscription
from ottla.groups.consumer.group import ConsumerGroup, Member
from ottla.groups.consumer.partitions import from_named
from ottla.groups.consumer.reconciling import can_advance, reconcile
from ottla.groups.effects import NEVER, Effects, Moment, Steps, Waiter
from ottla.groups.state import ShardState
from ottla.protocol.consumer_protocol import PROTOCOL_TYPE
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ottla.protocol.messages.leave_group import LeaveGroupResponse, LeavingMember, LeftMember
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ottla.protocol.primitives import MalformedMessage


def join(
    state: ShardState, now: Moment, request: JoinGroupRequest, joiner: Joiner, unique: str, waiter: Waiter
) -> Steps[None]:
    group = state.consumer_groups[request.group_id]
    joining.check_request(state.config, request, joiner)
    if not group.members:
        if not request.member_id:  # Any other is refused as unknown.
            yield from migration.downgrade(state, now, group)
        yield joining.join(state, now, request, joiner, unique, waiter)
        return

    offer = joining.member_from(request, joiner, unique)
    member_id, instance_id = offer.member_id, offer.instance_id
    _check_protocols(state, group, request)
    membership.check_room(state, group.group_id, member_id, instance_id)
    if not request.member_id and instance_id is None and joiner.confirms_member_id:
        # Nothing need be remembered: here, a member may join under any id.
        yield Effects(replies=[(waiter, JoinGroupResponse(0, ErrorCode.MEMBER_ID_REQUIRED, member_id=member_id))])
        return
    if request.member_id and instance_id is not None:
        group.member(member_id, instance_id)
    try:
        subscription = read_subscription(offer.protocols)
    except MalformedMessage as error:
        raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, str(error)) from error

    known = membership.predecessor(group, member_id, instance_id)
    changes_protocol = known is not None and not known.is_classic
    member = yield from membership.enrol(state, now, group, member_id, known, classic_metadata(offer, subscription))
    if changes_protocol and migration.can_downgrade(state, group):
        yield from migration.downgrade(state, now, group)
        yield joining.join(state, now, msgspec.structs.replace(request, member_id=member_id), joiner, "", waiter)
        return
    yield from planning.assign_if_quick(state, now, group)
    yield from reconcile(state, now, group, member, from_named(state.image, subscription.owned_partitions))
    _expect_next_step(now, group, member)
    response = JoinGroupResponse(
        generation_id=member.standing.epoch,
        protocol_type=PROTOCOL_TYPE,
        protocol_name=request.protocols[0].name,
        member_id=member_id,
    )
    yield Effects(replies=[(waiter, response)])


def _check_protocols(state: ShardState, group: ConsumerGroup, request: JoinGroupRequest) -> None:
    """The classic members must have an assignor in common, for when they are left on their own."""
    if state.config.migration_policy == "disabled":
        raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, "group.consumer.migration.policy is disabled")
    shared = {protocol.name for protocol in request.protocols}
    for member in group.members.values():
        if member.is_classic:
            shared.intersection_update([protocol.name for protocol in member.classic.supported_protocols])
    if request.protocol_type != PROTOCOL_TYPE or not shared:
        raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, "the member shares no protocol with the group")


def sync(state: ShardState, now: Moment, request: SyncGroupRequest, waiter: Waiter) -> Effects:
    group, member = _sender(state, request)
    protocol = member.classic.supported_protocols[0].name
    if request.protocol_type not in (None, PROTOCOL_TYPE) or request.protocol_name not in (None, protocol):
        raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, "the member joined with another protocol")
    # One that is revoking has to learn what, however far behind it is.
    if member.standing.epoch < group.assignment_epoch and not member.standing.revoking:
        _expect_join(now, group, member)
        raise Refusal(ErrorCode.REBALANCE_IN_PROGRESS, "the group has new targets")
    member.rebalance_deadline_ms = NEVER
    membership.renew_session(state, now, group, member)
    response = SyncGroupResponse(0, ErrorCode.NONE, PROTOCOL_TYPE, protocol, assignment_for(state.image, member))
    return Effects(replies=[(waiter, response)])


def heartbeat(state: ShardState, now: Moment, request: HeartbeatRequest) -> ErrorCode:
    group, member = _sender(state, request)
    membership.renew_session(state, now, group, member)
    if not can_advance(state, group, member):
        return ErrorCode.NONE
    _expect_join(now, group, member)
    return ErrorCode.REBALANCE_IN_PROGRESS


def _sender(state: ShardState, request: SyncGroupRequest | HeartbeatRequest) -> tuple[ConsumerGroup, Member]:
    group = state.consumer_groups[request.group_id]
    member = group.member(request.member_id, request.group_instance_id)
    if not member.is_classic:
        raise Refusal(ErrorCode.UNKNOWN_MEMBER_ID, "the member does not use the classic protocol")
    if request.generation_id != member.standing.epoch:
        raise Refusal(ErrorCode.ILLEGAL_GENERATION, f"the member is in generation {member.standing.epoch}")
    return group, member


def _expect_join(now: Moment, group: ConsumerGroup, member: Member) -> None:
    if member.rebalance_deadline_ms == NEVER:
        _expect_next_step(now, group, member)


def _expect_next_step(now: Moment, group: ConsumerGroup, member: Member) -> None:
    member.rebalance_deadline_ms = group.wake_by(now.monotonic_ms + member.metadata.rebalance_timeout_ms)


def leave(state: ShardState, now: Moment, group_id: str, leaving: list[LeavingMember]) -> Steps[LeaveGroupResponse]:
    """Admin tools remove members of either protocol this way."""
    group, response, gone = state.consumer_groups[group_id], LeaveGroupResponse(), {}
    for one in leaving:
        member_id, instance_id, error = one.member_id, one.group_instance_id, ErrorCode.NONE
        if not member_id and instance_id in group.instances:
            member_id = group.instances[instance_id].member_id
        try:
            gone[member_id] = group.member(member_id, instance_id)
        except Refusal as refusal:
            error = refusal.code
        response.members.append(LeftMember(one.member_id, one.group_instance_id, error))
    if gone:
        yield from membership.remove(state, now, group, list(gone))
    return response
