"""The subcommands of `ottla cluster` that move replicas and leaders."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from ottla.cli.completing import topic_names
from ottla.cli.confirming import confirm, yes_option
from ottla.cli.exits import Failure, check_results
from ottla.cli.output import json_option, note, print_json, print_table, say
from ottla.cli.progress import progress_bar
from ottla.cli.target import Target, connects
from ottla.cli.values import NUMBERS, SELECTION, SIZE
from ottla.operations.quantities import counted, format_size

if TYPE_CHECKING:
    from ottla.operations.moves import MovePlan, Progress

_MAX_LISTED = 40

_dry_run = click.option("--dry-run", is_flag=True, help="Only show the plan.")


def _rate(_: click.Context, __: click.Parameter, rate: int | None) -> int | None:
    if rate is not None and rate < 1024:
        raise click.BadParameter(f"at {rate} bytes a second it would never end. Give a unit, as in 50MB.")
    return rate


def _moves_replicas(command: Callable[..., None]) -> Callable[..., None]:
    meaning = "The most that each broker copies in a second, like 50MB. It is lifted afterwards."
    throttle = click.option("--throttle", type=SIZE, callback=_rate, help=meaning)
    return throttle(_dry_run(yes_option(json_option(connects(command)))))


@click.command()
@click.option(
    "-t", "--topic", "topics", metavar="NAME", multiple=True, shell_complete=topic_names, help="[default: every topic]"
)
@click.option("--brokers", type=NUMBERS, help="The brokers to use.  [default: all in service]")
@_moves_replicas
def rebalance(
    target: Target,
    topics: tuple[str, ...],
    brokers: tuple[int, ...] | None,
    throttle: int | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Spread replicas and leaders evenly, as after adding a broker.

    Each partition gets as many racks as it can, and as few replicas move as possible. Ctrl-C calls off the moves that
    are unfinished.

    \b
    Examples:
      ottla cluster rebalance --dry-run
      ottla cluster rebalance --topic orders --throttle 50MB
    """
    from ottla.operations.moves import plan_rebalance

    plan = target.run(lambda admin: plan_rebalance(admin, topics or None, brokers))
    _show(plan, as_json)
    if not dry_run:
        _carry_out(target, plan, throttle, yes)


@click.command()
@click.argument("brokers", metavar="BROKER...", type=click.IntRange(0), nargs=-1, required=True)
@_moves_replicas
def drain(
    target: Target, brokers: tuple[int, ...], throttle: int | None, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Move every replica off a broker, so that it can go for good.

    The broker may be down already. While it runs, new topics can still get replicas on it. Ctrl-C calls off the moves
    that are unfinished.

    \b
    Example:
      ottla cluster drain 4 --throttle 50MB
    """
    from ottla.operations.moves import plan_drain

    plan = target.run(lambda admin: plan_drain(admin, brokers))
    _show(plan, as_json)
    if not dry_run:
        _carry_out(target, plan, throttle, yes)


def _show(plan: MovePlan, as_json: bool) -> None:
    if as_json:
        print_json(plan)
        return
    if not plan.moves:
        say("Nothing needs to move.")
        return
    print_table(
        ("PARTITION", "FROM", "TO", ">TO-COPY"),
        (
            (
                one.topic_partition,
                one.before,
                one.after,
                format_size(one.size_bytes * len(one.adding)) if one.adding else None,
            )
            for one in sorted(plan.moves, key=lambda one: one.topic.startswith("__"))[:_MAX_LISTED]
        ),
    )
    if len(plan.moves) > _MAX_LISTED:
        say(f"and {len(plan.moves) - _MAX_LISTED} more, which --json lists")
    say()
    print_table(
        (">BROKER", "RACK", ">REPLICAS", ">LEADERS"),
        (
            (
                one.broker_id,
                one.rack,
                f"{one.replicas_before} -> {one.replicas_after}",
                f"{one.leaders_before} -> {one.leaders_after}",
            )
            for one in plan.brokers
        ),
    )
    say()
    say(f"To copy: {counted(plan.copies, 'replica')}, {format_size(plan.copy_bytes)}.")


def _carry_out(target: Target, plan: MovePlan, throttle: int | None, yes: bool) -> None:
    from ottla.operations.moves import carry_out

    if not plan.moves:
        return
    partitions, silent = counted(len(plan.moves), "partition"), set[int]()
    confirm(f"Move {partitions}?", yes)
    with progress_bar("Moving", plan.copy_bytes + len(plan.moves)) as report:

        def show(progress: Progress) -> None:
            detail = f"{progress.finished} of {partitions}, {format_size(progress.copied_bytes)}"
            report(progress.copied_bytes + progress.finished, detail=detail)
            for broker_id in set(progress.waiting_for) - silent:
                note(f"Waiting for broker {broker_id}, which does not answer.")
                silent.add(broker_id)

        try:
            target.run(lambda admin: carry_out(admin, plan, bytes_per_second=throttle, on_progress=show))
        except KeyboardInterrupt:
            note("Interrupted. `ottla cluster moves` shows any move that could not be called off.")
            raise
    note(f"Moved {partitions}.")


@click.command()
@click.option("--cancel", is_flag=True, help="Call them off. Each partition keeps the replicas that it had.")
@yes_option
@json_option
@connects
def moves(target: Target, cancel: bool, yes: bool, as_json: bool) -> None:
    """List the moves of replicas that are under way, whoever started them.

    \b
    Examples:
      ottla cluster moves
      ottla cluster moves --cancel
    """
    from msgspec.structs import asdict

    from ottla.protocol.errors import ErrorCode

    moving = target.run(lambda admin: admin.list_reassignments())
    if as_json:
        print_json([place._asdict() | asdict(one) for place, one in moving.items()])
    elif moving:
        rows = ((place, one.replicas, one.adding, one.removing) for place, one in moving.items())
        print_table(("PARTITION", "REPLICAS", "ADDING", "REMOVING"), rows)
    else:
        note("Nothing is being moved.")
    if cancel and moving:
        confirm(f"Call off {counted(len(moving), 'move')}?", yes)
        cancelled = target.run(lambda admin: admin.reassign_partitions(dict.fromkeys(moving), partial=True))
        note(f"Called off {counted(len(cancelled), 'move')}.")
        check_results(cancelled, forgiven=ErrorCode.NO_REASSIGNMENT_IN_PROGRESS)


@click.command()
@click.option(
    "-t",
    "--topic",
    "selections",
    type=SELECTION,
    multiple=True,
    shell_complete=topic_names,
    help="[default: every topic]",
)
@click.option(
    "--unclean", is_flag=True, help="Let any replica lead where none does. The records that it lacks are lost."
)
@_dry_run
@yes_option
@json_option
@connects
def elect(
    target: Target,
    selections: tuple[tuple[str, tuple[int, ...] | None], ...],
    unclean: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Hand partitions back to their preferred leaders.

    \b
    Examples:
      ottla cluster elect
      ottla cluster elect --topic orders:3 --unclean
    """
    from ottla.operations.elections import hold_elections, plan_elections
    from ottla.operations.topics import merged_selection

    plan = target.run(lambda admin: plan_elections(admin, merged_selection(selections) or None, unclean=unclean))
    if as_json:
        print_json(plan)
    elif plan:
        rows = ((f"{one.topic}-{one.partition}", one.leader, one.candidates, one.obstacle) for one in plan)
        print_table(("PARTITION", ">LEADER", "TO", "OBSTACLE"), rows)
    else:
        say(f"Every partition has {'a' if unclean else 'its preferred'} leader.")
    if dry_run:
        return
    if possible := [one for one in plan if one.candidates]:
        if unclean:
            confirm(f"Elect {counted(len(possible), 'leader')}, at the risk of losing acknowledged records?", yes)
        elected = target.run(lambda admin: hold_elections(admin, possible, unclean=unclean))
        note(f"Elected {counted(len(elected), 'leader')}.")
        check_results(elected)
    if blocked := len(plan) - len(possible):
        raise Failure(
            f"no leader could be elected for {counted(blocked, 'partition')}. Start their brokers, and try again."
        )


COMMANDS = (rebalance, drain, moves, elect)
