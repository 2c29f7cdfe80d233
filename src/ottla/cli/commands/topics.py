"""`ottla topics`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import click

from ottla.cli.completing import topic_names
from ottla.cli.confirming import confirm, yes_option
from ottla.cli.exits import Failure, check_results
from ottla.cli.output import json_option, note, print_facts, print_json, print_table, say, size_cell
from ottla.cli.target import Target, connects
from ottla.cli.values import SELECTION, SETTING, TIME
from ottla.operations.quantities import counted

if TYPE_CHECKING:
    from ottla.client.admin.asynchronous import AsyncAdmin

_Settings = tuple[tuple[str, str], ...]

_names = click.argument("names", metavar="TOPIC...", nargs=-1, required=True, shell_complete=topic_names)
_config = click.option("-c", "--config", "settings", type=SETTING, multiple=True, help="A setting. Repeat it for more.")
_PARTITIONS = click.IntRange(1, 2**31 - 1)


@click.group()
def topics() -> None:
    """List, create, change and delete topics."""


@topics.command("list")
@click.argument("pattern", default="*")
@click.option("--internal", is_flag=True, help="Include Kafka's own topics.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the names.")
@json_option
@connects
def list_(target: Target, pattern: str, internal: bool, quiet: bool, as_json: bool) -> None:
    """List the topics, with their sizes.

    \b
    Examples:
      ottla topics list
      ottla topics list 'orders.*' --quiet
    """
    from fnmatch import fnmatchcase

    from ottla.operations.topics import summarize_topics

    def is_wanted(name: str, is_internal: bool) -> bool:
        return fnmatchcase(name, pattern) and (internal or not is_internal)

    if quiet and not as_json:
        for name, one in target.run(lambda admin: admin.describe_topics()).items():
            if is_wanted(name, one.is_internal):
                say(name)
        return
    found = [one for one in target.run(summarize_topics).values() if is_wanted(one.name, one.is_internal)]
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ("TOPIC", ">PARTITIONS", ">REPLICAS", ">RECORDS", ">SIZE"),
            (
                (one.name, len(one.partitions), one.replication_factor, one.records, size_cell(one.size_bytes))
                for one in found
            ),
        )
    else:
        note(
            "There are no topics. Make one with `ottla topics create NAME`." if pattern == "*" else "No topic matches."
        )


@topics.command()
@click.argument("names", metavar="TOPIC...", nargs=-1, required=True)
@click.option("-p", "--partitions", type=_PARTITIONS, metavar="N", help="[default: the broker's]")
@click.option("-r", "--replication-factor", type=click.IntRange(1, 32767), metavar="N", help="[default: the broker's]")
@_config
@click.option("--if-not-exists", is_flag=True, help="Leave a topic that exists as it is, without an error.")
@json_option
@connects
def create(
    target: Target,
    names: tuple[str, ...],
    partitions: int | None,
    replication_factor: int | None,
    settings: _Settings,
    if_not_exists: bool,
    as_json: bool,
) -> None:
    """Create topics.

    \b
    Examples:
      ottla topics create orders --partitions 6 --replication-factor 3
      ottla topics create prices -c cleanup.policy=compact --if-not-exists
    """
    from ottla.client.admin.descriptions import NewTopic
    from ottla.protocol.errors import ErrorCode

    wanted = [NewTopic(name, partitions or -1, replication_factor or -1, dict(settings)) for name in names]
    created = target.run(lambda admin: admin.create_topics(wanted, partial=True))
    if as_json:
        print_json(list(created.values()))
    else:
        for one in created.values():
            shape = f"{counted(one.partitions, 'partition')} of {counted(one.replication_factor, 'replica')}"
            say(f"Created topic {one.name}, with {shape}.")
    check_results(created, forgiven=ErrorCode.TOPIC_ALREADY_EXISTS if if_not_exists else None)


@topics.command()
@_names
@json_option
@connects
def describe(target: Target, names: tuple[str, ...], as_json: bool) -> None:
    """Show topics' partitions, and the settings that they have of their own.

    \b
    Example:
      ottla topics describe orders
    """
    from ottla.client.admin.results import Results
    from ottla.operations.topics import TopicSummary, own_settings, summarize_topics

    async def read(admin: AsyncAdmin) -> tuple[Results[str, TopicSummary], dict[str, dict[str, str | None]]]:
        found = await summarize_topics(admin, names)
        return found, await own_settings(admin, found)

    found, settings = target.run(read)
    if as_json:
        from msgspec.structs import asdict

        print_json([asdict(topic) | {"configs": settings.get(name)} for name, topic in found.items()])
    for index, topic in enumerate(() if as_json else found.values()):
        if index:
            say()
        own = " ".join(f"{name}={value}" for name, value in settings.get(topic.name, {}).items())
        facts = {"Topic": topic.name, "Id": topic.topic_id, "Records": topic.records}
        print_facts(facts | {"Size": size_cell(topic.size_bytes), "Settings": own})
        say()
        print_table(
            (">PARTITION", ">LEADER", "REPLICAS", "IN-SYNC", ">START", ">END", ">SIZE"),
            (
                (
                    one.partition,
                    one.leader,
                    one.replicas,
                    one.isr,
                    one.start_offset,
                    one.end_offset,
                    size_cell(one.size_bytes),
                )
                for one in topic.partitions
            ),
        )
    check_results(found)


@topics.command()
@click.argument("topic", shell_complete=topic_names)
@click.option("-p", "--partitions", type=_PARTITIONS, metavar="N", help="Grow to this many. It cannot be undone.")
@_config
@click.option("--delete-config", "removals", metavar="KEY", multiple=True, help="Return a setting to its default.")
@json_option
@connects
def alter(
    target: Target, topic: str, partitions: int | None, settings: _Settings, removals: tuple[str, ...], as_json: bool
) -> None:
    """Add partitions to a topic, or change its settings.

    With more partitions, a key's new records may go to another partition than its old ones.

    \b
    Examples:
      ottla topics alter orders --partitions 12
      ottla topics alter orders -c retention.ms=86400000 --delete-config segment.bytes
    """
    changes: dict[str, str | None] = {**dict(settings), **dict.fromkeys(removals)}
    if not changes and partitions is None:
        raise click.UsageError("there is nothing to change. Pass --partitions, --config or --delete-config.")
    if len(changes) < len(settings) + len(removals):
        raise click.UsageError("a setting is named twice. Name each once.")

    async def change(admin: AsyncAdmin) -> None:
        """A refusal of one part comes before the other is done."""
        if partitions and changes:
            await admin.create_partitions(topic, partitions, validate_only=True)
        if changes:
            await admin.alter_configs(topic, changes)
        if partitions:
            await admin.create_partitions(topic, partitions)

    target.run(change)
    if as_json:
        print_json({"name": topic, "partitions": partitions, "configs": changes})
        return
    if changes:
        say(f"Changed {', '.join(changes)} of topic {topic}.")
    if partitions:
        say(f"Topic {topic} now has {partitions} partitions.")


@topics.command()
@_names
@click.option("--if-exists", is_flag=True, help="Pass over a topic that does not exist, without an error.")
@click.option("--internal", is_flag=True, help="Allow Kafka's own topics, with every group's offsets or transaction.")
@yes_option
@json_option
@connects
def delete(target: Target, names: tuple[str, ...], if_exists: bool, internal: bool, yes: bool, as_json: bool) -> None:
    """Delete topics, with their records.

    \b
    Examples:
      ottla topics delete orders
      ottla topics delete $(ottla topics list 'test-*' --quiet) --yes
    """
    from ottla.operations.topics import summarize_topics
    from ottla.protocol.errors import ErrorCode

    forgiven = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION if if_exists else None
    found = target.run(lambda admin: summarize_topics(admin, names))
    check_results(found, forgiven)
    if not internal and (own := [name for name, one in found.items() if one.is_internal]):
        raise Failure(
            f"the brokers keep the groups' offsets or the transactions in {', '.join(own)}. Nothing was deleted. "
            "To lose those, pass --internal."
        )
    counts = [one.records for one in found.values()]
    records = "all the records" if None in counts else counted(sum(filter(None, counts)), "record")
    confirm(f"Delete {', '.join(found)}, with {records}?", yes or not found)
    deleted = target.run(lambda admin: admin.delete_topics(found, partial=True))
    if as_json:
        print_json(list(deleted))
    else:
        for name in deleted:
            say(f"Deleted topic {name}.")
    check_results(deleted, forgiven)


@topics.command()
@click.argument("selection", metavar="TOPIC[:N,N]", type=SELECTION, shell_complete=topic_names)
@click.option("--before", "before_ms", type=TIME, help="Keep the first record of this time or later, and all after it.")
@click.option("--before-offset", type=click.IntRange(0), metavar="N", help="Keep the records from this offset on.")
@click.option("--dry-run", is_flag=True, help="Only show what would be deleted.")
@yes_option
@json_option
@connects
def truncate(
    target: Target,
    selection: tuple[str, tuple[int, ...] | None],
    before_ms: int | None,
    before_offset: int | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Delete a topic's records, or only its older ones. Offsets go on from where they were.

    \b
    Examples:
      ottla topics truncate orders
      ottla topics truncate orders --before '7d ago'
      ottla topics truncate orders:0,3 --before-offset 1200 --yes
    """
    if before_ms is not None and before_offset is not None:
        raise click.UsageError("pass --before or --before-offset, and not both.")
    if before_ms is not None and before_ms > time.time() * 1000 + 1:
        raise click.UsageError("--before is in the future. Correct it, or leave it out to delete every record.")
    from ottla.operations.truncation import apply_truncation, plan_truncation

    cuts = target.run(lambda admin: plan_truncation(admin, dict([selection]), before_offset, before_ms))
    records = counted(count := sum(cut.records for cut in cuts), "record")
    if as_json:
        print_json(cuts)
    else:
        print_table(
            (">PARTITION", ">START", ">NEW-START", ">END", ">TO-DELETE"),
            ((cut.partition, cut.start_offset, cut.new_start_offset, cut.end_offset, cut.records) for cut in cuts),
        )
    if not count:
        note("There is nothing to delete.")
    elif not dry_run:
        confirm(f"Delete {records} of topic {selection[0]}?", yes)
        check_results(target.run(lambda admin: apply_truncation(admin, cuts)))
        note(f"Deleted {records}.")
