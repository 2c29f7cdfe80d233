"""Describes, creates, grows and deletes topics."""

from collections.abc import Iterable, Sequence

from ottla.client.admin import arguments
from ottla.client.admin.configs import config_text
from ottla.client.admin.descriptions import CreatedTopic, NewTopic, PartitionDescription, TopicDescription
from ottla.client.admin.dispatch import broker_timeout_ms, change, read
from ottla.client.admin.results import Results, admit, settle
from ottla.client.admin.routes import fetch_metadata, to_any, to_controller
from ottla.client.cluster import Cluster
from ottla.client.connection import Connection
from ottla.client.errors import InvalidUse
from ottla.protocol import apis
from ottla.protocol.ids import format_id
from ottla.protocol.messages import create_topics
from ottla.protocol.messages.create_partitions import CreatePartitionsRequest, NewPartition, TopicToGrow
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from ottla.protocol.messages.metadata import MetadataRequest, MetadataResponse, TopicMetadata, WantedTopic
from ottla.textfiles.entry import shown


async def describe(cluster: Cluster, names: Iterable[str] | None, partial: bool) -> Results[str, TopicDescription]:
    if names is None:
        everything = _described(await cluster.retry("describe topics", lambda: fetch_metadata(cluster, None)))
        if not partial:
            everything.check()
        return everything

    async def ask(connection: Connection, asked: list[str]) -> Results[str, TopicDescription]:
        request = MetadataRequest([WantedTopic(name=name) for name in asked], False)
        return _described(await connection.call(apis.METADATA, request))

    return await read(cluster, "describe topics", arguments.names(names, "a topic's name"), to_any, ask, partial)


def _described(response: MetadataResponse) -> Results[str, TopicDescription]:
    results = Results[str, TopicDescription]()
    for topic in sorted(response.topics, key=lambda topic: topic.name or ""):
        name = topic.name or ""
        if admit(results, name, topic.error_code, f"topic {name!r}"):
            results[name] = TopicDescription(name, format_id(topic.topic_id), topic.is_internal, _partitions(topic))
    return results


def _partitions(topic: TopicMetadata) -> tuple[PartitionDescription, ...]:
    return tuple(
        PartitionDescription(
            topic.name or "",
            one.partition_index,
            None if one.leader_id < 0 else one.leader_id,
            one.leader_epoch,
            tuple(one.replica_nodes),
            tuple(one.isr_nodes),
            tuple(one.offline_replicas),
        )
        for one in sorted(topic.partitions, key=lambda one: one.partition_index)
    )


async def create(
    cluster: Cluster, topics: Iterable[NewTopic], validate_only: bool, partial: bool
) -> Results[str, CreatedTopic]:
    wanted: dict[str, create_topics.NewTopic] = {}
    for topic in map(_requested, topics):
        if wanted.setdefault(topic.name, topic) != topic:
            raise InvalidUse(f"topic {topic.name!r} is listed twice, in different forms. List it once.")

    async def ask(connection: Connection, asked: list[str]) -> Results[str, CreatedTopic]:
        entries, results = [wanted[name] for name in asked], Results[str, CreatedTopic]()
        request = create_topics.CreateTopicsRequest(entries, broker_timeout_ms(cluster), validate_only)
        for one in (await connection.call(apis.CREATE_TOPICS, request)).topics:
            if admit(results, one.name, one.error_code, f"cannot create topic {one.name!r}", one.error_message):
                results[one.name] = CreatedTopic(one.name, one.num_partitions, one.replication_factor)
        if not validate_only:
            cluster.expect_topics(asked)  # Those that were refused too, as another client may have been first.
        return results

    return await change(cluster, f"create {_subject(list(wanted))}", wanted, to_controller, ask, partial)


def _requested(topic: NewTopic) -> create_topics.NewTopic:
    if not isinstance(topic, NewTopic):
        raise InvalidUse(f'{shown(repr(topic))} is no NewTopic. Pass a list like [NewTopic("orders", partitions=6)].')
    return create_topics.NewTopic(
        arguments.text(topic.name, "a topic's name"),
        arguments.number(topic.partitions, "a number of partitions", low=-1),
        arguments.number(topic.replication_factor, "a replication factor", low=-1, bits=16),
        [create_topics.Placement(index, arguments.broker_ids(ids)) for index, ids in enumerate(topic.replicas)],
        [
            create_topics.NewTopicConfig(arguments.text(name, "a setting's name"), config_text(value))
            for name, value in topic.configs.items()
        ],
    )


async def delete(cluster: Cluster, names: Iterable[str], partial: bool) -> Results[str, None]:
    async def ask(connection: Connection, asked: list[str]) -> Results[str, None]:
        request = DeleteTopicsRequest([TopicToDelete(name) for name in asked], asked, broker_timeout_ms(cluster))
        results = Results[str, None]()
        for one in (await connection.call(apis.DELETE_TOPICS, request)).responses:
            settle(results, one.name or "", one.error_code, f"cannot delete topic {one.name!r}", one.error_message)
        cluster.expect_topics(results, to_exist=False)
        return results

    doomed = arguments.names(names, "a topic's name")
    return await change(cluster, f"delete {_subject(doomed)}", doomed, to_controller, ask, partial)


async def grow(
    cluster: Cluster, name: str, total: int, replicas: Sequence[Sequence[int]] | None, validate_only: bool
) -> None:
    goal = f"add partitions to topic {name!r}"
    placed = None if replicas is None else [NewPartition(arguments.broker_ids(ids)) for ids in replicas]
    topic = TopicToGrow(arguments.text(name, "a topic's name"), arguments.number(total, "a partition count"), placed)
    request = CreatePartitionsRequest([topic], broker_timeout_ms(cluster), validate_only)

    async def ask(connection: Connection, _: list[str]) -> Results[str, None]:
        results = Results[str, None]()
        for one in (await connection.call(apis.CREATE_PARTITIONS, request)).results:
            settle(results, one.name, one.error_code, f"cannot {goal}", one.error_message)
        cluster.expect_topics(results)
        return results

    await change(cluster, goal, [name], to_controller, ask)


def _subject(names: list[str]) -> str:
    return f"topic {names[0]!r}" if len(names) == 1 else f"{len(names)} topics"
