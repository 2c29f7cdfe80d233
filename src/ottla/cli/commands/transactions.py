"""`ottla transactions`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ottla.cli.completing import topic_names
from ottla.cli.confirming import confirm, yes_option
from ottla.cli.exits import check_results
from ottla.cli.output import age_cell, duration_cell, json_option, note, print_json, print_table
from ottla.cli.target import Target, connects
from ottla.operations.quantities import counted

if TYPE_CHECKING:
    from ottla.client.admin.asynchronous import AsyncAdmin
    from ottla.client.admin.descriptions import TransactionDescription
    from ottla.client.admin.results import Results
    from ottla.client.records import TopicPartition
    from ottla.operations.transactions import OpenTransaction

_topic = click.option("-t", "--topic", metavar="NAME", shell_complete=topic_names, help="Only those in this topic.")


@click.group()
def transactions() -> None:
    """List transactions, and abort those that hold consumers up."""


@transactions.command("list")
@click.option("-a", "--all", "everything", is_flag=True, help="Include the ids whose last transaction has ended.")
@click.option("--hanging", is_flag=True, help="Search the partitions for transactions that no coordinator knows.")
@_topic
@json_option
@connects
def list_(target: Target, everything: bool, hanging: bool, topic: str | None, as_json: bool) -> None:
    """List the open transactions.

    \b
    Examples:
      ottla transactions list
      ottla transactions list --hanging --topic orders
    """
    if hanging:
        check_results(_show_hanging(target, topic, as_json)[1])
        return

    async def read(admin: AsyncAdmin) -> Results[str, TransactionDescription]:
        listed = await admin.list_transactions(partial=True)
        names = [name for name, one in listed.items() if everything or _is_open(one.state)]
        described = await admin.describe_transactions(names, partial=True)
        described.errors |= listed.errors
        return described

    described = target.run(read)
    found = [one for one in described.values() if topic is None or any(at.topic == topic for at in one.partitions)]
    if as_json:
        print_json(found)
    elif found:
        print_table(("ID", "STATE", ">PRODUCER", ">EPOCH", ">OPEN-FOR", ">TIMEOUT", "PARTITIONS"), map(_row, found))
    else:
        note(f"There are no {'' if everything else 'open '}transactions.")
    check_results(described)


def _is_open(state: str) -> bool:
    return state == "Ongoing" or state.startswith("Prepare")


def _row(one: TransactionDescription) -> tuple[object, ...]:
    age, timeout = age_cell(one.started_ms if _is_open(one.state) else None), duration_cell(one.timeout_ms / 1000)
    return one.transactional_id, one.state, one.producer_id, one.producer_epoch, age, timeout, one.partitions


def _show_hanging(
    target: Target, topic: str | None, as_json: bool
) -> tuple[list[OpenTransaction], Results[TopicPartition, list[OpenTransaction]]]:
    """Returns them, and the whole search for the sake of its errors."""
    from ottla.operations.topics import select_partitions
    from ottla.operations.transactions import find_open_transactions

    async def search(admin: AsyncAdmin) -> Results[TopicPartition, list[OpenTransaction]]:
        return await find_open_transactions(
            admin, await select_partitions(admin, None if topic is None else {topic: None})
        )

    searched = target.run(search)
    found = [one for each in searched.values() for one in each if one.is_hanging]
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ("TOPIC", ">PARTITION", ">START-OFFSET", ">PRODUCER", ">IDLE-FOR"),
            ((one.topic, one.partition, one.start_offset, one.producer_id, age_cell(one.since_ms)) for one in found),
        )
    else:
        note("No hanging transaction was found.")
    return found, searched


@transactions.command()
@click.argument("name", metavar="[TRANSACTIONAL_ID]", required=False)
@click.option("--hanging", is_flag=True, help="In place of an id: those that no coordinator knows.")
@_topic
@yes_option
@json_option
@connects
def abort(target: Target, name: str | None, hanging: bool, topic: str | None, yes: bool, as_json: bool) -> None:
    """Abort a transaction. Its producer is fenced, and has to start anew.

    \b
    Examples:
      ottla transactions abort billing-7
      ottla transactions abort --hanging --topic orders --yes
    """
    if (name is None) != hanging or (topic is not None and not hanging):
        raise click.UsageError("pass either a transactional id, or --hanging with an optional --topic.")
    if name is None:
        _abort_hanging(target, topic, yes, as_json)
        return
    found = target.run(lambda admin: admin.describe_transactions([name]))[name]
    if as_json:
        print_json(found)
    if found.state != "Ongoing":
        note(f"There is nothing to abort: the last transaction of {name} is in state {found.state}.")
        return
    confirm(
        f"Abort the transaction of {name} in {counted(len(found.partitions), 'partition')}, and fence its producer?",
        yes,
    )
    target.run(lambda admin: admin.fence_producer(name))
    note(f"Fenced the producer of {name}. What it had not committed is aborted.")


def _abort_hanging(target: Target, topic: str | None, yes: bool, as_json: bool) -> None:
    from ottla.client.records import TopicPartition

    found, searched = _show_hanging(target, topic, as_json)

    async def end_them(admin: AsyncAdmin) -> None:
        for one in found:
            await admin.abort_transaction(place := TopicPartition(one.topic, one.partition), one.start_offset)
            note(f"Aborted the transaction at offset {one.start_offset} of {place}.")

    if found:
        confirm(f"Abort {counted(len(found), 'hanging transaction')}?", yes)
        target.run(end_them)
    check_results(searched)
