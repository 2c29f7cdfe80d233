"""The types of entity that `kafka-configs.sh` knows. A row in ENTITY_TYPES gives a type its flags, too."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from ottla.cli.output import say
from ottla.cli.scripts import client_entities
from ottla.cli.scripts.flags import BadFlags
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import ConfigEntry, ConfigResource
from ottla.client.admin.quotas import QuotaEntity
from ottla.client.errors import BrokerError, UnsupportedBroker

Changes = Mapping[str, str | None]  # None returns a setting to its default.

_SOURCES = {
    "topic": "DYNAMIC_TOPIC_CONFIG",
    "broker": "DYNAMIC_BROKER_CONFIG",
    "cluster": "DYNAMIC_DEFAULT_BROKER_CONFIG",
    "group": "DYNAMIC_GROUP_CONFIG",
    "static": "STATIC_BROKER_CONFIG",
    "default": "DEFAULT_CONFIG",
    "unknown": "UNKNOWN",
}
_CLUSTER = ConfigResource("cluster")


class Entity(NamedTuple):
    """With no name, and not the default, it stands for all of its type."""

    type: str
    name: str | None = None
    is_default: bool = False


class EntityType(NamedTuple):
    """Its functions get one entity, or a user and a client together. `describe` is also told whether --all is given."""

    noun: str
    has_default: bool
    describe: Callable[[AsyncAdmin, Sequence[Entity], bool], Awaitable[None]]
    alter: Callable[[AsyncAdmin, Sequence[Entity], Changes], Awaitable[None]]


async def _describe(admin: AsyncAdmin, entities: Sequence[Entity], shows_all: bool) -> None:
    (entity,) = entities
    if entity.name is None and not entity.is_default:
        resources = await _existing(admin, entity.type)
    else:
        resources = [one := _resource(entity)]
        if not (entity.is_default or shows_all or one in await _existing(admin, entity.type)):
            say(f"The {one.kind} '{one.name}' doesn't exist and doesn't have dynamic config.")
            return
    described = await admin.describe_configs(resources)
    for one in resources:
        if one == _CLUSTER:
            say("Default configs for brokers in the cluster are:")
        else:
            say(f"{'All' if shows_all else 'Dynamic'} configs for {one.kind} {one.name} are:")
        for entry in described[one].values():
            if shows_all or entry.source == one.kind:
                say(_line(entry))


async def _alter(admin: AsyncAdmin, entities: Sequence[Entity], changes: Changes) -> None:
    await admin.alter_configs(one := _resource(*entities), changes)
    if one == _CLUSTER:
        say("Completed updating default config for brokers in the cluster.")
    else:
        say(f"Completed updating config for {one.kind} {one.name}.")


def _resource(entity: Entity) -> ConfigResource:
    if entity.name is None:
        return _CLUSTER
    if entity.type != "brokers":
        return ConfigResource("topic" if entity.type == "topics" else "group", entity.name)
    if not (entity.name.isdecimal() and len(entity.name) <= 10):
        raise BadFlags(f"The entity name for brokers must be a valid integer broker id, but it is: {entity.name}")
    return ConfigResource("broker", str(int(entity.name)))


async def _existing(admin: AsyncAdmin, entity_type: str) -> list[ConfigResource]:
    if entity_type == "topics":
        return [ConfigResource("topic", name) for name in await admin.list_topics(internal=True)]
    if entity_type == "brokers":
        broker_ids = sorted(broker.broker_id for broker in (await admin.describe_cluster()).brokers)
        return [*(ConfigResource("broker", str(broker_id)) for broker_id in broker_ids), _CLUSTER]
    names = set(await admin.list_groups())
    with contextlib.suppress(UnsupportedBroker, BrokerError):  # An older Kafka, or a user who may not ask.
        names.update(await admin.list_configured_groups())
    return [ConfigResource("group", name) for name in sorted(names)]


def _line(entry: ConfigEntry) -> str:
    synonyms = ", ".join(f"{_SOURCES[one.source]}:{one.name}={_text(one.value)}" for one in entry.synonyms)
    return f"  {entry.name}={_text(entry.value)} sensitive={str(entry.is_sensitive).lower()} synonyms={{{synonyms}}}"


def _text(value: str | None) -> str:
    return "null" if value is None else value


def _names(entities: Sequence[Entity]) -> client_entities.Names:
    return {one.type: QuotaEntity.DEFAULT if one.is_default else one.name for one in entities}


async def _describe_clients(admin: AsyncAdmin, entities: Sequence[Entity], shows_all: bool) -> None:
    await client_entities.describe(admin, _names(entities))


async def _alter_clients(admin: AsyncAdmin, entities: Sequence[Entity], changes: Changes) -> None:
    await client_entities.alter(admin, _names(entities), changes)


ENTITY_TYPES = {
    "topics": EntityType("topic", False, _describe, _alter),
    "users": EntityType("user", True, _describe_clients, _alter_clients),
    "clients": EntityType("client", True, _describe_clients, _alter_clients),
    "brokers": EntityType("broker", True, _describe, _alter),
    "groups": EntityType("group", False, _describe, _alter),
}
