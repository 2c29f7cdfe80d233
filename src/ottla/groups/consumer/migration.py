"""The rules that turn a classic group into a consumer group, and back. Each is one batch, so all or nothing."""

from ottla.groups.classic import group as classic
from ottla.groups.classic.rebalance import elect_protocol, rebalance, turn_away
from ottla.groups.consumer import records
from ottla.groups.consumer.embedded import assignment_for, classic_metadata, read_assignment, read_subscription
from ottla.groups.consumer.group import FIRST_EPOCH, ConsumerGroup, Progress, Standing
from ottla.groups.consumer.partitions import from_named
from ottla.groups.effects import Effects, Moment, Steps
from ottla.groups.state import ShardState
from ottla.protocol.consumer_protocol import PROTOCOL_TYPE
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.offsets_topic import GroupMetadataKey, GroupRecord
from ottla.protocol.primitives import MalformedMessage

# Their members need nothing from an assignment but its partitions, though librdkafka's sticky leaders send more.
_STOCK_ASSIGNORS = ("range", "roundrobin", "sticky", "cooperative-sticky")


def upgrade(state: ShardState, now: Moment, group_id: str) -> Steps[None]:
    """Makes a consumer group, of the classic group's members if there is one."""
    old = state.groups.get(group_id)
    effects = Effects([] if old is None else [(GroupMetadataKey(group_id), None)])
    epoch = max(old.generation, FIRST_EPOCH) if old and old.members else FIRST_EPOCH
    # With no hash of its topics, it is assigned afresh. That makes up for a rebalance that was under way.
    effects.records += [records.group_epoch(group_id, epoch, 0), records.assignment_epoch(group_id, epoch, now)]
    if old and old.members:
        _check_upgrade(state, old)
        try:
            effects.records += _converted(state, old, epoch)
        except MalformedMessage as error:
            raise _cannot_upgrade(f"a member's subscription or assignment cannot be read ({error})") from error
        for member in old.members.values():
            turn_away(old, member, ErrorCode.REBALANCE_IN_PROGRESS, effects)
            old.renew_session(member, now)  # In case the log refuses, and the group stays as it is.
    yield effects


def _check_upgrade(state: ShardState, old: classic.ClassicGroup) -> None:
    if (policy := state.config.migration_policy) not in ("bidirectional", "upgrade"):
        raise _cannot_upgrade(f"group.consumer.migration.policy is {policy}")
    if old.protocol_type != PROTOCOL_TYPE:
        raise _cannot_upgrade(f"its members are of the type {old.protocol_type}")
    if len(old.members) > state.config.consumer_max_size:
        raise _cannot_upgrade("it has more members than group.consumer.max.size")


def _cannot_upgrade(reason: str) -> Refusal:
    return Refusal(ErrorCode.GROUP_ID_NOT_FOUND, f"the classic group cannot become a consumer group: {reason}")


def _converted(state: ShardState, old: classic.ClassicGroup, epoch: int) -> list[GroupRecord]:
    """The generation becomes every member's epoch, and what the leader last assigned becomes its target."""
    group_id = old.group_id
    assignments = {key: read_assignment(member.assignment) for key, member in old.members.items()}
    if old.protocol not in _STOCK_ASSIGNORS and any(assignment.user_data for assignment in assignments.values()):
        raise _cannot_upgrade("its assignor passes data of its own to the members")
    assigned = {key: from_named(state.image, given.assigned_partitions) for key, given in assignments.items()}
    taken = set().union(*assigned.values())
    written: list[GroupRecord] = []
    for member_id, member in old.members.items():
        subscription = read_subscription(member.protocols)
        # A cooperative leader assigns a moving partition to nobody, and its owner may not have heard yet.
        revoking = from_named(state.image, subscription.owned_partitions) - taken
        taken |= revoking
        progress = Progress.UNREVOKED_PARTITIONS if revoking else Progress.STABLE
        held = dict.fromkeys(assigned[member_id], epoch), dict.fromkeys(revoking, epoch)
        written += [
            records.metadata(group_id, member_id, classic_metadata(member, subscription)),
            records.target(group_id, member_id, assigned[member_id]),
            records.standing(group_id, member_id, Standing(epoch, epoch, progress, *held)),
        ]
    return written


def can_downgrade(state: ShardState, group: ConsumerGroup) -> bool:
    return (
        state.config.migration_policy in ("bidirectional", "downgrade")
        and 0 < len(group.members) <= state.config.max_size
        and all(member.is_classic for member in group.members.values())
    )


def downgrade(state: ShardState, now: Moment, group: ConsumerGroup) -> Steps[None]:
    """For a group that is empty or has only classic members.

    Those then rebalance, since none of them knows itself to be the leader, who watches the topics for changes. The
    record names no leader, which tells a coordinator that takes over that the rebalance is still due.
    """
    draft, assignments = classic.ClassicGroup(group.group_id, protocol_type=PROTOCOL_TYPE), {}
    for member_id, member in sorted(group.members.items()):
        metadata, protocols = member.metadata, {one.name: one.metadata for one in member.classic.supported_protocols}
        who = member_id, metadata.instance_id, metadata.client_id, metadata.client_host
        draft.add(classic.Member(*who, member.classic.session_timeout_ms, metadata.rebalance_timeout_ms, protocols))
        assignments[member_id] = assignment_for(state.image, member)
    if draft.members:
        # It is the epoch that the members are in, so they can still commit what they have read.
        draft.generation, draft.protocol = group.assignment_epoch, elect_protocol(draft)
    yield Effects([*records.without_group(group), draft.to_record(assignments, now)])
    if draft.members:
        converted, effects = state.groups[group.group_id], Effects()
        for member_id, drafted in draft.members.items():
            converted.members[member_id].protocols = drafted.protocols  # The record has room only for the elected one.
        rebalance(converted, now, effects)
        yield effects
