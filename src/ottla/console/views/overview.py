"""A cluster at a glance, and one of its brokers."""

import msgspec

from ottla.client.admin.descriptions import ConfigEntry, PartitionDescription
from ottla.console.failures import Refusal
from ottla.console.history import Point
from ottla.console.sample import is_internal
from ottla.console.views.shapes import Index, Query, Span, series
from ottla.console.watch import Watch
from ottla.operations.doctor.finding import Finding
from ottla.operations.health import BrokerHealth

_MAX_LISTED = 100
_TOP = 5


class OverviewQuery(Query, frozen=True):
    span: Span = "5m"


class BrokerRow(msgspec.Struct, frozen=True):
    broker: BrokerHealth
    is_controller: bool
    size_bytes: int | None
    disk_used: float | None  # Of its fullest disk, from 0 to 1.
    leader_skew: float | None  # 0.5 is half as many again as the mean of the brokers that are up.
    replica_skew: float | None


class Overview(msgspec.Struct, frozen=True):
    cluster_id: str
    taken_ms: int
    controller_id: int | None
    findings: list[Finding]
    gaps: tuple[str, ...]
    brokers: list[BrokerRow]
    topics: int  # Without the internal ones.
    partitions: int
    groups: int
    lag: int
    offline: int
    under_replicated: int
    under_min_isr: int
    not_preferred: int
    moving: int
    ailing: list[PartitionDescription]  # The first of the offline and the under-replicated.
    busiest_topics: list[tuple[str, float]]
    furthest_behind: list[tuple[str, int]]
    written: list[Point]
    read: list[Point]
    stored: list[Point]


async def overview(watch: Watch, query: OverviewQuery) -> Overview:
    sample = await watch.look()
    health, own = sample.health, [name for name, topic in sample.topics.items() if not is_internal(topic)]
    rates = [(name, rate) for name in own if (rate := watch.rates.written.get(name))]
    lags = [(name, group.lag) for name, group in sample.groups.items() if group.lag]
    return Overview(
        health.cluster_id,
        sample.taken_ms,
        health.controller_id,
        watch.findings[:_MAX_LISTED],
        sample.gaps,
        [_row(one, health.brokers, health.controller_id) for one in health.brokers],
        len(own),
        health.partitions,
        len(sample.groups),
        sum(lag for _, lag in lags),
        len(health.offline),
        len(health.under_replicated),
        len(health.under_min_isr),
        health.not_preferred,
        health.moving,
        sorted(health.offline + health.under_replicated, key=lambda one: one.topic.startswith("__"))[:_MAX_LISTED],
        sorted(rates, key=lambda one: -one[1])[:_TOP],
        sorted(lags, key=lambda one: -one[1])[:_TOP],
        series(watch, "written", query.span),
        series(watch, "read", query.span),
        series(watch, "stored", query.span),
    )


def _row(broker: BrokerHealth, brokers: tuple[BrokerHealth, ...], controller_id: int | None) -> BrokerRow:
    up = [one for one in brokers if one.state == "up"]

    def skew(field: str) -> float | None:
        total = sum(getattr(one, field) for one in up)
        return getattr(broker, field) * len(up) / total - 1 if total and broker in up else None

    used = [1 - (one.usable_bytes or 0) / one.total_bytes for one in broker.folders if one.total_bytes]
    size_bytes = sum(one.size_bytes for one in broker.folders) if broker.folders else None
    is_controller = broker.broker_id == controller_id
    return BrokerRow(broker, is_controller, size_bytes, max(used, default=None), skew("leaders"), skew("replicas"))


class BrokerQuery(Query, frozen=True):
    broker: Index
    q: str = ""


class BrokerView(msgspec.Struct, frozen=True):
    summary: BrokerRow
    settings: list[ConfigEntry]  # A secret one has no value.
    settings_error: str | None


async def broker(watch: Watch, query: BrokerQuery) -> BrokerView:
    health = (await watch.look()).health
    found = next((one for one in health.brokers if one.broker_id == query.broker), None)
    if found is None:
        raise Refusal(f"There is no broker {query.broker}. The overview lists the brokers.", "not-found")
    row = _row(found, health.brokers, health.controller_id)
    if found.state != "up":
        return BrokerView(row, [], f"Broker {query.broker} is {found.state}, so it cannot be asked for its settings.")
    answer = await watch.admin.describe_configs([query.broker], partial=True)
    error = answer.errors.get(query.broker)
    return BrokerView(row, chosen_settings(answer.get(query.broker, {}), query.q), str(error) if error else None)


def chosen_settings(settings: dict[str, ConfigEntry], part: str) -> list[ConfigEntry]:
    """Those that somebody has set come first."""
    chosen = (one for name, one in settings.items() if part.strip().lower() in name)
    return sorted(chosen, key=lambda one: (one.source != "topic", one.source == "default", one.name))
