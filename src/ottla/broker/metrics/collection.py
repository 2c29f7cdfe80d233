"""Every metric of a broker, read from its parts at a scrape.

The loop serves requests between any two lines, so what is walked is copied first. A walk that has nothing to write
yields empty lines, for the same purpose. No container is kept for each partition: thousands would set off a full
garbage collection, which holds the loop for longer than the whole scrape takes.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter

from ottla import __version__
from ottla.broker.metrics.exposition import Lines, counter, gauge, histograms, labels, summary
from ottla.broker.metrics.meter import RequestMeter
from ottla.broker.routes import ROUTES
from ottla.broker.services import Services
from ottla.metadata.image import NO_BROKER, ClusterImage, PartitionState
from ottla.protocol.errors import ErrorCode

_TRAFFIC = {
    "records_in": "Records appended as leader, with transaction markers.",
    "batches_in": "Batches appended as leader.",
    "bytes_in": "Bytes appended as leader.",
    "bytes_out": "Bytes of batches sent to consumers.",
    "replication_bytes_in": "Bytes copied from leaders.",
    "replication_bytes_out": "Bytes of batches sent to followers.",
}
_LOGS = {
    "size_bytes": "The size of a replica's segments.",
    "start_offset": "Its first offset.",
    "end_offset": "The offset after its last.",
    "high_watermark": "The end of what is committed.",
    "last_stable_offset": "The end of what a read_committed consumer may read.",
}


def broker_lines(broker: Services, meter: RequestMeter) -> Lines:
    yield from _cluster(broker)
    yield from _requests(broker, meter)
    yield from _traffic(broker)
    yield from _replication(broker)
    yield from _coordinators(broker)
    yield from _logs(broker)


def disk_lines(spaces: Mapping[str, tuple[int, int]]) -> Lines:
    """From each data folder's total and usable bytes."""
    rows = [(labels(path=path), *space) for path, space in spaces.items()]
    yield from gauge("ottla_disk_size_bytes", "The size of a data folder's disk.", [(at, n) for at, n, _ in rows])
    yield from gauge("ottla_disk_usable_bytes", "What is left of it.", [(at, n) for at, _, n in rows])


def lacks_replicas(state: PartitionState) -> bool:
    """As in Kafka, a replica that a reassignment is adding is not missed."""
    return len(state.isr) < len(state.reassignment.original if state.reassignment else state.replicas)


def _cluster(broker: Services) -> Lines:
    image, me, context = broker.image, broker.settings.broker_id, broker.replicas.context
    identity = labels(broker_id=me, cluster_id=image.cluster_id, version=__version__)
    yield from gauge("ottla_broker_info", "Which broker this is.", [(identity, 1)])
    is_current = broker.host.clock.monotonic_ms() <= context.session_deadline_ms
    yield from gauge("ottla_metadata_store_up", "1 while its session with the metadata store is current.", is_current)
    yield from gauge("ottla_metadata_revision", "The revision of the metadata that it acts on.", image.revision)
    yield from gauge("ottla_controller_active", "1 on the controller.", image.controller_id == me)
    yield from gauge("ottla_controller_epoch", "Rises with each new controller.", image.controller_epoch)
    active = len(image.active_brokers)
    yield from gauge("ottla_cluster_active_brokers", "Brokers in service.", active)
    yield from gauge("ottla_cluster_fenced_brokers", "Brokers that are known and not.", len(image.brokers) - active)
    yield from gauge("ottla_cluster_topics", "Topics, with the internal ones.", len(image.topics))
    yield from _cluster_partitions(image)


def _cluster_partitions(image: ClusterImage) -> Lines:
    total = offline = displaced = moving = 0
    for topic in image.topics.values():
        for state in topic.partitions:
            total += 1
            offline += state.leader == NO_BROKER
            displaced += state.leader not in (NO_BROKER, state.replicas[0])
            moving += state.reassignment is not None
            yield ""
    yield from gauge("ottla_cluster_partitions", "Partitions of all topics.", total)
    yield from gauge("ottla_cluster_offline_partitions", "Those without a leader.", offline)
    yield from gauge("ottla_cluster_not_preferred_partitions", "Those led by another than their first.", displaced)
    yield from gauge("ottla_cluster_reassigning_partitions", "Those whose replicas are being moved.", moving)


def _requests(broker: Services, meter: RequestMeter) -> Lines:
    timed = [(labels(api=route.api.name), meter.latencies[key]) for key, route in ROUTES.items()]
    used = [(api, histogram) for api, histogram in timed if any(histogram.counts)]
    yield from counter("ottla_requests_total", "Requests served.", [(api, sum(one.counts)) for api, one in timed])
    yield from histograms("ottla_request_duration_seconds", "From a request's arrival to its reply.", used)
    tally = broker.replicas.context.tally
    yield from counter("ottla_produce_errors_total", "Batches answered with an error.", _errors(tally.failed_produces))
    yield from counter("ottla_fetch_errors_total", "Partitions fetched with an error.", _errors(tally.failed_fetches))


def _errors(counts: Mapping[ErrorCode, int]) -> list[tuple[str, int]]:
    return [(labels(error=code.name), count) for code, count in counts.items()]


def _traffic(broker: Services) -> Lines:
    context, places, counts = broker.replicas.context, [], []
    for topic_id, traffic in dict(context.tally.traffic).items():
        if (topic := context.image.topics_by_id.get(topic_id)) is not None:
            places.append(labels(topic=topic.name))
            counts.append(traffic)
        yield ""
    for field, meaning in _TRAFFIC.items():
        samples = zip(places, map(attrgetter(field), counts), strict=True)
        yield from counter(f"ottla_topic_{field}_total", meaning, samples)


def _replication(broker: Services) -> Lines:
    replicas, tally = broker.replicas, broker.replicas.context.tally
    partitions = list(replicas.partitions.values())
    led = lacking = under_min = at_min = offline = behind = 0
    for partition in partitions:
        offline += partition.is_offline
        if (leadership := partition.leadership) is not None:
            state = partition.state
            led += 1
            lacking += lacks_replicas(state)
            under_min += leadership.is_under_min_isr
            at_min += len(state.isr) == partition.config.policy.min_isr(state)
            behind = max(behind, leadership.greatest_lag(partition.log.end_offset))
        yield ""
    unopened = len(replicas.unopened)
    yield from gauge("ottla_replicas", "Replicas on this broker.", len(partitions) + unopened)
    yield from gauge("ottla_offline_replicas", "Those whose log is damaged, or cannot be opened.", offline + unopened)
    yield from gauge("ottla_leaders", "Partitions that it leads.", led)
    yield from gauge("ottla_under_replicated_partitions", "Those of them with a replica out of sync.", lacking)
    yield from gauge("ottla_under_min_isr_partitions", "Those that refuse writes with acks=all.", under_min)
    yield from gauge("ottla_at_min_isr_partitions", "Those that would after one more loss.", at_min)
    yield from gauge("ottla_follower_max_lag_records", "How far the slowest of its followers is behind.", behind)
    yield from counter("ottla_isr_shrinks_total", "Replicas that left an ISR that it leads.", tally.isr_shrinks)
    yield from counter("ottla_isr_expands_total", "Replicas that joined one.", tally.isr_expands)
    yield from counter("ottla_leader_elections_total", "Partitions whose lead it took over.", tally.elections_won)


def _coordinators(broker: Services) -> Lines:
    groups, transactions = Counter[str](), Counter[str]()
    for shard in broker.groups.shards:
        groups.update(group.state.value for group in shard.state.groups.values())
        groups.update(group.state for group in shard.state.consumer_groups.values())
        yield ""
    for journal in broker.transactions.shards:
        transactions.update(transaction.status.name for transaction in journal.transactions.values())
        yield ""
    yield from gauge("ottla_groups", "Groups that it coordinates.", _by_state(groups.items()))
    named = ((name.title().replace("_", ""), count) for name, count in transactions.items())
    yield from gauge("ottla_transactional_ids", "Transactional ids that it coordinates.", _by_state(named))


def _by_state(counts: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    return [(labels(state=state), count) for state, count in counts]


def _logs(broker: Services) -> Lines:
    tally, places = broker.replicas.context.tally, []
    yield from summary("ottla_log_flush_seconds", "Flushes that writes set off.", tally.flushes, tally.flush_ms / 1000)
    held = list(broker.replicas.partitions.values())
    for partition in held:
        places.append(f'topic="{partition.topic}",partition="{partition.index}"')  # No topic's name needs escapes.
        yield ""
    for field, meaning in _LOGS.items():
        yield from gauge(f"ottla_log_{field}", meaning, zip(places, map(attrgetter(f"log.{field}"), held), strict=True))
    segments = (len(partition.log.segments) for partition in held)
    yield from gauge("ottla_log_segments", "Its segments.", zip(places, segments, strict=True))
