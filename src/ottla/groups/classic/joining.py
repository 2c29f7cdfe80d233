"""The rules of JoinGroup: who may join, under which id, and whether that calls for a rebalance."""

import msgspec

from ottla.groups.classic.group import ClassicGroup, Member, State
from ottla.groups.classic.rebalance import elect_protocol, extend_initial_delay, joined, rebalance, remove, turn_away
from ottla.groups.config import GroupConfig
from ottla.groups.effects import Effects, Moment, Waiter
from ottla.groups.state import ShardState
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ottla.protocol.offsets_topic import is_storable

# Past this many, a group forgets its oldest pending id. A client that still wanted it asks for another.
MAX_PENDING_MEMBERS = 10_000
# Clients offer one to three. Every join compares them with every member's.
MAX_PROTOCOLS = 100
# How much of a client id or instance id a member id repeats.
_MAX_ID_PREFIX_LENGTH = 255


class Joiner(msgspec.Struct, frozen=True):
    """What is known of a JoinGroup's sender beyond the request's fields."""

    client_id: str
    client_host: str
    confirms_member_id: bool  # It joins again with the id that it is given (KIP-394).
    can_skip_assignment: bool  # It can lead without assigning (KIP-814).


def join(
    state: ShardState, now: Moment, request: JoinGroupRequest, joiner: Joiner, unique: str, waiter: Waiter
) -> Effects:
    """`unique` ends the member's id, if it needs a new one."""
    check_request(state.config, request, joiner)
    if request.member_id:
        group = state.group_of_member(request.group_id)
    else:
        group = state.groups.get(request.group_id) or ClassicGroup(request.group_id)
    _check_protocols(group, request)
    known = _known_member(group, request)

    effects = Effects()
    if not _has_room(group, known, state.config.max_size):
        effects.replies.append((waiter, JoinGroupResponse(error_code=ErrorCode.GROUP_MAX_SIZE_REACHED)))
        if known is not None:
            remove(group, known, ErrorCode.GROUP_MAX_SIZE_REACHED, effects)
        group.pending.pop(request.member_id, None)
        if group.state is State.PREPARING_REBALANCE:
            rebalance(group, now, effects)
        return effects

    state.groups[group.group_id] = group
    member = member_from(request, joiner, unique)
    if known is not None and request.member_id:
        _rejoin(group, now, known, member, waiter, effects)
    elif known is not None:
        _replace_static(group, now, known, member, joiner, waiter, effects)
    elif not request.member_id and member.instance_id is None and joiner.confirms_member_id:
        _hand_out_id(group, now, member, waiter, effects)
    else:
        group.pending.pop(member.member_id, None)
        group.protocol_type = request.protocol_type
        group.add(member)
        extend_initial_delay(group, now, state.config.initial_rebalance_delay_ms)
        _park(group, now, member, waiter, effects)
    return effects


def check_request(config: GroupConfig, request: JoinGroupRequest, joiner: Joiner) -> None:
    if not config.min_session_timeout_ms <= request.session_timeout_ms <= config.max_session_timeout_ms:
        raise Refusal(ErrorCode.INVALID_SESSION_TIMEOUT, "the session timeout is outside the broker's limits")
    if len(request.protocols) > MAX_PROTOCOLS:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"a member may offer at most {MAX_PROTOCOLS} protocols")
    names = [request.group_instance_id or "", request.protocol_type, joiner.client_id]
    if not all(map(is_storable, names + [protocol.name for protocol in request.protocols])):
        raise Refusal(ErrorCode.INVALID_REQUEST, "an id or a name is too long to be stored")


def _check_protocols(group: ClassicGroup, request: JoinGroupRequest) -> None:
    fits_type = request.protocol_type == group.protocol_type if group.members else request.protocol_type != ""
    if not fits_type or not any(group.is_shared(protocol.name) for protocol in request.protocols):
        raise Refusal(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, "the member shares no protocol with the group")


def _known_member(group: ClassicGroup, request: JoinGroupRequest) -> Member | None:
    """The member that is joining again or being replaced; None for a newcomer."""
    instance_id = request.group_instance_id
    if not request.member_id:
        return None if instance_id is None else group.instances.get(instance_id)
    if request.member_id in group.pending and instance_id is None:
        return None
    return group.member(request.member_id, instance_id)


def _has_room(group: ClassicGroup, known: Member | None, max_size: int) -> bool:
    if group.state is State.PREPARING_REBALANCE:
        # Places go to those who come first, since some of the old members may be dead.
        return len(group.joining) < max_size or (known is not None and known.member_id in group.joining)
    return known is not None or len(group.members) < max_size


def member_from(request: JoinGroupRequest, joiner: Joiner, unique: str) -> Member:
    prefix = joiner.client_id if request.group_instance_id is None else request.group_instance_id
    protocols: dict[str, bytes] = {}
    for protocol in request.protocols:
        protocols.setdefault(protocol.name, protocol.metadata)
    return Member(
        request.member_id or f"{prefix[:_MAX_ID_PREFIX_LENGTH]}-{unique}",
        request.group_instance_id,
        joiner.client_id,
        joiner.client_host,
        request.session_timeout_ms,
        request.rebalance_timeout_ms if request.rebalance_timeout_ms >= 0 else request.session_timeout_ms,
        protocols,
    )


def _hand_out_id(group: ClassicGroup, now: Moment, member: Member, waiter: Waiter, effects: Effects) -> None:
    if len(group.pending) >= MAX_PENDING_MEMBERS:
        del group.pending[next(iter(group.pending))]
    group.pending[member.member_id] = group.wake_by(now.monotonic_ms + member.session_timeout_ms)
    response = JoinGroupResponse(error_code=ErrorCode.MEMBER_ID_REQUIRED, member_id=member.member_id)
    effects.replies.append((waiter, response))


def _park(group: ClassicGroup, now: Moment, member: Member, waiter: Waiter, effects: Effects) -> None:
    # A client that timed out asks again, and the request that it gave up on is still here.
    turn_away(group, member, ErrorCode.REBALANCE_IN_PROGRESS, effects)
    group.joining[member.member_id] = waiter
    rebalance(group, now, effects)


def _rejoin(group: ClassicGroup, now: Moment, known: Member, offer: Member, waiter: Waiter, effects: Effects) -> None:
    is_unchanged = list(offer.protocols.items()) == list(known.protocols.items())
    # A stable group's leader joins to have the work assigned afresh, as when a topic has gained partitions.
    is_stable_follower = group.state is State.STABLE and known.member_id != group.leader
    if is_unchanged and (is_stable_follower or group.state is State.COMPLETING_REBALANCE):
        group.renew_session(known, now)
        effects.replies.append((waiter, joined(group, known)))
        return
    known.protocols = offer.protocols
    known.session_timeout_ms, known.rebalance_timeout_ms = offer.session_timeout_ms, offer.rebalance_timeout_ms
    _park(group, now, known, waiter, effects)


def _replace_static(
    group: ClassicGroup, now: Moment, old: Member, new: Member, joiner: Joiner, waiter: Waiter, effects: Effects
) -> None:
    """A restarted static member takes over its place under a new id, which fences the process that had the old one."""
    old_leader = group.leader
    remove(group, old, ErrorCode.FENCED_INSTANCE_ID, effects)
    new.assignment, new.owes_sync = old.assignment, old.owes_sync
    group.add(new)
    if old_leader == old.member_id:
        group.leader = new.member_id
    # Between join and sync the leader is assigning to the old id, so only a stable group can carry on.
    if group.state is not State.STABLE or elect_protocol(group) != group.protocol:
        _park(group, now, new, waiter, effects)
        return

    group.renew_session(new, now)
    effects.records.append(group.to_record({key: member.assignment for key, member in group.members.items()}, now))
    response = joined(group, new)
    if old_leader == old.member_id and joiner.can_skip_assignment:
        response.skip_assignment = True
    elif old_leader == old.member_id:
        # Were it told that it leads, it would work out an assignment that nobody is waiting for.
        response.leader, response.members = old.member_id, []
    effects.replies.append((waiter, response))
