"""Finds the broker in charge of each of many things."""

from collections.abc import Iterable

from ottla.client.admin.descriptions import Broker
from ottla.client.admin.results import K, Results, admit
from ottla.client.cluster import Cluster
from ottla.client.connection import Address
from ottla.client.errors import BrokerError, check
from ottla.client.metadata import Leader, MetadataCache
from ottla.client.records import TopicPartition
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.find_coordinator import GROUP_KEY, TRANSACTION_KEY, FindCoordinatorRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataResponse, WantedTopic


async def fetch_metadata(cluster: Cluster, topics: Iterable[str] | None) -> MetadataResponse:
    """One try, at any broker. None stands for every topic."""
    wanted = None if topics is None else [WantedTopic(name=name) for name in dict.fromkeys(topics)]
    response = await cluster.call(cluster.any_broker(), apis.METADATA, MetadataRequest(wanted, False))
    check(response.error_code, "reading the metadata")
    return response


async def to_any(cluster: Cluster, keys: list[K]) -> Results[K, Address]:
    """One that answers, so that even a partial read does not fail for having picked a broker that is down."""
    address = cluster.any_broker()
    await cluster.connect(address)
    return Results((key, address) for key in keys)


async def to_controller(cluster: Cluster, keys: list[K]) -> Results[K, Address]:
    address = cluster.metadata.brokers.get(cluster.metadata.controller_id) or cluster.any_broker()
    return Results((key, address) for key in keys)


async def to_brokers(cluster: Cluster, broker_ids: list[int]) -> Results[int, Address]:
    places = Results[int, Address]()
    for broker_id in broker_ids:
        if address := cluster.metadata.brokers.get(broker_id):
            places[broker_id] = address
        else:
            admit(
                places, broker_id, ErrorCode.BROKER_NOT_AVAILABLE, f"broker {broker_id}", "Start it, or check the id."
            )
    return places


async def live_brokers(cluster: Cluster, goal: str) -> list[int]:
    """By fresh metadata: a list that left out a new broker's share would look complete."""

    async def attempt() -> list[int]:
        return sorted(cluster.metadata.brokers)

    cluster.doubt_metadata()
    return await cluster.retry(goal, attempt)


class Leaders:
    """Serves one call, so that a long-lived client does not keep every topic that it was ever asked about."""

    def __init__(self) -> None:
        self._metadata = MetadataCache()

    def __getitem__(self, partition: TopicPartition) -> Leader:
        return self._metadata.leader(partition)

    async def locate(self, cluster: Cluster, partitions: list[TopicPartition]) -> Results[TopicPartition, Address]:
        topics = dict.fromkeys(partition.topic for partition in partitions)
        self._metadata.update(await fetch_metadata(cluster, topics), topics)
        places = Results[TopicPartition, Address]()
        for partition in partitions:
            try:
                places[partition] = self[partition].address
            except BrokerError as error:
                places.errors[partition] = error
        return places


class Coordinators(dict[str, Broker]):
    """Those found so far in one call, by group or by transactional id."""

    def __init__(self, *, of_transactions: bool = False) -> None:
        self._key_type, self._noun = (TRANSACTION_KEY, "transactional id") if of_transactions else (GROUP_KEY, "group")

    async def locate(self, cluster: Cluster, keys: list[str]) -> Results[str, Address]:
        request = FindCoordinatorRequest(key_type=self._key_type, coordinator_keys=keys)
        response = await cluster.call(cluster.any_broker(), apis.FIND_COORDINATOR, request)
        answers, places = {found.key: found for found in response.coordinators}, Results[str, Address]()
        for key in keys:
            if (found := answers.get(key)) is None:
                admit(places, key, ErrorCode.COORDINATOR_NOT_AVAILABLE, f"{self._noun} {key!r}")
            elif admit(places, key, found.error_code, f"{self._noun} {key!r}", found.error_message):
                self[key] = Broker(found.node_id, found.host, found.port)
                places[key] = self[key].address
        return places
