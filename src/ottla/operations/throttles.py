"""Holds the copying of a reassignment to a rate, and afterwards puts the settings back as they were."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.configs import Resource, resource_of
from ottla.client.admin.descriptions import Brokers
from ottla.client.errors import BrokerError, ClientError
from ottla.client.records import TopicPartition, by_topic
from ottla.operations.errors import OperationError
from ottla.protocol.errors import ErrorCode

RATES = ("leader.replication.throttled.rate", "follower.replication.throttled.rate")
_SENDERS, _RECEIVERS = "leader.replication.throttled.replicas", "follower.replication.throttled.replicas"
_MAX_LIST_CHARACTERS = 30_000

_Settings = dict[Resource, dict[str, str | None]]


@contextlib.asynccontextmanager
async def throttled(
    admin: AsyncAdmin, copies: Mapping[TopicPartition, tuple[Brokers, Brokers]], bytes_per_second: int | None
) -> AsyncIterator[None]:
    """`copies` has the brokers that hold each partition, and those that are to get it. The rate is each broker's."""
    if bytes_per_second is None or not copies:
        yield
        return
    live = {broker.broker_id for broker in (await admin.describe_cluster()).brokers}
    involved = {broker_id for old, new in copies.values() for broker_id in old + new}
    wanted: _Settings = {
        broker_id: dict.fromkeys(RATES, str(bytes_per_second)) for broker_id in sorted(involved & live)
    }
    for topic, places in by_topic((place, place) for place in copies):
        wanted[topic] = {
            _SENDERS: _listed((place.partition, one) for place in places for one in copies[place][0]),
            _RECEIVERS: _listed((place.partition, one) for place in places for one in copies[place][1]),
        }
    earlier: _Settings = {}
    for resource, found in (await admin.describe_configs(wanted, (*RATES, _SENDERS, _RECEIVERS))).items():
        own = {name: entry.value for name, entry in found.items() if entry.source in ("topic", "broker")}
        earlier[resource] = {name: own.get(name) for name in wanted[resource]}
    try:
        await admin.alter_many_configs(wanted)
        yield
    finally:
        await _restore(admin, earlier)


def _listed(replicas: Iterable[tuple[int, int]]) -> str:
    text = ",".join(f"{partition}:{broker_id}" for partition, broker_id in replicas)
    return text if len(text) <= _MAX_LIST_CHARACTERS else "*"


async def _restore(admin: AsyncAdmin, earlier: _Settings) -> None:
    try:
        errors = (await admin.alter_many_configs(earlier, partial=True)).errors
    except ClientError as error:
        errors = dict.fromkeys(earlier, error)
    for resource, cause in errors.items():
        if not (isinstance(cause, BrokerError) and cause.code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
            raise OperationError(
                f"the throttle may still be set on {resource_of(resource)}: {cause} "
                "`ottla doctor` finds what is left of it."
            )
