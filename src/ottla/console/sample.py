"""One look at a whole cluster, and how fast it changed since the look before."""

import time
from collections.abc import Mapping

import msgspec

from ottla.console.thrift import ThriftyAdmin
from ottla.operations.health import ClusterHealth, check_health
from ottla.operations.lag import GroupLag, measure_lag
from ottla.operations.redrive_marks import MARKS_TOPIC
from ottla.operations.topics import TopicSummary, summarize_topics
from ottla.protocol.delayed import DELAYED_PREFIX, PENDING_PREFIX


class Sample(msgspec.Struct, frozen=True):
    taken_ms: int
    health: ClusterHealth  # With the brokers.
    topics: Mapping[str, TopicSummary]  # With each partition's replicas, start and end offsets, and size.
    groups: Mapping[str, GroupLag]  # With members, committed offsets and lag.
    gaps: tuple[str, ...]  # Why something is missing, such as an ACL.


class Rates(msgspec.Struct, frozen=True):
    """Per second. What was not in both samples has none."""

    written: Mapping[str, float] = {}  # Records, by topic.
    stored: Mapping[str, float] = {}  # Bytes by which one replica grew, by topic.
    read: Mapping[str, float] = {}  # Records committed, by group.


def is_internal(topic: TopicSummary) -> bool:
    """Whether the brokers or a tool keep it for themselves, so that lists and totals leave it out."""
    return (
        topic.is_internal or topic.name.startswith(("__", DELAYED_PREFIX, PENDING_PREFIX)) or topic.name == MARKS_TOPIC
    )


async def take_sample(admin: ThriftyAdmin) -> Sample:
    """Commits are read before the logs' ends, so that no group seems to be past an end."""
    admin.forget()
    await admin.identify_brokers()  # First, so that the other questions avoid an address that is silent.
    groups = await measure_lag(admin)
    taken_ms = time.time_ns() // 1_000_000
    topics = await summarize_topics(admin)
    health = await check_health(admin)
    return Sample(taken_ms, health, dict(topics), dict(groups), tuple(admin.denials.values()))


def rates_between(before: Sample, after: Sample) -> Rates:
    seconds = (after.taken_ms - before.taken_ms) / 1000
    if seconds <= 0:
        return Rates()
    written, stored, read = {}, {}, {}
    for name, topic in after.topics.items():
        if (old := before.topics.get(name)) and old.topic_id == topic.topic_id:
            pairs = list(zip(old.partitions, topic.partitions, strict=False))
            written[name] = sum(_growth(a.end_offset, b.end_offset) for a, b in pairs) / seconds
            stored[name] = sum(_growth(a.size_bytes, b.size_bytes) for a, b in pairs if a.leader == b.leader) / seconds
    for name, group in after.groups.items():
        if earlier := before.groups.get(name):
            was = {(one.topic, one.partition): one.committed_offset for one in earlier.partitions}
            moved = (_growth(was.get((one.topic, one.partition)), one.committed_offset) for one in group.partitions)
            read[name] = sum(moved) / seconds
    return Rates(written, stored, read)


def _growth(before: int | None, after: int | None) -> int:
    """Retention, truncation and a reset make a number fall, which is no negative traffic."""
    return 0 if before is None or after is None else max(after - before, 0)
