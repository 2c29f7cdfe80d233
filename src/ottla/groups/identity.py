"""Who a request comes from, under either protocol."""

from collections.abc import Mapping
from typing import Protocol, TypeVar

from ottla.protocol.errors import ErrorCode, Refusal


class _Identified(Protocol):
    member_id: str


M = TypeVar("M", bound=_Identified)


def claimed_member(members: Mapping[str, M], instances: Mapping[str, M], member_id: str, instance_id: str | None) -> M:
    member = members.get(member_id) if instance_id is None else instances.get(instance_id)
    if member is None:
        raise Refusal(ErrorCode.UNKNOWN_MEMBER_ID, "the group has no such member")
    if member.member_id != member_id:
        raise Refusal(ErrorCode.FENCED_INSTANCE_ID, "another member has taken this group.instance.id")
    return member
