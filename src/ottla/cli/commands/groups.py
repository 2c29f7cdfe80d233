"""`ottla groups`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ottla.cli.completing import group_names, topic_names
from ottla.cli.confirming import confirm, yes_option
from ottla.cli.exits import Exit, Failure, check_results
from ottla.cli.output import duration_cell, json_option, note, print_facts, print_json, print_table, say, warn
from ottla.cli.target import Target, connects
from ottla.cli.values import DURATION, SELECTION, TIME
from ottla.operations.quantities import counted

if TYPE_CHECKING:
    from ottla.operations.lag import GroupLag
    from ottla.operations.resets import ResetPlan

_STATES = (
    "Empty",
    "Stable",
    "PreparingRebalance",
    "CompletingRebalance",
    "Assigning",
    "Reconciling",
    "NotReady",
    "Dead",
)

_names = click.argument("names", metavar="GROUP...", nargs=-1, required=True, shell_complete=group_names)


@click.group()
def groups() -> None:
    """Show consumer groups and their lag, and move their offsets."""


@groups.command("list")
@click.option(
    "--state",
    type=click.Choice(_STATES, case_sensitive=False),
    metavar="STATE",
    help="Only those in this state, such as Stable or Empty.",
)
@click.option("-t", "--topic", metavar="NAME", shell_complete=topic_names, help="Only those that read this topic.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the names.")
@json_option
@connects
def list_(target: Target, state: str | None, topic: str | None, quiet: bool, as_json: bool) -> None:
    """List the groups, with their lag in records and in time.

    BEHIND is the age of the oldest record that a group has yet to read.

    \b
    Examples:
      ottla groups list
      ottla groups list --state empty --quiet
    """
    from ottla.operations.lag import measure_lag

    measured = target.run(lambda admin: measure_lag(admin, seconds=as_json or not quiet))
    found = [
        one
        for one in measured.values()
        if (state is None or one.group.state.lower() == state.lower())
        and (topic is None or any(partition.topic == topic for partition in one.partitions))
    ]
    if as_json:
        print_json(found)
    elif quiet:
        for one in found:
            say(one.group.group_id)
    elif found:
        print_table(("GROUP", "STATE", "PROTOCOL", ">MEMBERS", ">LAG", ">BEHIND", "TOPICS"), map(_summary, found))
    else:
        note("No group matches." if measured else "There are no groups.")
    warn(error for one in found for error in one.errors)
    check_results(measured, forgiven=_not_found())  # One that was deleted meanwhile.


def _not_found() -> int:
    from ottla.protocol.errors import ErrorCode

    return ErrorCode.GROUP_ID_NOT_FOUND


def _summary(lag: GroupLag) -> tuple[object, ...]:
    group, read = lag.group, sorted({one.topic for one in lag.partitions})
    return group.group_id, group.state, group.type, len(group.members), lag.lag, duration_cell(lag.lag_seconds), read


@groups.command()
@_names
@json_option
@connects
def describe(target: Target, names: tuple[str, ...], as_json: bool) -> None:
    """Show groups' state, members, offsets and lag.

    BEHIND is the age of the oldest record that a group has yet to read.

    \b
    Examples:
      ottla groups describe billing
      ottla groups describe billing --json | jq '.[0].lag'
    """
    from ottla.operations.lag import measure_lag

    found = target.run(lambda admin: measure_lag(admin, names))
    if as_json:
        print_json(list(found.values()))
    for index, one in enumerate(() if as_json else found.values()):
        if index:
            say()
        _show(one)
    warn(error for one in found.values() for error in one.errors)
    check_results(found)


def _show(lag: GroupLag) -> None:
    group, coordinator = lag.group, lag.group.coordinator
    print_facts(
        {
            "Group": group.group_id,
            "State": group.state,
            "Protocol": group.type,
            "Assignor": group.assignor,
            "Coordinator": f"broker {coordinator.broker_id} at {coordinator.address}",
            "Members": len(group.members),
            "Lag": lag.lag,
            "Behind": duration_cell(lag.lag_seconds),
        }
    )
    if group.members:
        say()
        print_table(
            ("MEMBER", "CLIENT", "INSTANCE", "HOST", ">PARTITIONS"),
            ((one.member_id, one.client_id, one.instance_id, one.host, len(one.assignment)) for one in group.members),
        )
    if lag.partitions:
        say()
        rows = (
            (
                one.topic,
                one.partition,
                one.committed_offset,
                one.end_offset,
                one.lag,
                duration_cell(one.lag_seconds),
                one.member_id,
            )
            for one in lag.partitions
        )
        print_table(("TOPIC", ">PARTITION", ">COMMITTED", ">END", ">LAG", ">BEHIND", "MEMBER"), rows)


@groups.command()
@_names
@click.option(
    "-t", "--topic", metavar="NAME", shell_complete=topic_names, help="Delete only the offsets of this topic."
)
@yes_option
@json_option
@connects
def delete(target: Target, names: tuple[str, ...], topic: str | None, yes: bool, as_json: bool) -> None:
    """Delete groups that have no members, with their offsets.

    \b
    Examples:
      ottla groups delete billing
      ottla groups delete billing --topic refunds --yes
    """
    check_results(target.run(lambda admin: admin.describe_groups(names, partial=True)))
    if topic is not None:
        _delete_offsets(target, names, topic, yes, as_json)
        return
    confirm(f"Delete {', '.join(names)}, with all the committed offsets?", yes)
    deleted = target.run(lambda admin: admin.delete_groups(names, partial=True))
    if as_json:
        print_json(list(deleted))
    else:
        for name in deleted:
            say(f"Deleted group {name}.")
    check_results(deleted)


def _delete_offsets(target: Target, names: tuple[str, ...], topic: str, yes: bool, as_json: bool) -> None:
    from functools import partial

    from ottla.client.admin.asynchronous import AsyncAdmin

    committed = target.run(lambda admin: admin.list_group_offsets(names))
    doomed = {name: [place for place in offsets if place.topic == topic] for name, offsets in committed.items()}
    for name, places in doomed.items():
        if not places:
            raise Failure(f"group {name!r} has no offsets for topic {topic!r}. Check the names.", Exit.NOT_FOUND)
    confirm(f"Delete the offsets of {', '.join(names)} for topic {topic}?", yes)
    for name, places in doomed.items():
        target.run(partial(AsyncAdmin.delete_group_offsets, group_id=name, partitions=places))
        if not as_json:
            say(f"Deleted the offsets of group {name} for topic {topic}.")
    if as_json:
        print_json(list(doomed))


@groups.command()
@click.argument("group", shell_complete=group_names)
@click.option(
    "-t",
    "--topic",
    "selections",
    type=SELECTION,
    multiple=True,
    shell_complete=topic_names,
    help="A topic, or some of its partitions.  [default: all that have an offset]",
)
@click.option("--to-earliest", "earliest", is_flag=True, help="To the start.")
@click.option("--to-latest", "latest", is_flag=True, help="To the end.")
@click.option("--to-current", "current", is_flag=True, help="To where they are; to the end where there is none.")
@click.option("--to-offset", "offset", type=click.IntRange(0), metavar="N", help="To this offset.")
@click.option("--shift-by", "shift", type=int, metavar="N", help="Forward, or with a negative number back.")
@click.option("--to-datetime", "time", type=TIME, help="To the first record of this time or later.")
@click.option("--by-duration", "duration", type=DURATION, help="To the first record that is no older than this.")
@click.option(
    "--from-file", "file", type=click.Path(path_type=Path), metavar="CSV", help="Lines of topic,partition,offset."
)
@click.option("--dry-run", is_flag=True, help="Only show the plan.")
@click.option("--export", is_flag=True, help="Only print the new offsets, as --from-file reads them.")
@yes_option
@json_option
@connects
def reset(
    target: Target,
    group: str,
    selections: tuple[tuple[str, tuple[int, ...] | None], ...],
    dry_run: bool,
    export: bool,
    yes: bool,
    as_json: bool,
    **forms: Any,
) -> None:
    """Move a group's offsets, after showing where to. Its consumers must be stopped.

    An offset outside a partition's log becomes its start or its end.

    \b
    Examples:
      ottla groups reset billing --to-earliest
      ottla groups reset billing --topic orders:0,1 --shift-by -100 --yes
      ottla groups reset billing --to-datetime '2025-03-01 09:30'
      ottla groups reset billing --to-current --export > saved.csv
      ottla groups reset billing --from-file saved.csv
    """
    given: list[Any] = [(kind, value) for kind, value in forms.items() if value is not None and value is not False]
    if len(given) != 1:
        raise click.UsageError("say where to, with one of the --to options, --shift-by, --by-duration or --from-file.")
    if export and as_json:
        raise click.UsageError("pass --export or --json, and not both.")
    from ottla.operations.offset_files import as_csv, read_offsets
    from ottla.operations.resets import Goal, apply_reset, plan_reset
    from ottla.operations.topics import merged_selection

    [(kind, value)] = given
    goal = read_offsets(value, group, note) if kind == "file" else Goal(kind, int(value))
    plan = target.run(lambda admin: plan_reset(admin, group, goal, merged_selection(selections) or None))
    if export:
        click.echo(as_csv([plan]), nl=False)
    elif as_json:
        print_json(plan)
    else:
        _show_plan(plan)
    if not (export or dry_run):
        plan.check_idle()
        offsets, is_new = counted(len(plan.changes), "offset"), plan.state is None
        confirm(
            f"There is no group {group} yet. Make it, with {offsets}?"
            if is_new
            else f"Reset {offsets} of group {group}?",
            yes,
        )
        target.run(lambda admin: apply_reset(admin, plan))
        note(f"Set {offsets} of {'the new ' if is_new else ''}group {group}.")


def _show_plan(plan: ResetPlan) -> None:
    rows = []
    for one in plan.changes:
        change = None if one.old_offset is None else f"{one.new_offset - one.old_offset:+}"
        remark = None if one.asked_offset == one.new_offset else f"{one.asked_offset} is outside the log"
        lag = max(one.end_offset - one.new_offset, 0)
        rows.append((one.topic, one.partition, one.old_offset, one.new_offset, change, lag, remark))
    print_table(("TOPIC", ">PARTITION", ">CURRENT", ">NEW", ">CHANGE", ">NEW-LAG", "NOTE"), rows)
