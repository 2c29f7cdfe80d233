"""Asks a cluster all that the doctor needs to know."""

import asyncio
import time
from collections.abc import Mapping
from typing import get_args

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import GroupDescription, TopicDescription
from ottla.client.errors import BrokerError, ClientError
from ottla.operations.doctor import cluster, groups, topics
from ottla.operations.doctor.finding import Finding, Severity
from ottla.operations.health import ClusterHealth, check_health
from ottla.operations.lag import GroupLag, measure_lag
from ottla.operations.throttles import RATES
from ottla.operations.topics import partitions_of, read_extents
from ottla.operations.transactions import find_open_transactions
from ottla.protocol.errors import ErrorCode

_LOOK_AGAIN_S = 0.25


async def diagnose(
    admin: AsyncAdmin,
    topic: str | None = None,
    group_id: str | None = None,
    *,
    watch_ms: int = 0,
    health: ClusterHealth | None = None,
) -> list[Finding]:
    """The worst first. Naming a topic or a group narrows it, and adds what is no fault but explains a silence.

    A group that is rebalancing counts as stuck if it still is after `watch_ms`. Pass `health` if you have it.
    """
    health = health or await check_health(admin)
    existing = await admin.describe_topics(partial=True)
    lags, findings = await _examine_groups(admin, topic, group_id, watch_ms)
    is_narrowed = topic is not None or group_id is not None
    for lag in lags:
        findings += groups.group_findings(lag, topic if topic in existing else None, existing, every=is_narrowed)
    wanted = {topic} if topic is not None else {one.topic for lag in lags for one in lag.partitions}
    if topic is not None and topic not in existing:
        findings.append(topics.missing_topic(topic, existing))
    in_scope = {name: one for name, one in existing.items() if name in wanted or not is_narrowed}
    findings += await _examine_topics(admin, in_scope, is_narrowed)
    of_cluster = [one for broker in health.brokers for one in cluster.broker_findings(broker, admin.bootstrap_servers)]
    of_cluster += cluster.partition_findings(health, in_scope if is_narrowed else None)
    of_cluster += await _examine_throttles(admin, health)
    return sorted(of_cluster + findings, key=lambda finding: get_args(Severity).index(finding.severity))


async def _examine_groups(
    admin: AsyncAdmin, topic: str | None, group_id: str | None, watch_ms: int
) -> tuple[list[GroupLag], list[Finding]]:
    """With only a topic named, the groups that read it."""
    measured = await measure_lag(admin, None if group_id is None else [group_id], seconds=False)
    lags = [lag for lag in measured.values() if group_id is not None or topic is None or _may_read(lag, topic)]
    stuck = await _still_rebalancing(admin, [lag.group for lag in lags], watch_ms)
    findings = [groups.rebalancing_finding(group, watch_ms) for group in stuck]
    unknown = [error for error in measured.errors.values() if not _is_missing(error)]
    if group_id in measured.errors and not unknown:
        findings.append(groups.missing_group(group_id or "", await admin.list_groups(partial=True)))
    if topic is not None and group_id is None:  # One that only might read it shows if it is stuck, and no more.
        lags = [lag for lag in lags if any(one.topic == topic for one in lag.partitions)]
    return lags, findings + _unexamined("groups", unknown)


def _may_read(lag: GroupLag, topic: str) -> bool:
    """A classic group hides its subscriptions while it rebalances."""
    hides = lag.group.state in groups.REBALANCING and not lag.partitions
    return hides or any(one.topic == topic for one in lag.partitions)


def _is_missing(error: ClientError) -> bool:
    return isinstance(error, BrokerError) and error.code == ErrorCode.GROUP_ID_NOT_FOUND


async def _still_rebalancing(
    admin: AsyncAdmin, watched: list[GroupDescription], watch_ms: int
) -> list[GroupDescription]:
    deadline = time.monotonic() + watch_ms / 1000
    while watched := [group for group in watched if group.state in groups.REBALANCING]:
        if (left_s := deadline - time.monotonic()) <= 0:
            break
        await asyncio.sleep(min(left_s, _LOOK_AGAIN_S))
        watched = list((await admin.describe_groups([group.group_id for group in watched], partial=True)).values())
    return watched


async def _examine_topics(admin: AsyncAdmin, in_scope: Mapping[str, TopicDescription], every: bool) -> list[Finding]:
    led = [place for place, one in partitions_of(in_scope).items() if one.leader is not None]
    found = await find_open_transactions(admin, led)
    transactions = (one for each in found.values() for one in each)
    findings = list(topics.transaction_findings(transactions, time.time_ns() // 1_000_000, every=every))
    extents = await read_extents(admin, led if every else (), partial=True)
    for name, topic in in_scope.items():
        if all(one.topic_partition in extents for one in topic.partitions):
            findings += topics.content_findings(name, [extents[one.topic_partition] for one in topic.partitions])
    return findings + _unexamined("partitions", [*found.errors.values(), *extents.errors.values()])


async def _examine_throttles(admin: AsyncAdmin, health: ClusterHealth) -> list[Finding]:
    asked = [] if health.moving else [broker.broker_id for broker in health.brokers if broker.state == "up"]
    settings = await admin.describe_configs(asked, RATES, partial=True)
    return [
        cluster.throttle_finding(broker_id)
        for broker_id in asked
        if any(entry.source == "broker" for entry in settings.get(broker_id, {}).values())
    ]


def _unexamined(what: str, errors: list[ClientError]) -> list[Finding]:
    """Silence must not pass for health."""
    remedy = "Mend that, and look again."
    return [
        Finding("warning", "not-examined", f"Some {what} could not be examined: {one}", remedy) for one in errors[:1]
    ]
