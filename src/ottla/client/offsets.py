"""Questions to one leader about offsets: where a log starts or ends, and where an epoch ended."""

from collections.abc import Mapping

from ottla.client.connection import Connection
from ottla.client.records import TopicPartition, by_topic
from ottla.protocol import apis
from ottla.protocol.messages.list_offsets import ListedPartition, ListOffsetsRequest, PartitionQuery, TopicQuery
from ottla.protocol.messages.offset_for_leader_epoch import (
    EpochEnd,
    EpochQuery,
    OffsetForLeaderEpochRequest,
    TopicEpochQuery,
)

_CONSUMER = -1


async def list_offsets(
    connection: Connection, queries: Mapping[TopicPartition, PartitionQuery], isolation_level: int = 0
) -> dict[TopicPartition, ListedPartition]:
    topics = [TopicQuery(name, entries) for name, entries in by_topic(queries.items())]
    response = await connection.call(apis.LIST_OFFSETS, ListOffsetsRequest(_CONSUMER, isolation_level, topics))
    return {
        TopicPartition(topic.name, entry.partition_index): entry
        for topic in response.topics
        for entry in topic.partitions
    }


async def find_epoch_ends(
    connection: Connection, queries: Mapping[TopicPartition, EpochQuery]
) -> dict[TopicPartition, EpochEnd]:
    topics = [TopicEpochQuery(name, entries) for name, entries in by_topic(queries.items())]
    response = await connection.call(apis.OFFSET_FOR_LEADER_EPOCH, OffsetForLeaderEpochRequest(_CONSUMER, topics))
    return {
        TopicPartition(topic.topic, entry.partition): entry for topic in response.topics for entry in topic.partitions
    }
