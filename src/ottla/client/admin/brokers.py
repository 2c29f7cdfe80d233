"""Questions about the brokers themselves: who they are, whether they answer, and what their folders hold."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable

from ottla.client.admin import arguments
from ottla.client.admin.descriptions import Broker, ClusterDescription, LogDir, StoredReplica
from ottla.client.admin.dispatch import read
from ottla.client.admin.results import Results, V
from ottla.client.admin.routes import live_brokers, to_brokers
from ottla.client.cluster import Cluster
from ottla.client.connection import Connection, parse_addresses
from ottla.client.errors import Unreachable, check
from ottla.protocol import apis
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest
from ottla.protocol.messages.describe_log_dirs import DescribedLogDir, DescribeLogDirsRequest
from ottla.protocol.messages.metadata import MetadataRequest

_FIRST_VERSION_WITH_FENCED_BROKERS = 2


async def ping(cluster: Cluster) -> None:
    tries = [asyncio.ensure_future(cluster.connect(one)) for one in parse_addresses(cluster.config.bootstrap_servers)]
    try:
        for attempt in asyncio.as_completed(tries):
            with contextlib.suppress(Unreachable):
                await attempt
                return
        await tries[0]
    finally:
        for task in tries:
            task.cancel()
        await asyncio.gather(*tries, return_exceptions=True)


async def describe_cluster(cluster: Cluster) -> ClusterDescription:
    async def attempt() -> ClusterDescription:
        found = await ask(only_bootstrap=False)
        # A wrongly advertised address can lead to another cluster.
        return found if found.cluster_id == cluster.first_cluster_id else await ask(only_bootstrap=True)

    async def ask(only_bootstrap: bool) -> ClusterDescription:
        connection = await cluster.connect(cluster.any_broker(only_bootstrap=only_bootstrap))
        knows_fenced = connection.version(apis.DESCRIBE_CLUSTER) >= _FIRST_VERSION_WITH_FENCED_BROKERS
        request = DescribeClusterRequest(include_fenced_brokers=knows_fenced)
        response = await connection.call(apis.DESCRIBE_CLUSTER, request)
        check(response.error_code, "describing the cluster", response.error_message)
        live, fenced = list[Broker](), list[Broker]()
        for one in sorted(response.brokers, key=lambda one: one.broker_id):
            (fenced if one.is_fenced else live).append(Broker(one.broker_id, one.host, one.port, one.rack))
        controller_id = response.controller_id if response.controller_id >= 0 else None
        return ClusterDescription(response.cluster_id, controller_id, tuple(live), tuple(fenced))

    return await cluster.retry("describe the cluster", attempt)


async def ask_brokers(
    cluster: Cluster,
    goal: str,
    broker_ids: Iterable[int] | None,
    question: Callable[[Connection, int], Awaitable[V]],
    partial: bool,
) -> Results[int, V]:
    """By default, every one that is in service."""

    async def ask(connection: Connection, asked: list[int]) -> Results[int, V]:
        return Results([(broker_id, await question(connection, broker_id)) for broker_id in asked])

    asked = await live_brokers(cluster, goal) if broker_ids is None else arguments.broker_ids(broker_ids)
    return await read(cluster, goal, asked, to_brokers, ask, partial)


async def identify_brokers(cluster: Cluster) -> Results[int, str]:
    async def question(connection: Connection, _: int) -> str:
        return (await connection.call(apis.METADATA, MetadataRequest([], False))).cluster_id or ""

    return await ask_brokers(cluster, "reach the brokers", None, question, partial=True)


async def describe_log_dirs(
    cluster: Cluster, broker_ids: Iterable[int] | None, partial: bool
) -> Results[int, list[LogDir]]:
    async def question(connection: Connection, broker_id: int) -> list[LogDir]:
        response = await connection.call(apis.DESCRIBE_LOG_DIRS, DescribeLogDirsRequest(None))
        check(response.error_code, f"the folders of broker {broker_id}")
        return [_log_dir(folder) for folder in response.results]

    return await ask_brokers(cluster, "describe the brokers' folders", broker_ids, question, partial)


def _log_dir(folder: DescribedLogDir) -> LogDir:
    replicas = tuple(
        StoredReplica(topic.name, one.partition_index, one.partition_size, one.offset_lag, one.is_future_key)
        for topic in folder.topics
        for one in topic.partitions
    )
    total, usable = (None if size < 0 else size for size in (folder.total_bytes, folder.usable_bytes))
    return LogDir(folder.log_dir, not folder.error_code, total, usable, replicas)
