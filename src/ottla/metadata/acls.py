"""The rules that add and remove ACLs, and the filters that find them. What they allow is the authorizer's matter."""

import itertools
from collections.abc import Iterable

from ottla.metadata.changes import AclsChanged, Draft
from ottla.metadata.image import Acl
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.acls import AclFilter
from ottla.protocol.operations import CLUSTER_NAME, WILDCARD, Operation, PatternType, PermissionType, ResourceType

MAX_ACLS = 50_000
MAX_COMPARISONS = 10 * MAX_ACLS  # Of a filter with an ACL, in one request.
_MAX_TEXT_CHARACTERS = 4096
_ANY = 1  # In each of the enums.
_NUMBERS = {kind.__name__: frozenset(kind) for kind in (ResourceType, PatternType, Operation, PermissionType)}


def check_acl(acl: Acl) -> None:
    numbers = (acl.resource_type, acl.pattern_type, acl.operation, acl.permission_type)
    _check_numbers(numbers)
    kind, colon, _ = acl.principal.partition(":")
    if _ANY in numbers or acl.pattern_type == PatternType.MATCH:
        fault = "ANY and MATCH are for filters. An ACL names one type of resource, pattern, operation and permission."
    elif not acl.resource_name:
        fault = "The resource has no name. For every resource of its type, use *."
    elif acl.resource_type == ResourceType.CLUSTER and acl.resource_name != CLUSTER_NAME:
        fault = f"The cluster's name in an ACL is {CLUSTER_NAME}."
    elif not (kind and colon):
        fault = f"{acl.principal!r} is not a principal. Write it as in User:alice, or User:* for everyone."
    elif max(map(len, (acl.resource_name, acl.principal, acl.host))) > _MAX_TEXT_CHARACTERS:
        fault = f"A name in an ACL has at most {_MAX_TEXT_CHARACTERS} characters."
    else:
        return
    raise Refusal(ErrorCode.INVALID_REQUEST, fault)


def check_filter(wanted: AclFilter) -> None:
    _check_numbers((wanted.resource_type_filter, wanted.pattern_type_filter, wanted.operation, wanted.permission_type))


def _check_numbers(numbers: tuple[int, ...]) -> None:
    for (kind, known), number in zip(_NUMBERS.items(), numbers, strict=True):
        if number not in known:
            raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no {kind} {number}.")


def add_acls(draft: Draft, acls: Iterable[Acl]) -> None:
    """They have been checked. One that exists is left as it is."""
    known = draft.image.acls
    new = tuple(acl for acl in dict.fromkeys(acls) if acl not in known)
    if len(known) + len(new) > MAX_ACLS:
        message = f"A cluster has at most {MAX_ACLS} ACLs. Delete some, or replace many by one with a prefix."
        raise Refusal(ErrorCode.POLICY_VIOLATION, message)
    if new:
        draft.add(AclsChanged(added=new))


def remove_acls(draft: Draft, filters: list[AclFilter]) -> list[list[Acl]]:
    """What each filter found."""
    index: dict[tuple[str | None, str | None], list[Acl]] = {}  # By principal and name, with None for any.
    for acl in draft.image.acls:
        for key in itertools.product((acl.principal, None), (acl.resource_name, None)):
            index.setdefault(key, []).append(acl)
    candidates = [index.get((wanted.principal_filter, _exact_name(wanted)), ()) for wanted in filters]
    if sum(map(len, candidates)) > MAX_COMPARISONS:
        message = "These filters are too many and too wide. Send fewer at a time, or name principals and resources."
        raise Refusal(ErrorCode.POLICY_VIOLATION, message)
    found = list(map(find_acls, candidates, filters))
    if removed := tuple(dict.fromkeys(acl for acls in found for acl in acls)):
        draft.add(AclsChanged(removed=removed))
    return found


def _exact_name(wanted: AclFilter) -> str | None:
    return None if wanted.pattern_type_filter == PatternType.MATCH else wanted.resource_name_filter


def find_acls(acls: Iterable[Acl], wanted: AclFilter) -> list[Acl]:
    return [
        acl
        for acl in acls
        if wanted.principal_filter in (None, acl.principal)
        and wanted.host_filter in (None, acl.host)
        and wanted.resource_type_filter in (_ANY, acl.resource_type)
        and wanted.operation in (_ANY, acl.operation)
        and wanted.permission_type in (_ANY, acl.permission_type)
        and _fits_pattern(acl, wanted.pattern_type_filter, wanted.resource_name_filter)
    ]


def _fits_pattern(acl: Acl, pattern_type: int, name: str | None) -> bool:
    if pattern_type != PatternType.MATCH:
        return pattern_type in (_ANY, acl.pattern_type) and name in (None, acl.resource_name)
    if name is None:
        return True
    if acl.pattern_type == PatternType.PREFIXED:
        return name.startswith(acl.resource_name)
    return acl.resource_name in (name, WILDCARD)
