"""Lists, creates and deletes ACLs."""

import enum
from collections.abc import Iterable
from typing import Literal

import msgspec

from ottla.client.admin import arguments
from ottla.client.admin.dispatch import change, read
from ottla.client.admin.results import K, Results, admit, settle
from ottla.client.admin.routes import to_any, to_controller
from ottla.client.cluster import Cluster
from ottla.client.connection import Connection
from ottla.client.errors import InvalidUse, check
from ottla.protocol import apis
from ottla.protocol.messages import acls as wire
from ottla.protocol.operations import CLUSTER_NAME, WILDCARD, Operation, PatternType, PermissionType, ResourceType
from ottla.textfiles.entry import shown


class Acl(msgspec.Struct, frozen=True):
    """As in `Acl("User:alice", "read", "topic", "orders")`. The cluster needs no name, and "*" is every name."""

    principal: str
    operation: str  # Kafka's, in snake case: "read", "describe_configs", "all".
    resource_type: str  # "topic", "group", "transactional_id" or "cluster".
    name: str = ""
    pattern: Literal["literal", "prefixed"] = "literal"
    permission: Literal["allow", "deny"] = "allow"
    host: str = WILDCARD

    def __post_init__(self) -> None:
        if self.resource_type == "cluster" and not self.name:
            msgspec.structs.force_setattr(self, "name", CLUSTER_NAME)

    def __str__(self) -> str:
        resource = f"{self.resource_type.replace('_', ' ')} {self.name}{'*' * (self.pattern == 'prefixed')}"
        place = "the cluster" if self.resource_type == "cluster" else resource
        origin = "" if self.host == WILDCARD else f" from {self.host}"
        return f"{self.permission} {self.operation} on {place} to {self.principal}{origin}"


class AclFilter(msgspec.Struct, frozen=True, kw_only=True):
    """None matches anything. The pattern "match" finds all that bear on the name: by itself, a prefix or "*"."""

    principal: str | None = None
    operation: str | None = None
    resource_type: str | None = None
    name: str | None = None
    pattern: Literal["literal", "prefixed", "match"] | None = None
    permission: Literal["allow", "deny"] | None = None
    host: str | None = None


async def find(cluster: Cluster, wanted: AclFilter) -> list[Acl]:
    request = wire.DescribeAclsRequest(*msgspec.structs.astuple(_encoded(wanted)))

    async def ask(connection: Connection, asked: list[AclFilter]) -> Results[AclFilter, list[Acl]]:
        response = await connection.call(apis.DESCRIBE_ACLS, request)
        check(response.error_code, "cannot list the ACLs", response.error_message)
        return Results(
            [(wanted, [_decoded(resource, one) for resource in response.resources for one in resource.acls])]
        )

    return _sorted((await read(cluster, "list the ACLs", [wanted], to_any, ask))[wanted])


async def create(cluster: Cluster, acls: Iterable[Acl], partial: bool) -> Results[Acl, None]:
    entries = {acl: _creation(acl) for acl in _listed(acls)}

    async def ask(connection: Connection, asked: list[Acl]) -> Results[Acl, None]:
        response = await connection.call(apis.CREATE_ACLS, wire.CreateAclsRequest([entries[acl] for acl in asked]))
        results = Results[Acl, None]()
        for acl, one in zip(asked, response.results, strict=False):
            settle(results, acl, one.error_code, f"cannot {acl}", one.error_message)
        return results

    return await change(cluster, "create ACLs", entries, to_controller, ask, partial)


async def delete(cluster: Cluster, filters: Iterable[Acl | AclFilter]) -> list[Acl]:
    entries = {one: _encoded(one) for one in _listed(filters)}
    goal = "delete ACLs"

    async def ask(connection: Connection, asked: list[Acl | AclFilter]) -> Results[Acl | AclFilter, list[Acl]]:
        response = await connection.call(apis.DELETE_ACLS, wire.DeleteAclsRequest([entries[one] for one in asked]))
        results = Results[Acl | AclFilter, list[Acl]]()
        for key, found in zip(asked, response.filter_results, strict=False):
            outcome = next((one for one in found.matching_acls if one.error_code), found)
            if admit(results, key, outcome.error_code, f"cannot {goal}", outcome.error_message):
                results[key] = [_decoded(one, one) for one in found.matching_acls]
        return results

    deleted = await change(cluster, goal, entries, to_controller, ask)
    return _sorted(acl for acls in deleted.values() for acl in acls)


def _listed(values: Iterable[K]) -> list[K]:
    if isinstance(values, Acl | AclFilter):
        raise InvalidUse("this call takes a list. Put the ACL in one.")
    return list(values)


def _sorted(acls: Iterable[Acl]) -> list[Acl]:
    return sorted(set(acls), key=lambda acl: (acl.principal, acl.resource_type, acl.name, msgspec.structs.astuple(acl)))


def _creation(acl: Acl) -> wire.AclCreation:
    if not isinstance(acl, Acl):
        raise InvalidUse(f'{shown(repr(acl))} is no ACL. Pass one like Acl("User:alice", "read", "topic", "orders").')
    return wire.AclCreation(*msgspec.structs.astuple(_encoded(acl)))


def _encoded(acl: Acl | AclFilter) -> wire.AclFilter:
    """An Acl has no None, which would make it stand for many."""
    if not isinstance(acl, Acl | AclFilter) or (isinstance(acl, Acl) and None in msgspec.structs.astuple(acl)):
        raise InvalidUse(f"{shown(repr(acl))} is neither a whole Acl nor an AclFilter. Pass one of those.")
    name, principal, host = (
        None if text is None else arguments.text(text, "part of an ACL") for text in (acl.name, acl.principal, acl.host)
    )
    if principal is not None and ":" not in principal:
        raise InvalidUse(f"{shown(repr(principal))} is no principal. Write it as User:{shown(principal)}.")
    resource = (_number(ResourceType, acl.resource_type), name, _number(PatternType, acl.pattern))
    return wire.AclFilter(
        *resource, principal, host, _number(Operation, acl.operation), _number(PermissionType, acl.permission)
    )


def _number(kind: type[enum.IntEnum], word: str | None) -> int:
    words = {one.name.lower(): one.value for one in kind}
    anything = words.pop("any")
    if word is not None and word not in words:
        raise InvalidUse(f"{shown(repr(word))} is no {kind.__name__} of an ACL. Pass one of {', '.join(words)}.")
    return anything if word is None else words[word]


def _decoded(resource: wire.ResourceAcls | wire.DeletedAcl, entry: wire.DescribedAcl | wire.DeletedAcl) -> Acl:
    return Acl(
        entry.principal,
        _word(Operation, entry.operation),
        _word(ResourceType, resource.resource_type),
        resource.resource_name,
        "prefixed" if resource.pattern_type == PatternType.PREFIXED else "literal",
        "allow" if entry.permission_type == PermissionType.ALLOW else "deny",
        entry.host,
    )


def _word(kind: type[enum.IntEnum], number: int) -> str:
    return next((one.name.lower() for one in kind if one == number), "unknown")
