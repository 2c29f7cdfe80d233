"""`ottla delayed`."""

from __future__ import annotations

import os
import time
from datetime import datetime
from typing import TYPE_CHECKING

import click

from ottla.cli.completing import topic_names
from ottla.cli.exits import Exit, Failure
from ottla.cli.output import cut_cell, json_option, note, print_json, print_table, size_cell, text_cell
from ottla.cli.target import Target, connects
from ottla.operations.quantities import counted, format_duration

if TYPE_CHECKING:
    from ottla.client.admin.asynchronous import AsyncAdmin
    from ottla.operations.delayed import Pending, PendingRecord

_CELL_WIDTH = 40


@click.group()
def delayed() -> None:
    """List and cancel records that wait to be delivered."""


@delayed.command("list")
@click.argument("topics", metavar="[TOPIC]...", nargs=-1, shell_complete=topic_names)
@click.option("--id", "delay_id", metavar="ID", help="Only those with this id.")
@click.option(
    "-n", "--limit", type=click.IntRange(0, 10**9), default=100, show_default=True, help="The most for each topic."
)
@json_option
@connects
def list_(target: Target, topics: tuple[str, ...], delay_id: str | None, limit: int, as_json: bool) -> None:
    """List the pending records, those due first at the top.

    \b
    Examples:
      ottla delayed list
      ottla delayed list timeouts --id order-17 --json
    """
    from ottla.operations.delayed import delayed_topics, list_pending

    wanted = None if delay_id is None else os.fsencode(delay_id)

    async def read(admin: AsyncAdmin) -> list[Pending]:
        names = dict.fromkeys(topics or await delayed_topics(admin))
        return [await list_pending(admin, target.options(), name, delay_id=wanted, limit=limit) for name in names]

    found = target.run(read)
    if as_json:
        print_json(
            [{"topic": one.topic, "count": one.count, "records": list(map(_plain, one.records))} for one in found]
        )
        return
    if records := [record for one in found for record in one.records]:
        print_table(("TOPIC", "DUE", ">IN", "ID", "KEY", ">SIZE"), map(_row, records))
    for one in found:
        if one.count > len(one.records):
            note(f"{one.topic} has {counted(one.count, 'pending record')}. Raise --limit to see more of them.")
    if not any(one.count for one in found):
        note(f"There are no pending records{'' if delay_id is None else ' with that id'}.")


def _plain(record: PendingRecord) -> dict[str, object]:
    fields = {name: getattr(record, name) for name in record.__struct_fields__}
    fields["headers"] = [[text_cell(name), text_cell(value)] for name, value in record.headers]
    return {name: text_cell(value) if isinstance(value, bytes) else value for name, value in fields.items()}


def _row(record: PendingRecord) -> tuple[object, ...]:
    left_ms = record.deliver_at_ms - time.time() * 1000
    due = datetime.fromtimestamp(record.deliver_at_ms // 1000).isoformat()
    when = ("malformed", None) if record.problem else (due, format_duration(left_ms) if left_ms > 0 else "overdue")
    key = cut_cell(text_cell(record.key), _CELL_WIDTH)
    return record.topic, *when, text_cell(record.delay_id), key, size_cell(len(record.value or b""))


@delayed.command()
@click.argument("topic", shell_complete=topic_names)
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--no-check", is_flag=True, help="Do not look whether they are pending, which reads all that is.")
@connects
def cancel(target: Target, topic: str, ids: tuple[str, ...], no_check: bool) -> None:
    """Cancel the pending records that have these ids.

    One that is due already may be delivered all the same.

    \b
    Examples:
      ottla delayed cancel timeouts order-17
    """
    from ottla.operations import delayed as operations
    from ottla.protocol.delayed import DELAYED_PREFIX

    async def withdraw(admin: AsyncAdmin) -> list[str]:
        await admin.describe_topics([DELAYED_PREFIX + topic.removeprefix(DELAYED_PREFIX)])
        missing = []
        for name in dict.fromkeys(ids):
            options, delay_id = target.options(), os.fsencode(name)
            found = (
                None if no_check else await operations.list_pending(admin, options, topic, delay_id=delay_id, limit=1)
            )
            if found and not found.count:
                missing.append(repr(name))
                continue
            await operations.cancel(options, topic, delay_id)
            note(f"Cancelled {counted(found.count, 'record') if found else 'whatever is pending'} with the id {name}.")
            if found and found.records[0].deliver_at_ms <= time.time() * 1000:
                note("It was due already, and may have been delivered meanwhile.")
        return missing

    if missing := target.run(withdraw):
        raise Failure(
            f"no record for topic {topic!r} is pending with the id {' or '.join(missing)}. "
            "It may have been delivered or cancelled: see `ottla delayed list`.",
            Exit.NOT_FOUND,
        )
