"""`ottla configs`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ottla.cli.completing import group_names, topic_names
from ottla.cli.exits import Exit, Failure
from ottla.cli.output import json_option, note, print_json, print_table, say
from ottla.cli.target import Target, connects
from ottla.cli.values import SETTING

if TYPE_CHECKING:
    from ottla.client.admin.descriptions import ConfigEntry, ConfigResource

_Settings = tuple[tuple[str, str], ...]


def _of_a_resource(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("-t", "--topic", metavar="NAME", shell_complete=topic_names, help="A topic's settings.")
    @click.option("--broker", type=click.IntRange(0), metavar="ID", help="One broker's.")
    @click.option("--cluster", is_flag=True, help="The defaults of every broker.")
    @click.option("-g", "--group", metavar="NAME", shell_complete=group_names, help="A group's.")
    @functools.wraps(command)
    def with_resource(topic: str | None, broker: int | None, cluster: bool, group: str | None, **rest: Any) -> None:
        from ottla.client.admin.descriptions import ConfigResource

        named: dict[Any, object] = {
            "topic": topic,
            "broker": broker,
            "cluster": "" if cluster else None,
            "group": group,
        }
        given = [ConfigResource(kind, str(name)) for kind, name in named.items() if name is not None]
        if len(given) != 1:
            raise click.UsageError("pass one of --topic, --broker, --cluster and --group.")
        command(resource=given[0], **rest)

    return with_resource


@click.group()
def configs() -> None:
    """Show and change the settings of topics, brokers and groups."""


@configs.command()
@click.argument("patterns", metavar="[KEY]...", nargs=-1)
@_of_a_resource
@click.option("-a", "--all", "everything", is_flag=True, help="Include the settings that are at their defaults.")
@json_option
@connects
def describe(
    target: Target, resource: ConfigResource, patterns: tuple[str, ...], everything: bool, as_json: bool
) -> None:
    """Show settings, with where each comes from and what it overrides.

    A KEY may have wildcards. Without one, it shows the settings that are not at their defaults.

    \b
    Examples:
      ottla configs describe --topic orders
      ottla configs describe --topic orders 'retention.*'
      ottla configs describe --broker 1 --all
    """
    from fnmatch import fnmatchcase

    found = list(target.run(lambda admin: admin.describe_configs([resource]))[resource].values())
    for pattern in patterns:
        if not any(fnmatchcase(entry.name, pattern) for entry in found):
            raise Failure(f"{resource} has no setting {pattern!r}. See them all with --all.", Exit.NOT_FOUND)
    if patterns:
        found = [entry for entry in found if any(fnmatchcase(entry.name, pattern) for pattern in patterns)]
    elif not everything:
        found = [entry for entry in found if entry.source != "default"]
    if as_json:
        print_json(found)
    elif found:
        print_table(("SETTING", "VALUE", "SOURCE", "OVERRIDES"), map(_row, found))
    else:
        note(f"Every setting of {resource} is at its default.")


def _row(entry: ConfigEntry) -> tuple[object, ...]:
    if entry.is_sensitive:
        return entry.name, "(hidden)", entry.source, None
    overridden = " ".join(f"{one.source}:{one.name}={one.value}" for one in entry.synonyms[1:])
    return entry.name, entry.value, entry.source, overridden


@configs.command()
@click.argument("settings", metavar="[KEY=VALUE]...", type=SETTING, nargs=-1)
@_of_a_resource
@click.option("--delete", "removals", metavar="KEY", multiple=True, help="Return a setting to its default.")
@click.option("--append", type=SETTING, multiple=True, help="Add to a setting that is a list.")
@click.option("--subtract", type=SETTING, multiple=True, help="Take from a setting that is a list.")
@click.option("--dry-run", is_flag=True, help="Only have the broker check the change.")
@json_option
@connects
def alter(
    target: Target,
    resource: ConfigResource,
    settings: _Settings,
    removals: tuple[str, ...],
    append: _Settings,
    subtract: _Settings,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Change settings while the cluster runs: all of them, or none.

    \b
    Examples:
      ottla configs alter --topic orders retention.ms=86400000 --delete segment.bytes
      ottla configs alter --topic orders --append cleanup.policy=compact
      ottla configs alter --cluster log.retention.ms=604800000
    """
    keys = [*(key for key, _ in settings + append + subtract), *removals]
    if not keys:
        raise click.UsageError("there is nothing to change. Pass KEY=VALUE, --delete, --append or --subtract.")
    if len(set(keys)) < len(keys):
        raise click.UsageError("a setting is named twice. Name each once, with commas between a list's items.")
    changes: dict[str, str | None] = {**dict(settings), **dict.fromkeys(removals)}
    target.run(
        lambda admin: admin.alter_configs(
            resource, changes, append=dict(append), subtract=dict(subtract), validate_only=dry_run
        )
    )
    if as_json:
        print_json({"resource": resource, "keys": keys, "is_applied": not dry_run})
    else:
        say(f"{'Would change' if dry_run else 'Changed'} {', '.join(keys)} of {resource}.")
