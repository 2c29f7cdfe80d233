"""Asks the leaders where partitions begin and end, and which offset a time has."""

from collections.abc import Iterable

from ottla.client.cluster import Cluster
from ottla.client.connection import Address
from ottla.client.errors import check
from ottla.client.offsets import list_offsets
from ottla.client.records import TopicPartition
from ottla.protocol.messages.list_offsets import PartitionQuery


async def look_up(
    cluster: Cluster, partitions: Iterable[TopicPartition], timestamp: int, isolation_level: int
) -> dict[TopicPartition, int]:
    """In the order asked. The offset is negative where no record is as late as the time."""
    places = list(partitions)
    found: dict[TopicPartition, int] = {}

    async def attempt() -> dict[TopicPartition, int]:
        for place in places:
            cluster.use_topic(place.topic)
        await cluster.refresh()
        visits: dict[Address, dict[TopicPartition, PartitionQuery]] = {}
        for place in places:
            if place not in found:
                leader = cluster.metadata.leader(place)
                visits.setdefault(leader.address, {})[place] = PartitionQuery(place.partition, leader.epoch, timestamp)
        for address, queries in visits.items():
            for place, listed in (await list_offsets(await cluster.connect(address), queries, isolation_level)).items():
                check(listed.error_code, place)
                found[place] = listed.offset
        return {place: found[place] for place in places}

    return await cluster.retry("look up offsets", attempt) if places else {}
