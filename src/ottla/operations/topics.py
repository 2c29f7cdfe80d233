"""What topics hold: their partitions, with offsets and sizes."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import Brokers, LogDir, PartitionDescription, TopicDescription
from ottla.client.admin.results import Results
from ottla.client.errors import BrokerError
from ottla.client.records import TopicPartition
from ottla.protocol.errors import ErrorCode

# Topics by name, each with the numbers of some partitions, or None for all.
Selection = Mapping[str, Sequence[int] | None]


class Extent(msgspec.Struct, frozen=True):
    start_offset: int
    end_offset: int


class PartitionSummary(msgspec.Struct, frozen=True):
    """What its leader could not be asked is None."""

    partition: int
    leader: int | None
    replicas: Brokers
    isr: Brokers
    start_offset: int | None
    end_offset: int | None
    size_bytes: int | None  # Of one replica.


class TopicSummary(msgspec.Struct, frozen=True):
    name: str
    topic_id: str
    is_internal: bool
    replication_factor: int
    records: int | None  # Offsets, really: compaction leaves gaps, and a transaction's marker takes one.
    size_bytes: int | None
    partitions: tuple[PartitionSummary, ...]


def partitions_of(topics: Mapping[str, TopicDescription]) -> dict[TopicPartition, PartitionDescription]:
    return {one.topic_partition: one for topic in topics.values() for one in topic.partitions}


def merged_selection(parts: Iterable[tuple[str, Sequence[int] | None]]) -> Selection:
    """For a topic that is named more than once."""
    selection: dict[str, Sequence[int] | None] = {}
    for topic, numbers in parts:
        earlier = selection.get(topic, ())
        selection[topic] = None if earlier is None or numbers is None else sorted({*earlier, *numbers})
    return selection


async def select_partitions(admin: AsyncAdmin, wanted: Selection | None) -> dict[TopicPartition, PartitionDescription]:
    """None selects everything. Raises if a topic or partition does not exist."""
    topics = await admin.describe_topics(wanted)
    found = partitions_of(topics)
    if wanted is None:
        return found
    selected = {}
    for name, numbers in wanted.items():
        count = len(topics[name].partitions)
        for place in (TopicPartition(name, number) for number in (range(count) if numbers is None else numbers)):
            if place not in found:
                raise BrokerError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, place, f"The last partition is {count - 1}.")
            selected[place] = found[place]
    return dict(sorted(selected.items()))


async def read_extents(
    admin: AsyncAdmin, partitions: Iterable[TopicPartition], *, partial: bool = False
) -> Results[TopicPartition, Extent]:
    """The start is read first, so it is never past the end."""
    starts = await admin.list_offsets(partitions, "earliest", partial=partial)
    ends = await admin.list_offsets(starts, "latest", partial=partial)
    extents = Results((place, Extent(starts[place], end)) for place, end in ends.items())
    extents.errors = starts.errors | ends.errors
    return extents


def replica_sizes(folders: Mapping[int, list[LogDir]]) -> dict[tuple[TopicPartition, int | None], int]:
    """By partition and broker."""
    return {
        (TopicPartition(replica.topic, replica.partition), broker_id): replica.size_bytes
        for broker_id, of_broker in folders.items()
        for folder in of_broker
        for replica in folder.replicas
        if not replica.is_future
    }


async def summarize_topics(admin: AsyncAdmin, names: Iterable[str] | None = None) -> Results[str, TopicSummary]:
    """By default, every topic. `errors` has those that do not exist."""
    topics = await admin.describe_topics(names, partial=True)
    led = [place for place, one in partitions_of(topics).items() if one.leader is not None]
    extents, folders = await asyncio.gather(
        read_extents(admin, led, partial=True), admin.describe_log_dirs(partial=True)
    )
    sizes, summaries = replica_sizes(folders), Results[str, TopicSummary]()
    summaries.errors = topics.errors
    for name, topic in topics.items():
        partitions, counts = [], []
        for one in topic.partitions:
            extent, size = extents.get(one.topic_partition), sizes.get((one.topic_partition, one.leader))
            start, end = (extent.start_offset, extent.end_offset) if extent else (None, None)
            partitions.append(PartitionSummary(one.partition, one.leader, one.replicas, one.isr, start, end, size))
            counts.append(extent.end_offset - extent.start_offset if extent else None)
        records, total_size = _total(counts), _total([one.size_bytes for one in partitions])
        summaries[name] = TopicSummary(
            name, topic.topic_id, topic.is_internal, topic.replication_factor, records, total_size, tuple(partitions)
        )
    return summaries


async def own_settings(admin: AsyncAdmin, names: Iterable[str]) -> dict[str, dict[str, str | None]]:
    """Those that were set for each topic itself. A topic whose settings may not be read is left out."""
    return {
        str(name): {key: entry.value for key, entry in settings.items() if entry.source == "topic"}
        for name, settings in (await admin.describe_configs(names, partial=True)).items()
    }


def _total(values: list[int | None]) -> int | None:
    return None if None in values else sum(filter(None, values))
