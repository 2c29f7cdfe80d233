"""Reads, sets and deletes the offsets that groups have committed, from outside the groups."""

from collections.abc import Iterable, Mapping

from ottla.client.admin import arguments
from ottla.client.admin.descriptions import CommittedOffset
from ottla.client.admin.dispatch import change, read
from ottla.client.admin.results import Results, admit
from ottla.client.admin.routes import Coordinators
from ottla.client.cluster import Cluster
from ottla.client.connection import Connection
from ottla.client.errors import check
from ottla.client.records import TopicPartition, by_topic
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_delete import OffsetDeleteRequest, PartitionToDelete, TopicToDelete
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, WantedGroup

Offsets = dict[TopicPartition, CommittedOffset]


async def fetch(cluster: Cluster, group_ids: Iterable[str], partial: bool) -> Results[str, Offsets]:
    async def ask(connection: Connection, asked: list[str]) -> Results[str, Offsets]:
        request = OffsetFetchRequest(groups=[WantedGroup(group_id, topics=None) for group_id in asked])
        results = Results[str, Offsets]()
        for group in (await connection.call(apis.OFFSET_FETCH, request)).groups:
            entries = {
                TopicPartition(topic.name, one.partition_index): one
                for topic in group.topics
                for one in topic.partitions
            }
            code = group.error_code or next((one.error_code for one in entries.values() if one.error_code), 0)
            if admit(results, group.group_id, code, f"group {group.group_id!r}"):
                results[group.group_id] = {
                    place: CommittedOffset(one.committed_offset, one.committed_leader_epoch, one.metadata or "")
                    for place in sorted(entries)
                    if (one := entries[place]).committed_offset >= 0
                }
        return results

    wanted = arguments.names(group_ids, "a group's id")
    return await read(cluster, "read the offsets of groups", wanted, Coordinators().locate, ask, partial)


async def alter(cluster: Cluster, group_id: str, offsets: Mapping[TopicPartition, int | CommittedOffset]) -> None:
    goal = f"set the offsets of group {arguments.text(group_id, 'the id of a group')!r}"
    entries = ((place, _commit(place, offsets[place])) for place in arguments.partitions(offsets))
    topics = [TopicCommit(name, partitions=partitions) for name, partitions in by_topic(entries)]

    async def ask(connection: Connection, _: list[str]) -> Results[str, None]:
        for topic in (await connection.call(apis.OFFSET_COMMIT, OffsetCommitRequest(group_id, topics=topics))).topics:
            for one in topic.partitions:
                check(one.error_code, f"cannot {goal} for {topic.name}-{one.partition_index}")
        return Results([(group_id, None)])

    await change(cluster, goal, [group_id] if topics else [], Coordinators().locate, ask)


def _commit(place: TopicPartition, given: int | CommittedOffset) -> PartitionCommit:
    given = given if isinstance(given, CommittedOffset) else CommittedOffset(given)
    offset = arguments.number(given.offset, f"an offset of {place}", bits=64)
    epoch = arguments.number(given.leader_epoch, f"a leader epoch of {place}", low=-1)
    return PartitionCommit(place.partition, offset, epoch, arguments.text(given.metadata or "", "an offset's metadata"))


async def delete(cluster: Cluster, group_id: str, partitions: Iterable[TopicPartition]) -> None:
    goal = f"delete the offsets of group {arguments.text(group_id, 'the id of a group')!r}"
    entries = ((place, PartitionToDelete(place.partition)) for place in arguments.partitions(partitions))
    request = OffsetDeleteRequest(group_id, [TopicToDelete(name, each) for name, each in by_topic(entries)])

    async def ask(connection: Connection, _: list[str]) -> Results[str, None]:
        response = await connection.call(apis.OFFSET_DELETE, request)
        check(response.error_code, f"cannot {goal}")
        for topic in response.topics:
            for one in topic.partitions:
                is_read = one.error_code == ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC
                advice = "Stop the members that read that topic first." if is_read else None
                check(one.error_code, f"cannot {goal} for {topic.name}-{one.partition_index}", advice)
        return Results([(group_id, None)])

    await change(cluster, goal, [group_id] if request.topics else [], Coordinators().locate, ask)
