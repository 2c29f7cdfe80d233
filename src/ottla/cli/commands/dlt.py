"""`ottla dlt`."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ottla.cli.completing import topic_names
from ottla.cli.confirming import confirm, yes_option
from ottla.cli.exits import Failure
from ottla.cli.output import (
    age_cell,
    cut_cell,
    json_option,
    note,
    plain,
    print_facts,
    print_json,
    print_table,
    say,
    text_cell,
)
from ottla.cli.target import Target, connects, not_empty
from ottla.cli.values import Parsed
from ottla.operations.quantities import counted

if TYPE_CHECKING:
    from ottla.client.admin.asynchronous import AsyncAdmin
    from ottla.client.admin.descriptions import TopicDescription
    from ottla.operations.dead_letters import Choice, Listed

_DEFAULT_LIMIT = 100
_CELL_CHARACTERS = 70


def _place(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*([0-9]{1,9}):([0-9]{1,18})\s*", text)):
        raise ValueError(f"{text!r} names no letter. Write it as the list does, like 0:17.")
    return int(found[1]), int(found[2])


def _chooses(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options that choose letters, and passes it their values as `choice`."""

    @click.option("-g", "--group", metavar="ID", help="Only those on which this group failed.")
    @click.option("--error", metavar="TEXT", help="Only those with this in their exception's class or message.")
    @click.option("--letter", "places", type=Parsed("partition:offset", _place), multiple=True, help="Only this one.")
    @click.option("-a", "--all", "everything", is_flag=True, help="Include those that have been redriven.")
    @click.option("-n", "--limit", type=click.IntRange(1), metavar="N", help="At most this many.")
    @functools.wraps(command)
    def with_choice(
        *arguments: Any, group: str | None, error: str | None, places: Any, everything: bool, limit: Any, **rest: Any
    ) -> None:
        from ottla.operations.dead_letters import Choice

        command(*arguments, choice=Choice(group, error, frozenset(places), everything, limit), **rest)

    return with_choice


@click.group()
def dlt() -> None:
    """List dead letters, and send them back."""


@dlt.command("list")
@click.argument("topic", required=False, shell_complete=topic_names)
@_chooses
@click.option("-v", "--verbose", is_flag=True, help="Show each one's value and stack trace.")
@json_option
@connects
def list_(target: Target, topic: str | None, choice: Choice, verbose: bool, as_json: bool) -> None:
    """List the dead letters that wait, by default the first 100.

    TOPIC is a dead-letter topic, or the topic that they came from. Without it, each dead-letter topic is counted.

    \b
    Examples:
      ottla dlt list
      ottla dlt list orders --group billing
      ottla dlt list orders --letter 0:17 --verbose
    """
    from msgspec.structs import replace

    from ottla.operations import dead_letters

    if topic is None:
        if choice != dead_letters.Choice() or verbose:
            raise click.UsageError("name the topic whose letters to show.")
        _summarize(target, as_json)
        return
    limit = choice.limit or _DEFAULT_LIMIT

    async def read(admin: AsyncAdmin) -> tuple[str, list[Listed]]:
        found = await dead_letters.find_topic(admin, topic)
        letters = dead_letters.list_letters(admin, target.options(), found, replace(choice, limit=limit + 1))
        return found.name, [listed async for listed in letters]

    name, found = target.run(read)
    shown = sorted(found[:limit], key=lambda listed: (listed.letter.record.partition, listed.letter.record.offset))
    if as_json:
        print_json([_as_json(listed) for listed in shown])
    elif verbose:
        for listed in shown:
            _describe(listed)
    elif shown:
        print_table(("LETTER", ">AGE", "STATE", "GROUP", "ORIGIN", "KEY", "ERROR"), map(_row, shown))
    if not shown:
        note(f"No such dead letter is {'' if choice.includes_redriven else 'waiting '}in {name}.")
    elif len(found) > limit and choice.limit is None:
        note(f"There are more than these {limit}. Raise --limit.")


def _summarize(target: Target, as_json: bool) -> None:
    from ottla.operations.dead_letters import summarize

    topics = target.run(lambda admin: summarize(admin, target.options()))
    if as_json:
        print_json(topics)
    elif topics:
        rows = ((one.name, one.waiting, one.redriven, one.newest_ms and age_cell(one.newest_ms)) for one in topics)
        print_table(("TOPIC", ">WAITING", ">REDRIVEN", ">NEWEST"), rows)
    else:
        note("There is no dead-letter topic.")


def _cells(listed: Listed) -> dict[str, str | None]:
    letter = listed.letter
    record, origin = letter.record, letter.origin
    return {
        "Letter": f"{record.partition}:{record.offset}",
        "Age": age_cell(record.timestamp),
        "State": "redriven" if listed.is_redriven else "waiting",
        "Group": letter.group_id,
        "Origin": origin.topic and f"{origin.topic}-{origin.partition}@{origin.offset}",
        "Key": text_cell(record.key),
        "Error": ": ".join(filter(None, [(letter.exception or "").rpartition(".")[2], letter.message])),
    }


def _row(listed: Listed) -> list[str | None]:
    return [cut_cell(cell, _CELL_CHARACTERS) for cell in _cells(listed).values()]


def _describe(listed: Listed) -> None:
    print_facts({**_cells(listed), "Value": text_cell(listed.letter.record.value)})
    for line in (listed.letter.stack_trace or "").splitlines():
        say(f"    {line.expandtabs(4)}")
    say()


def _as_json(listed: Listed) -> dict[str, object]:
    letter = listed.letter
    record = letter.record
    return {
        **{name: getattr(record, name) for name in ("topic", "partition", "offset", "timestamp")},
        "key": text_cell(record.key),
        "value": text_cell(record.value),
        "is_redriven": listed.is_redriven,
        **{name: plain(getattr(letter, name)) for name in letter.__struct_fields__ if name != "record"},
    }


@dlt.command()
@click.argument("topic", shell_complete=topic_names)
@_chooses
@click.option("--to", metavar="TOPIC", callback=not_empty, shell_complete=topic_names, help="Send them here instead.")
@yes_option
@json_option
@connects
def redrive(target: Target, topic: str, choice: Choice, to: str | None, yes: bool, as_json: bool) -> None:
    """Send dead letters back to the partitions that they came from.

    It leaves out what an earlier redrive has sent, so one that was interrupted can be run again.

    \b
    Examples:
      ottla dlt redrive orders
      ottla dlt redrive orders --group billing --error timeout --yes
      ottla dlt redrive orders --letter 0:17 --to orders-staging
    """
    from ottla.operations import dead_letters

    async def count(admin: AsyncAdmin) -> tuple[TopicDescription, int]:
        found, total = await dead_letters.find_topic(admin, topic), 0
        await admin.describe_topics([to] if to else [])
        async for _ in dead_letters.list_letters(admin, target.options(), found, choice):
            total += 1
        return found, total

    found, total = target.run(count)
    result = dead_letters.Redrive()
    if total:
        confirm(f"Send {counted(total, 'dead letter')} of {found.name} {f'to {to}' if to else 'back'}?", yes)
        result = target.run(lambda admin: dead_letters.redrive(admin, target.options(), found, choice, to))
    else:
        note(f"No such dead letter is waiting in {found.name}.")
    if as_json:
        print_json(result)
    else:
        for home, sent in sorted(result.sent.items()):
            say(f"Sent {counted(sent, 'record')} to {home}.")
    if result.unaddressed:
        raise Failure(f"no original topic is named by {counted(result.unaddressed, 'letter')}. Send those with --to.")
