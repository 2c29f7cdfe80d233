"""The list of topics, one topic and its settings, and the actions on them."""

from collections import Counter
from typing import Literal

import msgspec

from ottla.client.admin.descriptions import ConfigEntry
from ottla.client.records import TopicPartition
from ottla.console.failures import Refusal, failure_of
from ottla.console.history import Point
from ottla.console.sample import Sample, is_internal
from ottla.console.views.overview import chosen_settings
from ottla.console.views.shapes import (
    Change,
    Count,
    Index,
    Listing,
    Offset,
    Outcome,
    Paged,
    Query,
    Span,
    check_all,
    listing,
    ordered,
    pairs,
    series,
)
from ottla.console.watch import Watch
from ottla.operations.quantities import counted, parse_time_ms
from ottla.operations.topics import PartitionSummary, TopicSummary, summarize_topics
from ottla.operations.truncation import Cut, plan_truncation


class TopicsQuery(Paged, frozen=True):
    q: str = ""
    internal: bool = False
    sort: Literal[
        "name", "-name", "partitions", "-partitions", "replication_factor", "-replication_factor", "records",
        "-records", "size_bytes", "-size_bytes", "rate", "-rate", "lag", "-lag",
    ] = "name"  # fmt: skip


class TopicRow(msgspec.Struct):
    name: str
    is_internal: bool
    partitions: int
    replication_factor: int
    records: int | None
    size_bytes: int | None
    rate: float | None  # Records a second.
    lag: int | None  # Of the group that is furthest behind.
    offline: int
    under_replicated: int
    trend: list[Point] = []


class Consumer(msgspec.Struct, frozen=True):
    group_id: str
    state: str
    members: int
    lag: int | None
    lag_seconds: float | None


async def topics(watch: Watch, query: TopicsQuery) -> Listing[TopicRow]:
    sample, part = await watch.look(), query.q.strip().lower()
    chosen = [one for one in sample.topics.values() if part in one.name.lower()]
    rows = _rows(watch, sample, [one for one in chosen if query.internal or not is_internal(one)])
    page = listing(ordered(rows, query.sort), query)
    for row in page.items:
        row.trend = series(watch, f"written/{row.name}", "trend")
    return page


def _rows(watch: Watch, sample: Sample, chosen: list[TopicSummary]) -> list[TopicRow]:
    consumers = _consumers(sample)
    offline = Counter(one.topic for one in sample.health.offline)
    lacking = Counter(one.topic for one in sample.health.under_replicated)
    return [
        TopicRow(
            one.name,
            is_internal(one),
            len(one.partitions),
            one.replication_factor,
            one.records,
            one.size_bytes,
            watch.rates.written.get(one.name),
            max((each.lag for each in consumers.get(one.name, ()) if each.lag is not None), default=None),
            offline[one.name],
            lacking[one.name],
        )
        for one in chosen
    ]


def _consumers(sample: Sample) -> dict[str, list[Consumer]]:
    """By topic."""
    found: dict[str, list[Consumer]] = {}
    for name, group in sample.groups.items():
        lags: dict[str, list[tuple[int | None, float | None]]] = {}
        for one in group.partitions:
            lags.setdefault(one.topic, []).append((one.lag, one.lag_seconds))
        for topic_name, each in lags.items():
            records = [lag for lag, _ in each if lag is not None]
            oldest = max((seconds for _, seconds in each if seconds is not None), default=None)
            found.setdefault(topic_name, []).append(
                Consumer(name, group.group.state, len(group.group.members), sum(records) if records else None, oldest)
            )
    return found


async def summary_of(watch: Watch, name: str) -> TopicSummary:
    """Of one that the sample lacks, the cluster is asked. It may be new, or the cluster says why it is not there."""
    if found := (await watch.look()).topics.get(name):
        return found
    asked = await summarize_topics(watch.admin, [name])
    if (error := asked.errors.get(name)) and failure_of(error).code == "not-found":
        raise Refusal(f"There is no topic {name!r}. Check its name, or create it.", "not-found")
    asked.check()
    return asked[name]


class TopicQuery(Paged, frozen=True):
    topic: str
    span: Span = "5m"


class TopicView(msgspec.Struct, frozen=True):
    summary: TopicRow
    topic_id: str
    skew: float | None  # How many times the mean the fullest partition holds.
    brokers: dict[int, str]  # With each one's state.
    partitions: Listing[PartitionSummary]
    consumers: list[Consumer]
    written: list[Point]


async def topic(watch: Watch, query: TopicQuery) -> TopicView:
    found, sample = await summary_of(watch, query.topic), await watch.look()
    fullest = max(((one.end_offset or 0) - (one.start_offset or 0) for one in found.partitions), default=0)
    return TopicView(
        _rows(watch, sample, [found])[0],
        found.topic_id,
        fullest * len(found.partitions) / found.records if found.records else None,
        {one.broker_id: one.state for one in sample.health.brokers},
        listing(found.partitions, query),
        _consumers(sample).get(found.name, []),
        series(watch, f"written/{found.name}", query.span),
    )


class SettingsQuery(Query, frozen=True):
    topic: str
    q: str = ""


async def settings(watch: Watch, query: SettingsQuery) -> list[ConfigEntry]:
    found = await watch.admin.describe_configs([query.topic], documentation=True)
    return chosen_settings(found[query.topic], query.q)


class Creation(Change, frozen=True):
    name: str
    partitions: Count | None = None
    replication_factor: Count | None = None
    settings: str | dict[str, str] = ""


async def create(watch: Watch, change: Creation) -> Outcome:
    name, configs = change.name.strip(), dict(pairs(change.settings, "setting"))
    made = await watch.admin.create_topic(name, change.partitions or -1, change.replication_factor or -1, configs)
    return Outcome(f"Created topic {name} with {counted(made.partitions, 'partition')}.", f"/topics/{name}")


class Alteration(Change, frozen=True):
    topic: str
    name: str
    value: str | None = None  # None returns it to its default.


async def alter(watch: Watch, change: Alteration) -> Outcome:
    name, value = change.name.strip(), change.value and change.value.strip()
    await watch.admin.alter_configs(change.topic, {name: value})
    return Outcome(f"{name} is back at its default." if value is None else f"Set {name} to {value}.")


class Growth(Change, frozen=True):
    topic: str
    total: Count


async def grow(watch: Watch, change: Growth) -> Outcome:
    await _check_ordinary(watch, change.topic, "given partitions")
    await watch.admin.create_partitions(change.topic, change.total)
    return Outcome(f"Topic {change.topic} now has {counted(change.total, 'partition')}.")


class Deletion(Change, frozen=True):
    topic: str
    confirm: str = ""  # The topic's name again.


async def delete(watch: Watch, change: Deletion) -> Outcome:
    await _check_ordinary(watch, change.topic, "deleted")
    if change.confirm.strip() != change.topic:
        raise Refusal(f"Nothing was deleted. To confirm, give the topic's name: {change.topic}")
    await watch.admin.delete_topic(change.topic)
    return Outcome(f"Deleted topic {change.topic}.", "/topics")


class TruncationQuery(Query, frozen=True):
    topic: str
    partition: Index | None = None
    offset: Offset | None = None
    time: str | None = None


async def truncation(watch: Watch, query: TruncationQuery) -> list[Cut]:
    chosen = {query.topic: None if query.partition is None else [query.partition]}
    return await plan_truncation(watch.admin, chosen, query.offset, parse_time_ms(query.time) if query.time else None)


class Truncation(Change, frozen=True):
    topic: str
    before: dict[Index, Offset]  # By partition, as the preview gave them. What has been written since then stays.


async def truncate(watch: Watch, change: Truncation) -> Outcome:
    await _check_ordinary(watch, change.topic, "truncated")
    before = {TopicPartition(change.topic, number): offset for number, offset in change.before.items()}
    done = await watch.admin.delete_records(before, partial=True)
    check_all(done, message := f"Truncated {counted(len(done), 'partition')} of {change.topic}")
    return Outcome(f"{message}.", f"/topics/{change.topic}")


async def _check_ordinary(watch: Watch, name: str, what: str) -> None:
    if (await summary_of(watch, name)).is_internal:
        raise Refusal(f"{name} cannot be {what} here: the brokers keep their groups or transactions in it.")
