"""Elects partitions' leaders, and moves their replicas."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from ottla.client.admin import arguments
from ottla.client.admin.descriptions import EligibleLeaders, Reassignment
from ottla.client.admin.dispatch import broker_timeout_ms, change
from ottla.client.admin.results import Results, admit, settle
from ottla.client.admin.routes import to_controller
from ottla.client.cluster import Cluster
from ottla.client.connection import Connection
from ottla.client.errors import check
from ottla.client.records import TopicPartition, by_topic
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    PartitionToReassign,
    TopicToReassign,
)
from ottla.protocol.messages.describe_topic_partitions import DescribeTopicPartitionsRequest, NamedTopic
from ottla.protocol.messages.elect_leaders import PREFERRED, UNCLEAN, ElectionTopic, ElectLeadersRequest
from ottla.protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest


async def elect(
    cluster: Cluster, partitions: Iterable[TopicPartition], unclean: bool, partial: bool
) -> Results[TopicPartition, bool]:
    wanted = arguments.partitions(partitions)
    goal = f"elect a leader for {_subject(wanted)}"

    async def ask(connection: Connection, asked: list[TopicPartition]) -> Results[TopicPartition, bool]:
        topics = [ElectionTopic(*topic) for topic in by_topic((place, place.partition) for place in asked)]
        request = ElectLeadersRequest(UNCLEAN if unclean else PREFERRED, topics, broker_timeout_ms(cluster))
        response = await connection.call(apis.ELECT_LEADERS, request)
        check(response.error_code, f"cannot {goal}")
        results = Results[TopicPartition, bool]()
        for topic in response.replica_election_results:
            for one in topic.partition_result:
                place = TopicPartition(topic.topic, one.partition_id)
                if one.error_code == ErrorCode.ELECTION_NOT_NEEDED:
                    results[place] = False
                elif admit(results, place, one.error_code, f"cannot elect a leader for {place}", one.error_message):
                    results[place] = True
        return results

    return await change(cluster, goal, wanted, to_controller, ask, partial)


async def reassign(
    cluster: Cluster, targets: Mapping[TopicPartition, Sequence[int] | None], partial: bool
) -> Results[TopicPartition, None]:
    entries = {
        place: PartitionToReassign(
            place.partition, None if (ids := targets[place]) is None else arguments.broker_ids(ids)
        )
        for place in arguments.partitions(targets)
    }
    goal = f"reassign {_subject(list(entries))}"

    async def ask(connection: Connection, asked: list[TopicPartition]) -> Results[TopicPartition, None]:
        topics = [TopicToReassign(*topic) for topic in by_topic((place, entries[place]) for place in asked)]
        request = AlterPartitionReassignmentsRequest(broker_timeout_ms(cluster), topics=topics)
        response = await connection.call(apis.ALTER_PARTITION_REASSIGNMENTS, request)
        check(response.error_code, f"cannot {goal}", response.error_message)
        results = Results[TopicPartition, None]()
        for topic in response.responses:
            for one in topic.partitions:
                place = TopicPartition(topic.name, one.partition_index)
                settle(results, place, one.error_code, f"cannot reassign {place}", one.error_message)
        return results

    return await change(cluster, goal, entries, to_controller, ask, partial)


async def list_reassignments(cluster: Cluster) -> dict[TopicPartition, Reassignment]:
    # Only Kafka with ZooKeeper insists on the controller, which a diagnosis may be unable to reach.
    asks_controller = itertools.cycle((False, True))

    async def attempt() -> dict[TopicPartition, Reassignment]:
        controller = cluster.metadata.brokers.get(cluster.metadata.controller_id)
        address = controller if next(asks_controller) and controller else cluster.any_broker()
        request = ListPartitionReassignmentsRequest(broker_timeout_ms(cluster))
        response = await cluster.call(address, apis.LIST_PARTITION_REASSIGNMENTS, request)
        check(response.error_code, "listing the reassignments", response.error_message)
        return {
            TopicPartition(topic.name, one.partition_index): Reassignment(
                tuple(one.replicas), tuple(one.adding_replicas), tuple(one.removing_replicas)
            )
            for topic in response.topics
            for one in topic.partitions
        }

    return await cluster.retry("list the reassignments", attempt)


def _subject(partitions: list[TopicPartition]) -> str:
    return str(partitions[0]) if len(partitions) == 1 else f"{len(partitions)} partitions"


async def list_eligible_leaders(cluster: Cluster, names: Iterable[str]) -> dict[TopicPartition, EligibleLeaders]:
    topics = [NamedTopic(name) for name in arguments.names(names, "a topic's name")]

    async def ask() -> dict[TopicPartition, EligibleLeaders]:
        found, cursor = {}, None
        while True:
            request = DescribeTopicPartitionsRequest(topics, cursor=cursor)
            page = await cluster.call(cluster.any_broker(), apis.DESCRIBE_TOPIC_PARTITIONS, request)
            for topic in page.topics:
                for one in topic.partitions:
                    lists = (tuple(ids or ()) for ids in (one.eligible_leader_replicas, one.last_known_elr))
                    found[TopicPartition(topic.name or "", one.partition_index)] = EligibleLeaders(*lists)
            if (cursor := page.next_cursor) is None:
                return found

    return await cluster.retry("list the eligible leaders", ask) if topics else {}
