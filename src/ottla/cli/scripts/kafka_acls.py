"""`kafka-acls.sh`."""

import itertools
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import click

from ottla.cli.output import say, visible
from ottla.cli.scripts.connecting import CLUSTER_FLAGS, target_of
from ottla.cli.scripts.flags import BadFlags, Flag, Given
from ottla.cli.scripts.running import script
from ottla.cli.target import Target
from ottla.client.admin.acls import Acl, AclFilter
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.errors import OttlaError
from ottla.operations.grants import APPLICABLE, operation_named, operations_for
from ottla.protocol.operations import CLUSTER_NAME, WILDCARD

_RESOURCE_FLAGS = {
    "topic": "topic",
    "group": "group",
    "transactional-id": "transactional_id",
    "delegation-token": "delegation_token",
    "user-principal": "user",
}
_ENTRY_FLAGS = ("allow-principal", "deny-principal", "allow-host", "deny-host")
_PATTERNS = ("literal", "prefixed", "match", "any")


class _Resource(NamedTuple):
    type: str
    name: str
    pattern: Any  # One of _PATTERNS.

    def __str__(self) -> str:
        return (
            f"ResourcePattern(resourceType={self.type.upper()}, name={self.name}, patternType={self.pattern.upper()})"
        )

    def filter(self, *entry: Any) -> AclFilter:
        """`entry` is the fields of an _Entry, or none."""
        pattern = None if self.pattern == "any" else self.pattern
        fields = dict(zip(_Entry._fields, entry, strict=False))
        return AclFilter(resource_type=self.type, name=self.name, pattern=pattern, **fields)


class _Entry(NamedTuple):
    principal: str
    host: str
    operation: str
    permission: Any

    def __str__(self) -> str:
        principal, host, operation, permission = self
        return (
            f"(principal={principal}, host={host}, operation={operation.upper()}, permissionType={permission.upper()})"
        )


_CLUSTER = _Resource("cluster", CLUSTER_NAME, "literal")


@script(
    "Adds, removes and lists ACLs.",
    *CLUSTER_FLAGS,
    Flag("add", "Add ACLs."),
    Flag("remove", "Remove ACLs: without a principal, all those of the resources."),
    Flag("list", "List the ACLs: all, or those of the resources."),
    *(Flag(flag, "A resource; * is every one of its type. May be repeated.", "NAME") for flag in _RESOURCE_FLAGS),
    Flag("cluster", "The cluster, as a resource."),
    Flag("resource-pattern-type", "literal or prefixed; to list or remove, also match or any.", "TYPE"),
    Flag("allow-principal", "Whom to allow, as in User:alice or User:*. May be repeated.", "PRINCIPAL"),
    Flag("deny-principal", "Whom to deny. May be repeated.", "PRINCIPAL"),
    Flag("allow-host", "The IP address from which they are allowed. By default, any.", "ADDRESS"),
    Flag("deny-host", "The IP address from which they are denied. By default, any.", "ADDRESS"),
    Flag("operation", "Such as Read, Write or DescribeConfigs. May be repeated. By default, All.", "NAME"),
    Flag("producer", "Write, Describe and Create on the topics; Write and Describe on the transactional ids."),
    Flag("consumer", "Read and Describe on the topics; Read on the groups."),
    Flag("idempotent", "With --producer, also IdempotentWrite on the cluster."),
    Flag("principal", "With --list, only this one's. May be repeated.", "[PRINCIPAL]"),
    Flag("force", "Remove without asking."),
)
def main(given: Given) -> None:
    action = given.action("list", "add", "remove")
    _check(given)
    if action == "list":
        _list(target_of(given), _resources(given), _principals(given, "principal"))
    elif action == "add":
        _add(target_of(given), _wanted(given))
    else:
        _remove(target_of(given), _wanted(given), given.has("force"))


def _check(given: Given) -> None:
    given.refuse("list", "producer", "consumer", *_ENTRY_FLAGS)
    for role in ("producer", "consumer"):
        given.refuse(role, "operation", "deny-principal", "deny-host")
    if given.has("principal") and not given.has("list"):
        raise BadFlags("The --principal option is only available if --list is set")
    if given.has("producer") and not given.has("topic"):
        raise BadFlags("With --producer you must specify a --topic")
    if given.has("idempotent") and not given.has("producer"):
        raise BadFlags("The --idempotent option is only available if --producer is set")
    is_stray = given.has("cluster", "transactional-id") and not given.has("producer")
    if given.has("consumer") and (is_stray or not (given.has("topic") and given.has("group"))):
        raise BadFlags(
            "With --consumer you must specify a --topic and a --group and no --cluster or --transactional-id option "
            "should be specified."
        )


def _resources(given: Given) -> list[_Resource]:
    if (pattern := (given.value("resource-pattern-type") or "literal").lower()) not in _PATTERNS:
        raise BadFlags(f"--resource-pattern-type is {pattern}, but it must be one of {', '.join(_PATTERNS)}.")
    if given.has("add") and pattern in ("match", "any"):
        raise BadFlags(f"A '--resource-pattern-type' value of '{pattern.upper()}' is not valid when adding acls.")
    named = [
        _Resource(kind, name.strip(), pattern) for flag, kind in _RESOURCE_FLAGS.items() for name in given.values(flag)
    ]
    return list(dict.fromkeys(named)) + [_CLUSTER] * given.has("cluster", "idempotent")


def _principals(given: Given, flag: str) -> list[str]:
    principals = [text.strip() for text in given.values(flag)]
    if bare := [text for text in principals if ":" not in text]:
        raise BadFlags(f"expected a string in format principalType:principalName but got {bare[0]}")
    return principals


def _wanted(given: Given) -> dict[_Resource, list[_Entry]]:
    if not (resources := _resources(given)):
        raise BadFlags("You must provide at least one resource: --topic, --cluster, --group or --transactional-id")
    # Kafka's tool would ignore these, and remove every ACL of the resource.
    narrowing = given.among("operation", "producer", "consumer", "allow-host", "deny-host")
    if not given.has("allow-principal", "deny-principal") and (given.has("add") or narrowing):
        goal = "add ACLs" if given.has("add") else f"remove ACLs by --{narrowing[0]}"
        raise BadFlags(f"You must specify one of: --allow-principal, --deny-principal when trying to {goal}.")
    return {
        resource: [
            _Entry(principal, host.strip(), operation, permission)
            for permission in ("allow", "deny")
            for principal in _principals(given, f"{permission}-principal")
            for host in given.values(f"{permission}-host") or [WILDCARD]
            for operation in operations
        ]
        for resource in resources
        if (operations := _operations(given, resource.type))
    }


def _operations(given: Given, kind: str) -> list[str]:
    if given.has("producer", "consumer"):
        by_role = operations_for(kind, is_producer=given.has("producer"), is_consumer=given.has("consumer"))
        return ["idempotent_write"] if kind == "cluster" and given.has("idempotent") else by_role
    operations = [operation_named(text) or "" for text in given.values("operation")] or ["all"]
    if not set(operations) <= set(APPLICABLE[kind]):
        known = ", ".join(APPLICABLE[kind]).upper()
        raise BadFlags(f"ResourceType {kind.upper()} only supports operations [{known}]")
    return list(dict.fromkeys(operations))


def _split(acl: Acl) -> tuple[_Resource, _Entry]:
    entry = _Entry(acl.principal, acl.host, acl.operation, acl.permission)
    return _Resource(acl.resource_type, acl.name, acl.pattern), entry


def _find(target: Target, filters: Iterable[AclFilter]) -> set[tuple[_Resource, _Entry]]:
    async def find(admin: AsyncAdmin) -> list[Acl]:
        return [acl for wanted in filters for acl in await admin.list_acls(wanted)]

    return set(map(_split, target.run(find)))


def _list(target: Target, resources: list[_Resource], principals: list[str]) -> None:
    found = sorted(_find(target, [resource.filter() for resource in resources] or [AclFilter()]))
    for principal in principals or [""]:
        if principal:
            say(f"ACLs for principal `{principal}`")
        own = (pair for pair in found if principal in ("", pair[1].principal))
        for resource, pairs in itertools.groupby(own, lambda pair: pair[0]):
            _print(f"Current ACLs for resource `{resource}`:", (entry for _, entry in pairs))


def _add(target: Target, wanted: dict[_Resource, list[_Entry]]) -> None:
    existing, new = _find(target, (resource.filter() for resource in wanted)), []
    for resource, entries in wanted.items():
        for entry in entries:
            if (resource, entry) in existing:
                say(f"Acl (pattern={resource}, entry={entry}) already exists.")
        if missing := [entry for entry in entries if (resource, entry) not in existing]:
            _print(f"Adding ACLs for resource `{resource}`: ", missing)
            new += [Acl(one.principal, one.operation, *resource, one.permission, one.host) for one in missing]
    target.run(lambda admin: admin.create_acls(new))


def _remove(target: Target, wanted: dict[_Resource, list[_Entry]], is_forced: bool) -> None:
    filters = []
    for resource, entries in wanted.items():
        if is_forced or _is_confirmed(resource, entries):
            filters += [resource.filter(*entry) for entry in entries] or [resource.filter()]
    target.run(lambda admin: admin.delete_acls(filters))


def _is_confirmed(resource: _Resource, entries: list[_Entry]) -> bool:
    if entries:
        _print("Are you sure you want to remove ACLs: ", entries)
        say(f" from resource filter `{resource}`? (y/n)")
    else:
        say(f"Are you sure you want to delete all ACLs for resource filter `{resource}`? (y/n)")
    if not (answer := sys.stdin.readline() if sys.stdin else ""):
        raise OttlaError("there was no answer, and nothing was removed. Pass --force.")
    return answer.strip().lower() == "y"


def _print(heading: str, entries: Iterable[_Entry]) -> None:
    say(heading)
    for entry in entries:
        click.echo(f"\t{visible(str(entry))}")
    say()
