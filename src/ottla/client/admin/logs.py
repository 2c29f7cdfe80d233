"""Asks partitions' leaders where their logs start and end, and has them delete records."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Literal

from ottla.client import offsets
from ottla.client.admin import arguments
from ottla.client.admin.dispatch import broker_timeout_ms, change, read
from ottla.client.admin.results import Results, admit
from ottla.client.admin.routes import Leaders
from ottla.client.cluster import Cluster
from ottla.client.connection import Connection
from ottla.client.errors import InvalidUse
from ottla.client.records import TopicPartition, by_topic
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.delete_records import HIGH_WATERMARK, DeleteRecordsRequest, PartitionCut, TopicCut
from ottla.protocol.messages.list_offsets import EARLIEST, LATEST, MAX_TIMESTAMP, PartitionQuery

Moment = Literal["earliest", "latest", "max_timestamp"] | datetime | int

_NAMED = {"earliest": EARLIEST, "latest": LATEST, "max_timestamp": MAX_TIMESTAMP}


async def list_offsets(
    cluster: Cluster, partitions: Iterable[TopicPartition], at: Moment, read_committed: bool, partial: bool
) -> Results[TopicPartition, int]:
    leaders, timestamp = Leaders(), _timestamp(at)

    async def ask(connection: Connection, asked: list[TopicPartition]) -> Results[TopicPartition, int]:
        queries = {place: PartitionQuery(place.partition, leaders[place].epoch, timestamp) for place in asked}
        results = Results[TopicPartition, int]()
        for place, listed in (await offsets.list_offsets(connection, queries, int(read_committed))).items():
            if admit(results, place, listed.error_code, place):
                results[place] = listed.offset
        return results

    return await read(cluster, "list offsets", arguments.partitions(partitions), leaders.locate, ask, partial)


def _timestamp(at: Moment) -> int:
    if isinstance(at, datetime):
        return max(0, round(at.timestamp() * 1000))
    if not isinstance(at, str):
        return arguments.number(at, "a time in milliseconds", low=MAX_TIMESTAMP, bits=64)
    if at not in _NAMED:
        raise InvalidUse(f"{at!r} is no place in a log. Pass {', '.join(map(repr, _NAMED))}, or a time.")
    return _NAMED[at]


async def delete_records(
    cluster: Cluster, before: Mapping[TopicPartition, int], partial: bool
) -> Results[TopicPartition, int]:
    cuts = {
        place: PartitionCut(place.partition, arguments.number(before[place], "an offset", HIGH_WATERMARK, bits=64))
        for place in arguments.partitions(before)
    }
    advice: dict[int, str] = {
        ErrorCode.OFFSET_OUT_OF_RANGE: "Name an offset that is not past the end.",
        ErrorCode.POLICY_VIOLATION: "The topic's cleanup.policy must include delete.",
    }

    async def ask(connection: Connection, asked: list[TopicPartition]) -> Results[TopicPartition, int]:
        topics = [TopicCut(name, entries) for name, entries in by_topic((place, cuts[place]) for place in asked)]
        response = await connection.call(apis.DELETE_RECORDS, DeleteRecordsRequest(topics, broker_timeout_ms(cluster)))
        results = Results[TopicPartition, int]()
        for topic in response.topics:
            for one in topic.partitions:
                place = TopicPartition(topic.name, one.partition_index)
                subject = f"cannot delete records of {place}"
                if admit(results, place, one.error_code, subject, advice.get(one.error_code)):
                    results[place] = one.low_watermark
        return results

    return await change(cluster, "delete records", cuts, Leaders().locate, ask, partial)
