"""Takes the events that either kind of group may get to the rules of the kind that it is."""

from ottla.groups.classic import joining, membership, upkeep
from ottla.groups.classic.joining import Joiner
from ottla.groups.consumer import classic_members
from ottla.groups.consumer import membership as consumer_membership
from ottla.groups.effects import Moment, Steps, Waiter
from ottla.groups.state import ShardState
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest
from ottla.protocol.messages.leave_group import LeaveGroupResponse, LeavingMember
from ottla.protocol.messages.sync_group import SyncGroupRequest


def join(
    state: ShardState, now: Moment, request: JoinGroupRequest, joiner: Joiner, unique: str, waiter: Waiter
) -> Steps[None]:
    if request.group_id in state.consumer_groups:
        yield from classic_members.join(state, now, request, joiner, unique, waiter)
    else:
        yield joining.join(state, now, request, joiner, unique, waiter)


def sync(state: ShardState, now: Moment, request: SyncGroupRequest, waiter: Waiter) -> Steps[None]:
    rule = classic_members.sync if request.group_id in state.consumer_groups else membership.sync
    yield rule(state, now, request, waiter)


def heartbeat(state: ShardState, now: Moment, request: HeartbeatRequest) -> ErrorCode:
    rule = classic_members.heartbeat if request.group_id in state.consumer_groups else membership.heartbeat
    return rule(state, now, request)


def leave(state: ShardState, now: Moment, group_id: str, leaving: list[LeavingMember]) -> Steps[LeaveGroupResponse]:
    if group_id in state.consumer_groups:
        return (yield from classic_members.leave(state, now, group_id, leaving))
    response, effects = membership.leave(state, now, group_id, leaving)
    yield effects
    return response


def expire(state: ShardState, now: Moment, group_id: str) -> Steps[None]:
    if group := state.consumer_groups.get(group_id):
        yield from consumer_membership.expire(state, now, group)
    else:
        yield upkeep.expire(state, now, group_id)


def take_over(state: ShardState, now: Moment, group_id: str) -> Steps[None]:
    if group := state.consumer_groups.get(group_id):
        yield from consumer_membership.take_over(state, now, group)
    else:
        yield upkeep.take_over(state, now, group_id)
