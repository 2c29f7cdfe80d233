"""The list of groups, one group with its lag, and the reset and deletion of groups."""

import itertools
import statistics
from collections.abc import Sequence
from typing import Literal
from urllib.parse import quote

import msgspec

from ottla.client.admin.descriptions import GroupDescription
from ottla.client.records import TopicPartition
from ottla.console.failures import Refusal
from ottla.console.history import Point
from ottla.console.views.shapes import (
    Change,
    Index,
    Listing,
    Offset,
    Outcome,
    Paged,
    Query,
    Span,
    listing,
    numbers,
    ordered,
    series,
)
from ottla.console.watch import Watch
from ottla.operations.doctor.finding import Finding
from ottla.operations.lag import GroupLag, PartitionLag, measure_lag
from ottla.operations.quantities import counted, parse_duration_ms, parse_time_ms
from ottla.operations.resets import Goal, ResetPlan, apply_reset, plan_reset

_STEADY_SHARE = 0.05  # Of the group's own pace: a lag that changes by less is holding.


class Outlook(msgspec.Struct, frozen=True):
    state: Literal["caught-up", "catching-up", "keeping-pace", "falling-behind", "standing-still", "unknown"]
    seconds: float | None = None  # Until it has caught up, at the pace of the last half minute.


def outlook(lags: Sequence[tuple[int, int]], read_rate: float | None) -> Outlook:
    """From lags with their times. The slope is the median over all pairs, as commits come in jumps."""
    if lags and not lags[-1][1]:
        return Outlook("caught-up")
    slopes = [(b - a) * 1000 / (to - at) for (at, a), (to, b) in itertools.combinations(lags, 2) if to > at]
    if not slopes or read_rate is None:
        return Outlook("unknown")
    slope = statistics.median(slopes)
    if abs(slope) <= read_rate * _STEADY_SHARE:
        return Outlook("keeping-pace" if read_rate else "standing-still")
    return Outlook("falling-behind") if slope > 0 else Outlook("catching-up", lags[-1][1] / -slope)


class GroupsQuery(Paged, frozen=True):
    q: str = ""
    sort: Literal[
        "group_id", "-group_id", "state", "-state", "members", "-members", "rate", "-rate", "lag", "-lag",
        "lag_seconds", "-lag_seconds",
    ] = "group_id"  # fmt: skip


class GroupRow(msgspec.Struct):
    group_id: str
    state: str
    members: int
    topics: list[str]
    rate: float | None  # Records committed a second.
    lag: int | None
    lag_seconds: float | None
    outlook: Outlook = Outlook("unknown")
    trend: list[Point] = []


async def groups(watch: Watch, query: GroupsQuery) -> Listing[GroupRow]:
    """The search looks at the topics' names too."""
    rows, part = (_row(watch, one) for one in (await watch.look()).groups.values()), query.q.strip().casefold()
    chosen = [row for row in rows if any(part in name.casefold() for name in (row.group_id, *row.topics))]
    page = listing(ordered(chosen, query.sort), query)
    for row in page.items:
        row.outlook, row.trend = _outlook(watch, row), series(watch, f"lag/{row.group_id}", "trend")
    return page


def _row(watch: Watch, lag: GroupLag) -> GroupRow:
    group, topics = lag.group, sorted({one.topic for one in lag.partitions})
    rate = watch.rates.read.get(group.group_id)
    return GroupRow(group.group_id, group.state, len(group.members), topics, rate, lag.lag, lag.lag_seconds)


def _outlook(watch: Watch, row: GroupRow) -> Outlook:
    if not row.lag:
        return Outlook("unknown" if row.lag is None else "caught-up")
    seen = ((sample.taken_ms, sample.groups.get(row.group_id)) for sample in watch.earlier)
    lags = [(at_ms, one.lag) for at_ms, one in seen if one and one.lag is not None and not one.errors]
    return outlook([*lags[:-1], (lags[-1][0], row.lag)] if lags else [], row.rate)


class GroupQuery(Paged, frozen=True):
    id: str = ""
    span: Span = "5m"


class GroupView(msgspec.Struct, frozen=True):
    summary: GroupRow
    group: GroupDescription
    findings: list[Finding]
    errors: tuple[str, ...]
    partitions: Listing[PartitionLag]
    lag: list[Point]
    lag_seconds: list[Point]


async def group(watch: Watch, query: GroupQuery) -> GroupView:
    name = query.id
    if not (found := (await watch.look()).groups.get(name)):
        asked = await measure_lag(watch.admin, [name])
        asked.check()
        found = asked[name]
    row = _row(watch, found)
    row.outlook = _outlook(watch, row)
    return GroupView(
        row,
        found.group,
        [one for one in watch.findings if one.group == name],
        found.errors,
        listing(found.partitions, query),
        series(watch, f"lag/{name}", query.span),
        series(watch, f"age/{name}", query.span),
    )


class ResetQuery(Query, frozen=True):
    id: str = ""
    to: Literal["earliest", "latest", "offset", "shift", "time", "duration"] = "earliest"
    value: str = ""
    topic: str | None = None
    partitions: str = ""


async def reset_plan(watch: Watch, query: ResetQuery) -> ResetPlan:
    chosen = numbers(query.partitions, "partitions")
    if chosen and not query.topic:
        raise Refusal("Those are partitions of which topic? Name it too.")
    topics = {query.topic.strip(): chosen or None} if query.topic else None
    return await plan_reset(watch.admin, query.id, _goal(query.to, query.value.strip()), topics)


def _goal(kind: Literal["earliest", "latest", "offset", "shift", "time", "duration"], value: str) -> Goal:
    if kind in ("earliest", "latest"):
        return Goal(kind)
    if kind in ("time", "duration"):
        return Goal(kind, (parse_time_ms if kind == "time" else parse_duration_ms)(value))
    try:
        return Goal(kind, int(value.replace(",", "")))
    except ValueError:
        raise Refusal(
            f"{value!r} is no {kind}. Give a whole number, like {-100 if kind == 'shift' else 4200}."
        ) from None


class NewOffset(Change, frozen=True):
    topic: str
    partition: Index
    offset: Offset


class Reset(Change, frozen=True, kw_only=True):
    id: str = ""
    offsets: list[NewOffset]  # As the preview gave them.


async def reset(watch: Watch, change: Reset) -> Outcome:
    offsets = {TopicPartition(one.topic, one.partition): one.offset for one in change.offsets}
    await apply_reset(watch.admin, await plan_reset(watch.admin, change.id, offsets))
    return Outcome(f"Reset {counted(len(offsets), 'offset')}.", f"/group?id={quote(change.id, safe='')}")


class Deletion(Change, frozen=True):
    id: str = ""


async def delete(watch: Watch, change: Deletion) -> Outcome:
    await watch.admin.delete_groups([change.id])
    return Outcome(f"Deleted group {change.id}.", "/groups")
