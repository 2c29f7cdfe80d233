"""The console's /metrics: topics, offsets and lag under kafka_exporter's names and labels, for its dashboards.

One scrape is of one cluster, since those names have no label for it. What is not known has no sample.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from ottla.console.failures import Refusal
from ottla.console.sample import Sample
from ottla.console.watch import Watch
from ottla.errors import OttlaError
from ottla.operations.lag import PartitionLag

_MAX_AGE_MS = 5000
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Families = Iterator[GaugeMetricFamily]
Row = tuple[tuple[object, ...], float | None]


async def scrape(watches: Mapping[str, Watch], request: Request) -> Response:
    """A cluster that does not answer gives `ottla_cluster_up 0` alone, so that old figures never pass for new."""
    name = request.query_params.get("cluster") or (next(iter(watches)) if len(watches) == 1 else "")
    if (watch := watches.get(name)) is None:
        raise Refusal(f"Name one of {', '.join(watches)}, as in /metrics?cluster={next(iter(watches))}.", "not-found")
    try:
        sample = await watch.recent(_MAX_AGE_MS)
    except OttlaError:
        sample = None
    return Response(await asyncio.to_thread(exposed, None if watch.failure else sample), media_type=_CONTENT_TYPE)


def exposed(sample: Sample | None) -> bytes:
    (registry := CollectorRegistry()).register(_Sampled(sample))
    return generate_latest(registry)


class _Sampled(Collector):
    def __init__(self, sample: Sample | None) -> None:
        self._sample = sample

    def collect(self) -> Families:
        yield _gauge("ottla_cluster_up", "1 if the cluster answers.", "", [((), self._sample is not None)])
        if self._sample is not None:
            yield from _brokers(self._sample)
            yield from _topics(self._sample)
            yield from _groups(self._sample)


def _gauge(name: str, meaning: str, labels: str, rows: Iterable[Row]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=labels.split())
    for values, number in rows:
        if number is not None:
            family.add_metric([str(value) for value in values], number)
    return family


def _brokers(sample: Sample) -> Families:
    rows = [((one.broker_id, one.address), 1) for one in sample.health.brokers if one.state != "down"]
    yield _gauge("kafka_brokers", "Brokers in service.", "", [((), len(rows))])
    yield _gauge("kafka_broker_info", "One for each of them.", "id address", rows)


def _topics(sample: Sample) -> Families:
    counts = (((name,), len(topic.partitions)) for name, topic in sample.topics.items())
    yield _gauge("kafka_topic_partitions", "A topic's partitions.", "topic", counts)
    each = [((name, one.partition), one) for name, topic in sample.topics.items() for one in topic.partitions]
    for name, meaning, values in (
        ("current_offset", "Its end.", [one.end_offset for _, one in each]),
        ("oldest_offset", "Its start.", [one.start_offset for _, one in each]),
        ("leader", "Its leader's id.", [one.leader for _, one in each]),
        ("replicas", "How many replicas it has.", [len(one.replicas) for _, one in each]),
        ("in_sync_replica", "How many are in sync.", [len(one.isr) for _, one in each]),
        ("leader_is_preferred", "1 if its first leads.", [(one.leader,) == one.replicas[:1] for _, one in each]),
        ("under_replicated_partition", "1 if one is not.", [len(one.isr) < len(one.replicas) for _, one in each]),
    ):
        rows = zip((place for place, _ in each), values, strict=True)
        yield _gauge(f"kafka_topic_partition_{name}", meaning, "topic partition", rows)


def _groups(sample: Sample) -> Families:
    members = (((name,), len(group.group.members)) for name, group in sample.groups.items())
    yield _gauge("kafka_consumergroup_members", "A group's members.", "consumergroup", members)
    by_topic: dict[tuple[str, str], list[PartitionLag]] = defaultdict(list)
    for name, group in sample.groups.items():
        for one in group.partitions:
            by_topic[name, one.topic].append(one)
    read = {key: some for key, some in by_topic.items() if any(one.committed_offset is not None for one in some)}
    each = [((*key, one.partition), one) for key, some in read.items() for one in some]
    labels = "consumergroup topic partition"
    offsets = ((at, -1 if one.committed_offset is None else one.committed_offset) for at, one in each)
    yield _gauge("kafka_consumergroup_current_offset", "Its committed offset, or -1.", labels, offsets)
    lags = ((at, -1 if one.committed_offset is None else one.lag) for at, one in each)
    yield _gauge("kafka_consumergroup_lag", "From there to the end, or -1.", labels, lags)
    ages = ((at, one.lag_seconds) for at, one in each)
    yield _gauge(
        "ottla_consumergroup_lag_seconds", "The age of the oldest record that it has yet to read.", labels, ages
    )
    sums = ((key, sum(one.committed_offset or 0 for one in some)) for key, some in read.items())
    yield _gauge("kafka_consumergroup_current_offset_sum", "Its offsets in a topic.", "consumergroup topic", sums)
    sums = ((key, sum(one.lag or 0 for one in some)) for key, some in read.items())
    yield _gauge("kafka_consumergroup_lag_sum", "Its lag in a topic.", "consumergroup topic", sums)
