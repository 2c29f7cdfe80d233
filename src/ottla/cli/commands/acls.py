"""`ottla acls`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import click

from ottla.cli.completing import group_names, topic_names
from ottla.cli.confirming import confirm, yes_option
from ottla.cli.exits import Exit, Failure, check_results
from ottla.cli.output import json_option, note, print_json, print_table, say
from ottla.cli.target import Target, connects
from ottla.cli.values import Parsed
from ottla.operations.grants import APPLICABLE, operation_named, operations_for

if TYPE_CHECKING:
    from ottla.client.admin.acls import Acl

_Command = Callable[..., None]


class _Resource(NamedTuple):
    type: str
    name: str
    pattern: Literal["literal", "prefixed"]


def _principal(text: str) -> str:
    if not text.removeprefix("User:") or text.startswith(("user:", "USER:")):
        raise ValueError(f"{text!r} is no user. Write it like alice or User:alice, or * for everyone.")
    return text if text.startswith(("User:", "Group:")) else f"User:{text}"


def _operations(text: str) -> list[str]:
    found = [operation_named(word) for word in text.split(",")]
    if None in found:
        raise ValueError(f"{text!r} is no operation. Those of a topic are {', '.join(APPLICABLE['topic'])}.")
    return [one for one in found if one]


def _host(text: str) -> str:
    """A name would match nobody, and a denial would then quietly do nothing."""
    import ipaddress

    try:
        if text != "*":
            ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f"{text!r} is no IP address. Write it like 10.0.0.7, or 10.0.0.0/8 for a range.") from None
    return text


_USER = Parsed("user", _principal)


def _on_resources(command: _Command) -> _Command:
    @click.option("-t", "--topic", metavar="NAME", multiple=True, shell_complete=topic_names, help="A topic.")
    @click.option("-g", "--group", metavar="NAME", multiple=True, shell_complete=group_names, help="A group.")
    @click.option("--transactional-id", metavar="NAME", multiple=True, help="A transactional id.")
    @click.option("--cluster", is_flag=True, help="The cluster.")
    @functools.wraps(command)
    def with_resources(cluster: bool, **rest: Any) -> None:
        from ottla.protocol.operations import CLUSTER_NAME

        resources = [
            _resource(kind, name) for kind in ("topic", "group", "transactional_id") for name in rest.pop(kind)
        ]
        command(resources=resources + [_Resource("cluster", CLUSTER_NAME, "literal")] * cluster, **rest)

    return with_resources


def _resource(kind: str, name: str) -> _Resource:
    if not name or (kind == "topic" and ("*" in name[:-1] or "," in name)):
        raise click.UsageError(f"{name!r} is no name. Give one for each option, with a * only at its end.")
    return _Resource(kind, name[:-1], "prefixed") if name[1:].endswith("*") else _Resource(kind, name, "literal")


def _with_operations(command: _Command) -> _Command:
    @click.option(
        "-o", "--operation", type=Parsed("name", _operations), multiple=True, help="Such as read, write or all."
    )
    @click.option("--producer", is_flag=True, help="Write, describe and create topics; use transactional ids.")
    @click.option("--consumer", is_flag=True, help="Read and describe topics; be a member of groups.")
    @click.option("--deny", is_flag=True, help="An ACL that denies, which wins over any that allows.")
    @functools.wraps(command)
    def with_operations(
        resources: list[_Resource], operation: tuple[list[str], ...], producer: bool, consumer: bool, **rest: Any
    ) -> None:
        named = [one for some in operation for one in some]
        kinds = {resource.type for resource in resources}
        if (named or producer or consumer) and not kinds:
            raise click.UsageError("name a resource, with --topic, --group, --transactional-id or --cluster.")
        if (producer or consumer) and "topic" not in kinds:
            raise click.UsageError("--producer and --consumer need a --topic.")
        wanted = {}
        for resource in resources:
            if unfit := [one for one in named if one not in APPLICABLE[resource.type]]:
                known = ", ".join(APPLICABLE[resource.type])
                raise click.UsageError(f"a {resource.type} has no operation {unfit[0]}. It has {known}.")
            wanted[resource] = named + operations_for(resource.type, is_producer=producer, is_consumer=consumer)
            if (producer or consumer) and not wanted[resource]:
                raise click.UsageError(f"that role does nothing with a {resource.type}. Name an --operation for it.")
        if consumer and "group" not in kinds:
            note("Warning: no --group is named, and a consumer needs one to share partitions or commit offsets.")
        command(wanted=wanted, **rest)

    return with_operations


@click.group()
def acls() -> None:
    """Say what each user may do.

    USER is a name, or * for everyone. A resource's NAME may end in *, for all that start so.
    """


@acls.command("list")
@click.argument("user", type=_USER, required=False)
@_on_resources
@json_option
@connects
def list_(target: Target, user: str | None, resources: list[_Resource], as_json: bool) -> None:
    """List the ACLs, or those that bear on a user or a resource.

    Those for everyone, for a prefix and for every name are included where they apply.

    \b
    Examples:
      ottla acls list
      ottla acls list alice
      ottla acls list --topic orders
    """
    found = [
        acl
        for acl in target.run(lambda admin: admin.list_acls())
        if (user is None or acl.principal in (user, "User:*"))
        and (not resources or any(_overlaps(acl, resource) for resource in resources))
    ]
    if as_json:
        print_json(found)
    elif found:
        print_table(("PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "HOST"), map(_row, found))
    else:
        note("There are no such ACLs.")


def _overlaps(acl: Acl, resource: _Resource) -> bool:
    def covers(one: Acl | _Resource, name: str) -> bool:
        return name.startswith(one.name) if one.pattern == "prefixed" else one.name in (name, "*")

    return acl.resource_type == resource.type and (covers(acl, resource.name) or covers(resource, acl.name))


def _row(acl: Acl) -> tuple[str, ...]:
    name = acl.name + "*" * (acl.pattern == "prefixed")
    return acl.principal, acl.permission, acl.operation, acl.resource_type, name, acl.host


@acls.command()
@click.argument("user", type=_USER)
@_on_resources
@_with_operations
@click.option(
    "--host", "hosts", type=Parsed("address", _host), multiple=True, help="Only from this IP address or range."
)
@json_option
@connects
def add(
    target: Target, user: str, wanted: dict[_Resource, list[str]], deny: bool, hosts: tuple[str, ...], as_json: bool
) -> None:
    """Allow a user something, or deny it.

    \b
    Examples:
      ottla acls add shop --producer --topic orders
      ottla acls add billing --consumer --topic 'orders*' --group billing
      ottla acls add '*' --deny --operation delete --topic ledger
    """
    from ottla.client.admin.acls import Acl

    if not wanted or not all(wanted.values()):
        raise click.UsageError("name a resource such as --topic, and --producer, --consumer or an --operation.")
    new = [
        Acl(user, operation, *resource, "deny" if deny else "allow", host)
        for resource, operations in wanted.items()
        for operation in operations
        for host in hosts or ("*",)
    ]
    results = target.run(lambda admin: admin.create_acls(new, partial=True))
    _report("Added", list(results), as_json)
    check_results(results)


@acls.command()
@click.argument("user", type=_USER)
@_on_resources
@_with_operations
@click.option("--host", "hosts", metavar="ADDRESS", multiple=True, help="Only the ACLs for this address or range.")
@yes_option
@json_option
@connects
def remove(
    target: Target,
    user: str,
    wanted: dict[_Resource, list[str]],
    deny: bool,
    hosts: tuple[str, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Remove the ACLs that allow a user something, or with --deny those that deny it.

    It takes the options of `add`. With no operation it removes every one, and with no resource those on all.

    \b
    Examples:
      ottla acls remove shop --producer --topic orders
      ottla acls remove shop --yes
    """
    from ottla.client.admin.acls import AclFilter

    def is_meant(acl: Acl) -> bool:
        operations = wanted.get(_Resource(acl.resource_type, acl.name, acl.pattern)) if wanted else []
        is_named = operations is not None and (not operations or acl.operation in operations)
        return is_named and (not hosts or acl.host in hosts)

    own = AclFilter(principal=user, permission="deny" if deny else "allow")
    if not (doomed := list(filter(is_meant, target.run(lambda admin: admin.list_acls(own))))):
        raise Failure(
            f"{user} has no such ACL that {'denies' if deny else 'allows'}. See `ottla acls list`.", Exit.NOT_FOUND
        )
    if not yes:
        for acl in doomed:
            note(str(acl))
    confirm(f"Remove {'this ACL' if len(doomed) == 1 else f'these {len(doomed)} ACLs'}?", yes)
    _report("Removed", target.run(lambda admin: admin.delete_acls(doomed)), as_json)


def _report(verb: str, changed: Sequence[Acl], as_json: bool) -> None:
    if as_json:
        print_json(changed)
    else:
        for acl in changed:
            say(f"{verb}: {acl}")
