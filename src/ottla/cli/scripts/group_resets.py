"""`kafka-consumer-groups.sh --reset-offsets`. Every group's plan is made before any is carried out."""

import functools
import sys
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path

import click

from ottla.cli.output import note, say, visible
from ottla.cli.scripts.columns import print_columns
from ottla.cli.scripts.flags import BadFlags, Given
from ottla.cli.scripts.group_choice import chosen_groups, chosen_topics, find_groups, is_missing
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.errors import OttlaError
from ottla.operations.offset_files import Offsets, as_csv, read_offsets_by_group
from ottla.operations.quantities import parse_duration_ms
from ottla.operations.resets import Goal, ResetPlan, apply_reset, plan_reset
from ottla.operations.topics import merged_selection, select_partitions

SCENARIOS = (
    "to-offset",
    "to-earliest",
    "to-current",
    "to-latest",
    "by-duration",
    "to-datetime",
    "from-file",
    "shift-by",
)

_Goals = Goal | Mapping[str | None, Offsets]  # One for every group, or what a file has for each.


def prepare_reset(given: Given) -> Callable[[AsyncAdmin, Given], Awaitable[bool]]:
    """Reads the flags and any file, so that a mistake there shows without a cluster."""
    if given.has("dry-run") and given.has("execute"):
        raise BadFlags("Option [reset-offsets] only accepts one of [execute] and [dry-run]")
    if (scenario := given.one_of(*SCENARIOS)) is None:
        choices = ", ".join(f"[{name}]" for name in SCENARIOS)
        raise BadFlags(f"Option '[reset-offsets]' requires one of the following scenarios: [{choices}]")
    if not given.has("from-file", "all-topics", "topic"):
        raise BadFlags("One of the reset scopes should be defined: --all-topics, --topic.")
    goals = _read_file(given) if scenario == "from-file" else _goal(given, scenario)
    if given.has("topic") and (wider := given.among("from-file", "all-topics")):
        note(f"Warning: --{wider[0]} chooses the partitions, so --topic is ignored.")
    if not given.has("dry-run", "execute"):
        note("WARN: No action will be performed as the --execute option is missing.")
    return functools.partial(_reset, goals)


def _goal(given: Given, scenario: str) -> Goal:
    match scenario:
        case "to-offset" | "shift-by":
            return Goal("offset" if scenario == "to-offset" else "shift", given.integer(scenario) or 0)
        case "to-datetime":
            return Goal("time", _time_ms(given.required(scenario)))
        case "by-duration":
            text = given.required(scenario)
            return Goal("duration", parse_duration_ms(text.lstrip("+-")) * (-1 if text.startswith("-") else 1))
        case "to-earliest":
            return Goal("earliest")
        case _:
            return Goal("latest" if scenario == "to-latest" else "current")


def _time_ms(text: str) -> int:
    """Kafka's tool takes a time without a zone for UTC, where `ottla groups reset` takes it for local."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise BadFlags(
            f"'{text}' is no time. Write it like 2025-03-01T09:30:00.000, which is in UTC, or end it with a zone, "
            "like +02:00."
        ) from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def _read_file(given: Given) -> Mapping[str | None, Offsets]:
    file = Path(given.required("from-file"))
    if not (offsets := read_offsets_by_group(file)):
        raise OttlaError(f"{file} holds no offsets. Write each line as topic,partition,offset.")
    if None in offsets and not _is_one_group(given):
        raise OttlaError(f"{file} names no groups. Pass one --group, or start each line with its group.")
    return offsets


def _is_one_group(given: Given) -> bool:
    return len(given.values("group")) == 1


async def _reset(goals: _Goals, admin: AsyncAdmin, given: Given) -> bool:
    """As with Kafka, a group that is active or is not in the file is passed over, and the rest are reset."""
    tell = note if given.has("export") else say  # Nothing else may get into the CSV.
    names, succeeded = await chosen_groups(admin, given), True
    plans: list[ResetPlan] = []
    groups = await find_groups(admin, names)
    for name in names:
        goal = goals if isinstance(goals, Goal) else goals.get(None) or goals.get(name)
        if name in groups.errors and not is_missing(groups.errors[name]):
            raise groups.errors[name]
        if name in groups and groups[name].members:
            refusal = (
                f"Assignments can only be reset if the group '{name}' is inactive, "
                f"but the current state is {groups[name].state}."
            )
        elif goal is None:
            refusal = f"No reset plan for group {name} found."
        else:
            plans += filter(None, [await _plan(admin, given, name, goal)])
            continue
        tell("")
        tell(f"Error: {refusal}")
        succeeded = False
    done: list[ResetPlan] = []
    try:
        for plan in plans:
            if given.has("execute"):
                await apply_reset(admin, plan)
            done.append(plan)
    finally:  # After a failure, this shows which groups have moved.
        _print(done, given, max([15, *map(len, names)]))
    return succeeded


async def _plan(admin: AsyncAdmin, given: Given, group_id: str, goal: Goal | Offsets) -> ResetPlan | None:
    if isinstance(goal, Goal) and not given.has("all-topics"):
        selection = chosen_topics(given)
    else:
        places = (await admin.list_group_offsets([group_id]))[group_id] if isinstance(goal, Goal) else goal
        selection = merged_selection((place.topic, [place.partition]) for place in places)
    if not selection:
        note(f"Warning: group '{group_id}' has no offsets to reset. Check its name, or name a topic with --topic.")
        return None
    partitions = await select_partitions(admin, selection)
    if offline := ",".join(str(place) for place, one in partitions.items() if one.leader is None):
        raise OttlaError(f'The partitions "{offline}" have no leader. Start the brokers that hold them.')
    plan = await plan_reset(admin, group_id, goal, selection)
    for change in plan.changes:
        if isinstance(goal, Goal) and goal.kind in ("time", "duration") and change.new_offset == change.end_offset:
            note("")
            note(
                f"Warn: Partition {change.partition} from topic {change.topic} is empty. "
                "Falling back to latest known offset."
            )
        elif change.asked_offset != change.new_offset:
            note(
                f"Warning: offset {change.asked_offset} is outside the log of {change.topic}-{change.partition}, "
                f"so {change.new_offset} takes its place."
            )
    return plan


def _print(plans: list[ResetPlan], given: Given, group_width: int) -> None:
    if given.has("export"):
        text = as_csv(plans, name_groups=not _is_one_group(given))
        click.echo("\n".join(map(visible, text.split("\n"))) if sys.stdout.isatty() else text, color=True)
        return
    rows = (
        {"GROUP": plan.group_id, "TOPIC": one.topic, "PARTITION": one.partition, "NEW-OFFSET": one.new_offset}
        for plan in plans
        for one in plan.changes
    )
    say()
    print_columns({"GROUP": group_width, "TOPIC": 15, "PARTITION": 10, "NEW-OFFSET": 0}, rows)
