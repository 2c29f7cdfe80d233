"""The admin client, for asyncio. The modules beside this one do the work."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self, Unpack

from ottla.client.admin import (
    acls,
    brokers,
    commits,
    configs,
    groups,
    logs,
    quotas,
    replicas,
    timestamps,
    topics,
    transactions,
    users,
)
from ottla.client.admin.acls import Acl, AclFilter
from ottla.client.admin.commits import Offsets
from ottla.client.admin.configs import Resource, Settings, Value
from ottla.client.admin.descriptions import (
    ClusterDescription,
    CommittedOffset,
    CreatedTopic,
    EligibleLeaders,
    GroupDescription,
    GroupListing,
    LogDir,
    NewTopic,
    ProducerState,
    Reassignment,
    TopicDescription,
    TransactionDescription,
    TransactionListing,
)
from ottla.client.admin.quotas import QuotaEntity
from ottla.client.admin.results import Results, V
from ottla.client.cluster import Cluster
from ottla.client.config import ClientConfig, ClientOptions
from ottla.client.errors import InvalidUse
from ottla.client.options import Servers, resolve, running_host
from ottla.client.records import TopicPartition
from ottla.host import Host


class AsyncAdmin:
    """Looks into a cluster and changes it.

    A call about many things sends one request to each broker concerned, all at once. It raises the first error, or
    with `partial=True` leaves the errors in its result's `errors`; a read then waits for no broker to come back.

    A change whose answer is lost raises OutcomeUnknown: a repeat would be refused, or undo another's change.
    """

    def __init__(
        self, bootstrap_servers: Servers = None, *, _host: Host | None = None, **options: Unpack[ClientOptions]
    ) -> None:
        config = resolve(ClientConfig, bootstrap_servers, options)
        self._cluster = Cluster(running_host(self, _host), config)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._cluster.close()

    @property
    def bootstrap_servers(self) -> str:
        return self._cluster.config.bootstrap_servers

    # Brokers

    async def ping(self) -> None:
        """Tries each bootstrap server once, and raises Unreachable if none answers. Other calls wait for one."""
        await brokers.ping(self._cluster)

    async def describe_cluster(self) -> ClusterDescription:
        return await brokers.describe_cluster(self._cluster)

    async def identify_brokers(self) -> Results[int, str]:
        """Tries each broker's advertised address once: the id of the cluster that answers there, or the error."""
        return await brokers.identify_brokers(self._cluster)

    async def describe_log_dirs(
        self, broker_ids: Iterable[int] | None = None, *, partial: bool = False
    ) -> Results[int, list[LogDir]]:
        """By default, of every broker in service."""
        return await brokers.describe_log_dirs(self._cluster, broker_ids, partial)

    # Topics

    async def list_topics(self, *, internal: bool = False) -> list[str]:
        return [name for name, topic in (await self.describe_topics()).items() if internal or not topic.is_internal]

    async def describe_topics(
        self, names: Iterable[str] | None = None, *, partial: bool = False
    ) -> Results[str, TopicDescription]:
        """By default, every topic."""
        return await topics.describe(self._cluster, names, partial)

    async def create_topic(
        self, name: str, partitions: int = -1, replication_factor: int = -1, configs: Mapping[str, str] | None = None
    ) -> CreatedTopic:
        """-1 stands for the broker's default."""
        return (await self.create_topics([NewTopic(name, partitions, replication_factor, configs or {})]))[name]

    async def create_topics(
        self, new_topics: Iterable[NewTopic], *, validate_only: bool = False, partial: bool = False
    ) -> Results[str, CreatedTopic]:
        return await topics.create(self._cluster, new_topics, validate_only, partial)

    async def create_partitions(
        self, topic: str, total: int, replicas: Sequence[Sequence[int]] | None = None, *, validate_only: bool = False
    ) -> None:
        """Grows a topic to `total` partitions. `replicas` names the brokers of each new one."""
        await topics.grow(self._cluster, topic, total, replicas, validate_only)

    async def delete_topic(self, name: str) -> None:
        await self.delete_topics([name])

    async def delete_topics(self, names: Iterable[str], *, partial: bool = False) -> Results[str, None]:
        return await topics.delete(self._cluster, names, partial)

    # Settings. A resource is a topic's name, a broker's id, or a ConfigResource.

    async def describe_configs(
        self,
        resources: Iterable[Resource],
        keys: Iterable[str] | None = None,
        *,
        documentation: bool = False,
        partial: bool = False,
    ) -> Results[Resource, Settings]:
        """Each resource's settings by name: by default all, each with its source and synonyms."""
        if isinstance(resources, Resource):
            raise InvalidUse(f"this call takes a list of resources. Pass [{resources!r}].")
        return await configs.describe(self._cluster, resources, keys, documentation, partial)

    async def list_configured_groups(self) -> list[str]:
        """Those with settings of their own, which need not exist. Kafka before 4.1 raises UnsupportedBroker."""
        return await configs.list_groups(self._cluster)

    async def alter_configs(
        self,
        resource: Resource,
        changes: Mapping[str, Value | None] | None = None,
        *,
        append: Mapping[str, str] | None = None,
        subtract: Mapping[str, str] | None = None,
        validate_only: bool = False,
    ) -> None:
        """All or nothing. None returns a setting to its default; `append` and `subtract` edit one that is a list."""
        await configs.alter(self._cluster, {resource: configs.operations(changes, append, subtract)}, validate_only)

    async def alter_many_configs(
        self, changes: Mapping[Resource, Mapping[str, Value | None]], *, partial: bool = False
    ) -> Results[Resource, None]:
        """All or nothing for each resource."""
        operations = {resource: configs.operations(values) for resource, values in changes.items()}
        return await configs.alter(self._cluster, operations, validate_only=False, partial=partial)

    # Groups

    async def list_groups(self, *, partial: bool = False) -> Results[str, GroupListing]:
        """By id. In `errors`, a key like "broker 2" stands for the groups that only that broker could have listed."""
        return _merged(await groups.list_by_broker(self._cluster, partial), lambda group: group.group_id)

    async def describe_groups(
        self, group_ids: Iterable[str], *, partial: bool = False
    ) -> Results[str, GroupDescription]:
        return await groups.describe(self._cluster, group_ids, partial)

    async def delete_groups(self, group_ids: Iterable[str], *, partial: bool = False) -> Results[str, None]:
        """With their offsets. A group must have no members."""
        return await groups.delete(self._cluster, group_ids, partial)

    async def list_group_offsets(self, group_ids: Iterable[str], *, partial: bool = False) -> Results[str, Offsets]:
        """All that each group has committed. That is nothing for a group that does not exist."""
        return await commits.fetch(self._cluster, group_ids, partial)

    async def alter_group_offsets(self, group_id: str, offsets: Mapping[TopicPartition, int | CommittedOffset]) -> None:
        """The group must have no members. If it does not exist, this makes it."""
        await commits.alter(self._cluster, group_id, offsets)

    async def delete_group_offsets(self, group_id: str, partitions: Iterable[TopicPartition]) -> None:
        """Of topics that no member subscribes to."""
        await commits.delete(self._cluster, group_id, partitions)

    # Logs

    async def list_offsets(
        self,
        partitions: Iterable[TopicPartition],
        at: logs.Moment = "latest",
        *,
        read_committed: bool = False,
        partial: bool = False,
    ) -> Results[TopicPartition, int]:
        """Where each log starts or ends; or its first offset at or after a time, which is -1 if there is none.

        With `read_committed`, a log ends where its oldest open transaction starts.
        """
        return await logs.list_offsets(self._cluster, partitions, at, read_committed, partial)

    async def list_timestamps(
        self, offsets: Iterable[tuple[TopicPartition, int]], *, partial: bool = False
    ) -> Results[tuple[TopicPartition, int], int | None]:
        """The timestamp of the first record at or after each offset, or None if there is none. It reads records."""
        return await timestamps.find_timestamps(self._cluster, offsets, partial)

    async def delete_records(
        self, before: Mapping[TopicPartition, int], *, partial: bool = False
    ) -> Results[TopicPartition, int]:
        """Deletes what lies before each offset, or with -1 everything. Returns where each log now starts."""
        return await logs.delete_records(self._cluster, before, partial)

    # Replicas

    async def elect_leader(self, partition: TopicPartition, *, unclean: bool = False) -> None:
        """The preferred leader; or with `unclean` any replica, if none leads. It is no error that one already does."""
        await self.elect_leaders([partition], unclean=unclean)

    async def elect_leaders(
        self, partitions: Iterable[TopicPartition], *, unclean: bool = False, partial: bool = False
    ) -> Results[TopicPartition, bool]:
        """The same for many. Says of each whether it needed the election."""
        return await replicas.elect(self._cluster, partitions, unclean, partial)

    async def list_eligible_leaders(self, topics: Iterable[str]) -> dict[TopicPartition, EligibleLeaders]:
        """Of the topics that exist. Kafka tells from 3.8 on; an older one raises UnsupportedBroker."""
        return await replicas.list_eligible_leaders(self._cluster, topics)

    async def reassign(self, partition: TopicPartition, replicas: Sequence[int] | None) -> None:
        """Starts a move to these replicas, or with None cancels the one under way."""
        await self.reassign_partitions({partition: replicas})

    async def reassign_partitions(
        self, targets: Mapping[TopicPartition, Sequence[int] | None], *, partial: bool = False
    ) -> Results[TopicPartition, None]:
        return await replicas.reassign(self._cluster, targets, partial)

    async def list_reassignments(self) -> dict[TopicPartition, Reassignment]:
        """The moves that are under way."""
        return await replicas.list_reassignments(self._cluster)

    # Transactions

    async def list_transactions(
        self, states: Iterable[str] = (), *, partial: bool = False
    ) -> Results[str, TransactionListing]:
        """By transactional id; by default in any state. `errors` is keyed as that of `list_groups`."""
        listed = await transactions.list_by_broker(self._cluster, states, partial)
        return _merged(listed, lambda transaction: transaction.transactional_id)

    async def describe_transactions(
        self, transactional_ids: Iterable[str], *, partial: bool = False
    ) -> Results[str, TransactionDescription]:
        return await transactions.describe(self._cluster, transactional_ids, partial)

    async def describe_producers(
        self, partitions: Iterable[TopicPartition], *, partial: bool = False
    ) -> Results[TopicPartition, list[ProducerState]]:
        """The idempotent and transactional producers that each partition remembers."""
        return await transactions.describe_producers(self._cluster, partitions, partial)

    async def fence_producer(self, transactional_id: str) -> None:
        """Aborts its open transaction everywhere, and shuts out the producer that now has this id."""
        await transactions.fence(self._cluster, transactional_id)

    async def abort_transaction(self, partition: TopicPartition, start_offset: int) -> None:
        """Ends a hanging transaction, which no coordinator knows, in this one partition.

        Used on one that may yet commit, it breaks that transaction in two. Use `fence_producer` for those.
        """
        await transactions.abort(self._cluster, partition, start_offset)

    # ACLs, users and quotas

    async def list_acls(self, matching: AclFilter | None = None) -> list[Acl]:
        return await acls.find(self._cluster, AclFilter() if matching is None else matching)

    async def create_acls(self, new_acls: Iterable[Acl], *, partial: bool = False) -> Results[Acl, None]:
        """It is no error that one exists."""
        return await acls.create(self._cluster, new_acls, partial)

    async def delete_acls(self, matching: Iterable[Acl | AclFilter]) -> list[Acl]:
        """Returns those that were deleted."""
        return await acls.delete(self._cluster, matching)

    async def describe_users(
        self, names: Iterable[str] | None = None, *, partial: bool = False
    ) -> Results[str, dict[str, int]]:
        """Each user's SCRAM mechanisms, with their iterations. By default, every user's."""
        return await users.describe(self._cluster, names, partial)

    async def set_password(
        self, user: str, password: str, mechanisms: Iterable[str] | None = None, *, iterations: int = 4096
    ) -> None:
        """Creates the user if need be. By default for both SCRAM mechanisms: one left out keeps its old password."""
        await users.set_password(self._cluster, user, password, mechanisms, iterations)

    async def delete_user(self, user: str, mechanisms: Iterable[str] | None = None) -> None:
        """Or only its credentials for these mechanisms. Its ACLs and quotas stay."""
        await users.delete(self._cluster, user, mechanisms)

    async def list_quotas(self) -> dict[QuotaEntity, dict[str, float]]:
        return await quotas.find(self._cluster)

    async def alter_quotas(
        self, entity: QuotaEntity, changes: Mapping[str, float | None], *, validate_only: bool = False
    ) -> None:
        """All or nothing, as in `{"producer_byte_rate": 1 << 20}`. None removes a quota."""
        await quotas.alter(self._cluster, entity, changes, validate_only)


def _merged(by_broker: Results[int, list[V]], name_of: Callable[[V], str]) -> Results[str, V]:
    entries = sorted((entry for listed in by_broker.values() for entry in listed), key=name_of)
    merged = Results((name_of(entry), entry) for entry in entries)
    merged.errors = {f"broker {broker_id}": error for broker_id, error in by_broker.errors.items()}
    return merged
