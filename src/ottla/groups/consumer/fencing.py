"""Who may commit and read a group's offsets."""

from collections.abc import Iterable

from ottla.groups.consumer.group import ConsumerGroup, Member
from ottla.groups.consumer.partitions import Partition
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.offset_commit import OffsetCommitRequest
from ottla.protocol.messages.offset_fetch import WantedGroup


def admit_commit(
    group: ConsumerGroup,
    request: OffsetCommitRequest,
    partitions: Iterable[Partition],
    is_transactional: bool,
    has_member_epochs: bool,
) -> None:
    """`has_member_epochs` says whether the request's version is one that members of this protocol may use."""
    epoch = request.generation_id_or_member_epoch
    if epoch < 0 and not group.members:
        return  # An admin tool, or a consumer that picks its own partitions.
    if is_transactional and epoch < 0 and not request.member_id and request.group_instance_id is None:
        return  # A producer from before KIP-447, which is fenced by its transactional id alone.
    member = group.member(request.member_id, None)
    if not has_member_epochs and not member.is_classic:
        raise Refusal(
            ErrorCode.UNSUPPORTED_VERSION, "a member of the consumer protocol commits with version 9 or later"
        )
    standing = member.standing
    if epoch > standing.epoch:
        raise _stale(member)
    if epoch < standing.epoch:
        # A commit may cross a heartbeat's reply. It stands for partitions that have been the member's all along.
        for partition in partitions:
            given_in = standing.assigned.get(partition, standing.revoking.get(partition))
            if given_in is None or given_in > epoch:
                raise _stale(member)


def admit_fetch(group: ConsumerGroup, wanted: WantedGroup) -> None:
    if wanted.member_id is not None or wanted.member_epoch >= 0:
        member = group.member(wanted.member_id or "", None)
        if wanted.member_epoch != member.standing.epoch:
            raise _stale(member)


def _stale(member: Member) -> Refusal:
    code = ErrorCode.ILLEGAL_GENERATION if member.is_classic else ErrorCode.STALE_MEMBER_EPOCH
    return Refusal(code, f"the member's epoch is {member.standing.epoch}")
