"""The rules of ConsumerGroupHeartbeat."""

import msgspec

from ottla.groups.config import GroupConfig
from ottla.groups.consumer import membership, migration, planning, records
from ottla.groups.consumer.group import ConsumerGroup, Member, Metadata, Progress, Sight, Standing
from ottla.groups.consumer.partitions import Partition, from_wire, to_wire
from ottla.groups.consumer.reconciling import reconcile, time_revocation
from ottla.groups.effects import Effects, Moment, Steps
from ottla.groups.state import ShardState
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.consumer_group_heartbeat import (
    JOINING,
    LEAVING,
    STEPPING_OUT,
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from ottla.protocol.patterns import compile_pattern


def sees_every_topic(name: str) -> bool:
    return True


class Sender(msgspec.Struct, frozen=True, gc=False):
    """What is known of a heartbeat's sender beyond the request's fields."""

    client_id: str
    client_host: str
    makes_own_id: bool  # KIP-1082.
    sight: Sight = sees_every_topic


def check_request(config: GroupConfig, request: ConsumerGroupHeartbeatRequest, sender: Sender) -> None:
    """Refuses what is wrong whatever the state of the group."""
    if fault := _fault(request, sender):
        raise Refusal(ErrorCode.INVALID_REQUEST, fault)
    if request.server_assignor not in (None, *config.consumer_assignors):
        choices = ", ".join(config.consumer_assignors)
        raise Refusal(ErrorCode.UNSUPPORTED_ASSIGNOR, f"the assignor {request.server_assignor} is not one of {choices}")


def _fault(request: ConsumerGroupHeartbeatRequest, sender: Sender) -> str | None:
    epoch = request.member_epoch
    if not request.member_id.strip() and (sender.makes_own_id or epoch not in (JOINING, STEPPING_OUT)):
        return "the member id is empty"
    for name, text in ("group", request.group_id), ("instance", request.instance_id), ("rack", request.rack_id):
        if text is not None and not text.strip():
            return f"the {name} id is empty"
    if epoch == JOINING and (request.rebalance_timeout_ms == -1 or request.topic_partitions != []):
        return "a member joins with a rebalance timeout and an empty list of partitions"
    if epoch == JOINING and request.subscribed_topic_names is None and request.subscribed_topic_regex is None:
        return "a member joins with topic names or a regular expression"
    if epoch == STEPPING_OUT and request.instance_id is None:
        return "only a static member may leave with epoch -2"
    return f"{epoch} is not a member epoch" if epoch < STEPPING_OUT else None


def heartbeat(
    state: ShardState, now: Moment, request: ConsumerGroupHeartbeatRequest, sender: Sender, unique: str
) -> Steps[ConsumerGroupHeartbeatResponse]:
    """`unique` becomes the id of a member that brings none."""
    if request.member_epoch in (LEAVING, STEPPING_OUT):
        yield from _leave(state, now, request)
        return ConsumerGroupHeartbeatResponse(member_id=request.member_id, member_epoch=request.member_epoch)
    if request.subscribed_topic_regex:
        compile_pattern(request.subscribed_topic_regex)

    member_id = request.member_id or unique
    owned = None if request.topic_partitions is None else from_wire(request.topic_partitions)
    if request.member_epoch == JOINING:
        group, known = yield from _join(state, now, request, member_id)
    else:
        group = state.consumer_group(request.group_id)
        known = group.member(member_id, request.instance_id)
        _check_epoch(known.standing, request.member_epoch, owned)
    # A restarted static member does not inherit the subscription of the process before it.
    earlier = known.metadata if known and known.member_id == member_id else Metadata()
    metadata = _updated(earlier, request, sender)
    member = yield from membership.enrol(state, now, group, member_id, known, metadata)
    sight = sender.sight if state.config.hides_topics and metadata.subscribed_topic_regex else None
    if member.sight != sight:
        member.sight, group.have_sights_changed = sight, True

    yield from planning.assign_if_quick(state, now, group)
    before = member.standing
    if not group.is_reconciled(member) or member.metadata is not earlier:
        yield from reconcile(state, now, group, member, owned)
    after, interval_ms = member.standing, state.consumer_timing(group.group_id).heartbeat_interval_ms
    has_news = after is not before and after.assigned.keys() != before.assigned.keys()
    is_told = has_news or request.member_epoch != before.epoch or _is_full(request)
    assignment = Assignment(to_wire(after.assigned)) if is_told else None
    return ConsumerGroupHeartbeatResponse(0, ErrorCode.NONE, None, member_id, after.epoch, interval_ms, assignment)


def _is_full(request: ConsumerGroupHeartbeatRequest) -> bool:
    """A member says everything when it joins and after any failure, and is then told everything."""
    has_subscription = request.subscribed_topic_names is not None or request.subscribed_topic_regex is not None
    return has_subscription and request.rebalance_timeout_ms != -1 and request.topic_partitions is not None


def _join(
    state: ShardState, now: Moment, request: ConsumerGroupHeartbeatRequest, member_id: str
) -> Steps[tuple[ConsumerGroup, Member | None]]:
    membership.check_room(state, request.group_id, member_id, request.instance_id)
    if request.group_id not in state.consumer_groups:
        yield from migration.upgrade(state, now, request.group_id)
        membership.start_deadlines(state, now, state.consumer_groups[request.group_id])
    group = state.consumer_groups[request.group_id]
    known = membership.predecessor(group, member_id, request.instance_id)
    # A classic member closes without a word, so it is fenced by its successor as it would be in a classic group.
    if known and known.member_id != member_id and known.standing.epoch != STEPPING_OUT and not known.is_classic:
        raise Refusal(ErrorCode.UNRELEASED_INSTANCE_ID, f"the member {known.member_id} still has this instance id")
    return group, known


def _check_epoch(standing: Standing, epoch: int, owned: frozenset[Partition] | None) -> None:
    """A member that missed one reply is a step behind. It may catch up if it has nothing that is no longer its own."""
    if epoch == standing.epoch:
        return
    is_a_step_behind = standing.previous_epoch == epoch < standing.epoch
    if not is_a_step_behind or owned is None or not owned <= standing.assigned.keys():
        message = f"the member's epoch is {standing.epoch}, not {epoch}: it must give up its partitions and join again"
        raise Refusal(ErrorCode.FENCED_MEMBER_EPOCH, message)


def _updated(earlier: Metadata, request: ConsumerGroupHeartbeatRequest, sender: Sender) -> Metadata:
    names = request.subscribed_topic_names
    given = {
        "instance_id": request.instance_id,
        "rack_id": request.rack_id,
        "client_id": sender.client_id,
        "client_host": sender.client_host,
        "subscribed_topic_names": None if names is None else sorted(set(names)),
        "subscribed_topic_regex": request.subscribed_topic_regex,
        "rebalance_timeout_ms": None if request.rebalance_timeout_ms == -1 else request.rebalance_timeout_ms,
        "server_assignor": request.server_assignor,
    }
    changes = {name: value for name, value in given.items() if value is not None}
    return msgspec.structs.replace(earlier, classic_member_metadata=None, **changes)


def _leave(state: ShardState, now: Moment, request: ConsumerGroupHeartbeatRequest) -> Steps[None]:
    group = state.consumer_group(request.group_id)
    member = group.member(request.member_id, request.instance_id)
    if request.member_epoch == LEAVING:
        yield from membership.remove(state, now, group, [member.member_id])
        return
    # Its partitions wait for its successor until its session ends. Those that it was revoking are free now.
    standing = Standing(STEPPING_OUT, member.standing.epoch, Progress.STABLE, member.standing.assigned)
    yield Effects([records.standing(group.group_id, member.member_id, standing)])
    time_revocation(now, group, member)
