"""The admin client: topics, their settings, their leaders and their replicas."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self, Unpack

from ottla.client.cluster import Cluster
from ottla.client.config import ClientConfig, ClientOptions
from ottla.client.connection import Address
from ottla.client.errors import BrokerError, Disconnected, OutcomeUnknown, TimedOut, check
from ottla.client.offsets import list_offsets
from ottla.client.options import Servers, resolve, running_host
from ottla.client.records import TopicPartition
from ottla.host import Host
from ottla.protocol import apis
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import alter_partition_reassignments as reassignments
from ottla.protocol.messages import create_topics, delete_topics, elect_leaders
from ottla.protocol.messages import incremental_alter_configs as alter_configs
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest, DescribeClusterResponse
from ottla.protocol.messages.describe_configs import BROKER, TOPIC
from ottla.protocol.messages.list_offsets import LATEST, PartitionQuery
from ottla.protocol.messages.metadata import MetadataRequest, TopicMetadata, WantedTopic

_Verdict = tuple[int, str | None]  # An error code and its message.


class AsyncAdmin:
    """A change whose answer is lost raises OutcomeUnknown: a repeat would be refused, or undo another's change."""

    def __init__(
        self, bootstrap_servers: Servers = None, *, _host: Host | None = None, **options: Unpack[ClientOptions]
    ) -> None:
        config = resolve(ClientConfig, bootstrap_servers, options)
        host = running_host(self, _host)
        self._cluster = Cluster(host, config)
        self._broker_timeout_ms = config.request_timeout_ms * 3 // 4

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._cluster.close()

    async def describe_cluster(self) -> DescribeClusterResponse:
        async def attempt() -> DescribeClusterResponse:
            cluster = self._cluster
            response = await cluster.call(cluster.any_broker(), apis.DESCRIBE_CLUSTER, DescribeClusterRequest())
            check(response.error_code, "describing the cluster", response.error_message)
            return response

        return await self._cluster.retry("describe the cluster", attempt)

    async def describe_topics(self, names: Sequence[str] | None = None) -> dict[str, TopicMetadata]:
        """By default, every topic."""
        request = MetadataRequest(None if names is None else [WantedTopic(name=name) for name in names], False)
        response = await self._cluster.retry(
            "describe topics", lambda: self._cluster.call(self._cluster.any_broker(), apis.METADATA, request)
        )
        for topic in response.topics:
            check(topic.error_code, f"topic {topic.name!r}")
        return {topic.name or "": topic for topic in response.topics}

    async def list_offsets(
        self, partitions: Sequence[TopicPartition], timestamp: int = LATEST
    ) -> dict[TopicPartition, int]:
        """The first offset at or after a time, or -1 if there is none; or the EARLIEST or LATEST offset."""
        cluster, offsets = self._cluster, dict[TopicPartition, int]()
        for partition in partitions:
            cluster.use_topic(partition.topic)

        async def attempt() -> dict[TopicPartition, int]:
            queries: dict[Address, dict[TopicPartition, PartitionQuery]] = {}
            for place in partitions:
                if place not in offsets:
                    address, epoch, _ = cluster.metadata.leader(place)
                    queries.setdefault(address, {})[place] = PartitionQuery(place.partition, epoch, timestamp)
            for address, asked in queries.items():
                for place, listed in (await list_offsets(await cluster.connect(address), asked)).items():
                    check(listed.error_code, place)
                    offsets[place] = listed.offset
            return offsets

        return await cluster.retry("list offsets", attempt)

    async def create_topic(
        self, name: str, partitions: int = -1, replication_factor: int = -1, configs: Mapping[str, str] | None = None
    ) -> None:
        """-1 stands for the broker's default."""
        entries = [create_topics.NewTopicConfig(*entry) for entry in (configs or {}).items()]
        topic = create_topics.NewTopic(name, partitions, replication_factor, configs=entries)
        await self._change(
            f"create topic {name!r}",
            apis.CREATE_TOPICS,
            create_topics.CreateTopicsRequest([topic], self._broker_timeout_ms),
            lambda response: [(result.error_code, result.error_message) for result in response.topics],
        )

    async def delete_topic(self, name: str) -> None:
        await self._change(
            f"delete topic {name!r}",
            apis.DELETE_TOPICS,
            delete_topics.DeleteTopicsRequest([delete_topics.TopicToDelete(name)], [name], self._broker_timeout_ms),
            lambda response: [(result.error_code, result.error_message) for result in response.responses],
        )

    async def alter_configs(self, resource: str | int, changes: Mapping[str, str | None]) -> None:
        """Of a topic by its name, or a broker by its id. None returns a setting to its default."""
        entries = [
            alter_configs.ConfigChange(name, alter_configs.DELETE if value is None else alter_configs.SET, value)
            for name, value in changes.items()
        ]
        kind, word = (TOPIC, "topic") if isinstance(resource, str) else (BROKER, "broker")
        await self._change(
            f"change the settings of {word} {resource!r}",
            apis.INCREMENTAL_ALTER_CONFIGS,
            alter_configs.IncrementalAlterConfigsRequest([alter_configs.ResourceToAlter(kind, str(resource), entries)]),
            lambda response: [(result.error_code, result.error_message) for result in response.responses],
            broker_id=resource if isinstance(resource, int) else None,
        )

    async def elect_leader(self, partition: TopicPartition, *, unclean: bool = False) -> None:
        """The preferred leader; or with `unclean` any replica, if none leads. It is no error that one already does."""

        def verdicts(response: elect_leaders.ElectLeadersResponse) -> list[_Verdict]:
            return [(response.error_code, None)] + [
                (result.error_code, result.error_message)
                for topic in response.replica_election_results
                for result in topic.partition_result
                if result.error_code != ErrorCode.ELECTION_NOT_NEEDED
            ]

        kind = elect_leaders.UNCLEAN if unclean else elect_leaders.PREFERRED
        topic = elect_leaders.ElectionTopic(partition.topic, [partition.partition])
        request = elect_leaders.ElectLeadersRequest(kind, [topic], self._broker_timeout_ms)
        await self._change(f"elect a leader for {partition}", apis.ELECT_LEADERS, request, verdicts)

    async def reassign(self, partition: TopicPartition, replicas: Sequence[int] | None) -> None:
        """Starts a move to these replicas, or with None cancels the one under way."""

        def verdicts(response: reassignments.AlterPartitionReassignmentsResponse) -> list[_Verdict]:
            return [(response.error_code, response.error_message)] + [
                (result.error_code, result.error_message) for topic in response.responses for result in topic.partitions
            ]

        entry = reassignments.PartitionToReassign(partition.partition, None if replicas is None else list(replicas))
        topics = [reassignments.TopicToReassign(partition.topic, [entry])]
        request = reassignments.AlterPartitionReassignmentsRequest(self._broker_timeout_ms, topics=topics)
        await self._change(f"reassign {partition}", apis.ALTER_PARTITION_REASSIGNMENTS, request, verdicts)

    async def _change(
        self,
        goal: str,
        api: Api[Request, Response],
        request: Request,
        verdicts: Callable[[Response], list[_Verdict]],
        broker_id: int | None = None,
    ) -> None:
        cluster, is_in_flight = self._cluster, False

        def unknown(cause: object) -> OutcomeUnknown:
            return OutcomeUnknown(f"the request to {goal} may have taken effect, so look before repeating it: {cause}")

        async def attempt() -> list[_Verdict]:
            nonlocal is_in_flight
            metadata = cluster.metadata
            address = metadata.brokers.get(metadata.controller_id if broker_id is None else broker_id)
            if address is None and broker_id is not None:
                raise BrokerError(ErrorCode.BROKER_NOT_AVAILABLE, f"broker {broker_id}", "Start it, or check the id.")
            connection = await cluster.connect(address or cluster.any_broker())
            is_in_flight = True
            try:
                answers = verdicts(await connection.call(api, request))
            except Disconnected as error:
                cluster.doubt_metadata()
                raise unknown(error) from error
            is_in_flight = False
            for code, message in answers:
                if code in (ErrorCode.NOT_CONTROLLER, ErrorCode.THROTTLING_QUOTA_EXCEEDED):
                    raise BrokerError(code, f"cannot {goal}", message)
            return answers

        try:
            answers = await cluster.retry(goal, attempt)
        except TimedOut as error:
            if is_in_flight:
                raise unknown(error) from error
            raise
        for code, message in answers:
            if code == ErrorCode.REQUEST_TIMED_OUT:
                cluster.doubt_metadata()
                raise unknown(message or "the broker timed out.")
            check(code, f"cannot {goal}", message)
