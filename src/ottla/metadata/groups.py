"""The rule for a group's settings. They are metadata, as in Kafka: they may come before the group, and outlive it."""

from ottla.metadata.changes import Draft, GroupOverridesChanged
from ottla.protocol.errors import ErrorCode, Refusal

MAX_GROUPS_WITH_OVERRIDES = 10_000


def set_group_overrides(draft: Draft, group_id: str, overrides: dict[str, str]) -> None:
    known = draft.image.group_overrides
    if overrides == known.get(group_id, {}):
        return
    if group_id not in known and len(known) >= MAX_GROUPS_WITH_OVERRIDES:
        message = f"{len(known)} groups have settings of their own, which is the most. Delete those of another group."
        raise Refusal(ErrorCode.POLICY_VIOLATION, message)
    draft.add(GroupOverridesChanged(group_id, overrides))
