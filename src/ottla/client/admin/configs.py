"""Reads and changes the settings of topics, brokers, the cluster and groups."""

from collections.abc import Iterable, Mapping

from ottla.client.admin import arguments
from ottla.client.admin.descriptions import ConfigEntry, ConfigResource, ConfigSource, ConfigSynonym
from ottla.client.admin.dispatch import Locate, change, read
from ottla.client.admin.results import Results, admit, settle
from ottla.client.admin.routes import to_any, to_brokers, to_controller
from ottla.client.cluster import Cluster
from ottla.client.connection import Address, Connection
from ottla.client.errors import InvalidUse, check
from ottla.protocol import apis
from ottla.protocol.messages import describe_configs
from ottla.protocol.messages import incremental_alter_configs as alter_configs
from ottla.protocol.messages.list_config_resources import ListConfigResourcesRequest

Resource = ConfigResource | str | int  # A name stands for a topic, and a number for a broker.
Settings = dict[str, ConfigEntry]
Value = str | int | float | bool

_TYPES = {
    "topic": describe_configs.TOPIC,
    "broker": describe_configs.BROKER,
    "cluster": describe_configs.BROKER,
    "group": describe_configs.GROUP,
}
_SOURCES: dict[int, ConfigSource] = {1: "topic", 2: "broker", 3: "cluster", 4: "static", 5: "default", 8: "group"}


def config_text(value: Value) -> str:
    text = str(value).lower() if isinstance(value, int | float) else value
    return arguments.text(text, "a setting's value")


def resource_of(resource: Resource) -> ConfigResource:
    if isinstance(resource, str | int):
        resource = ConfigResource("topic" if isinstance(resource, str) else "broker", str(resource))
    kind, name = resource.kind, arguments.text(resource.name, "the name of something with settings")
    if kind not in _TYPES or (kind == "cluster" and name) or (kind == "broker" and not name.isdecimal()):
        raise InvalidUse(
            f"{resource!r} has no settings. Name a topic or a group, a broker by its id, or the cluster with no name."
        )
    return resource


async def describe(
    cluster: Cluster, resources: Iterable[Resource], keys: Iterable[str] | None, documentation: bool, partial: bool
) -> Results[Resource, Settings]:
    wanted = None if keys is None else arguments.names(keys, "a setting's name")
    addressed = {resource: _addressed(resource) for resource in resources}

    async def ask(connection: Connection, asked: list[Resource]) -> Results[Resource, Settings]:
        entries = [
            describe_configs.ConfigResource(*pair, wanted) for pair in dict.fromkeys(map(addressed.__getitem__, asked))
        ]
        request = describe_configs.DescribeConfigsRequest(entries, True, documentation)
        response = await connection.call(apis.DESCRIBE_CONFIGS, request)
        answers = {(one.resource_type, one.resource_name): one for one in response.results}
        results = Results[Resource, Settings]()
        for resource in asked:
            one = answers.get(addressed[resource])
            if one and admit(results, resource, one.error_code, resource_of(resource), one.error_message):
                results[resource] = {entry.name: _entry(entry) for entry in sorted(one.configs, key=lambda e: e.name)}
        return results

    return await read(cluster, "read settings", addressed, _to_owners(to_any), ask, partial)


async def list_groups(cluster: Cluster) -> list[str]:
    async def ask() -> list[str]:
        request = ListConfigResourcesRequest([describe_configs.GROUP])
        response = await cluster.call(cluster.any_broker(), apis.LIST_CONFIG_RESOURCES, request)
        check(response.error_code, "the groups with settings")
        listed = response.config_resources
        return sorted(one.resource_name for one in listed if one.resource_type == describe_configs.GROUP)

    return await cluster.retry("list the groups with settings", ask)


async def alter(
    cluster: Cluster,
    changes: Mapping[Resource, list[alter_configs.ConfigChange]],
    validate_only: bool,
    partial: bool = False,
) -> Results[Resource, None]:
    addressed = {resource: _addressed(resource) for resource in changes}

    async def ask(connection: Connection, asked: list[Resource]) -> Results[Resource, None]:
        entries = [alter_configs.ResourceToAlter(*addressed[resource], changes[resource]) for resource in asked]
        request = alter_configs.IncrementalAlterConfigsRequest(entries, validate_only)
        response = await connection.call(apis.INCREMENTAL_ALTER_CONFIGS, request)
        answers = {(one.resource_type, one.resource_name): one for one in response.responses}
        results = Results[Resource, None]()
        for resource in asked:
            if one := answers.get(addressed[resource]):
                subject = f"cannot change the settings of {resource_of(resource)}"
                settle(results, resource, one.error_code, subject, one.error_message)
        return results

    subject = resource_of(*changes) if len(changes) == 1 else f"{len(changes)} resources"
    return await change(cluster, f"change the settings of {subject}", changes, _to_owners(to_controller), ask, partial)


def operations(
    changes: Mapping[str, Value | None] | None,
    append: Mapping[str, str] | None = None,
    subtract: Mapping[str, str] | None = None,
) -> list[alter_configs.ConfigChange]:
    given = {alter_configs.SET: changes, alter_configs.APPEND: append, alter_configs.SUBTRACT: subtract}
    return [
        alter_configs.ConfigChange(
            arguments.text(name, "a setting's name"),
            alter_configs.DELETE if value is None else operation,
            None if value is None else config_text(value),
        )
        for operation, values in given.items()
        for name, value in (values or {}).items()
    ]


def _addressed(resource: Resource) -> tuple[int, str]:
    kind, name = resource_of(resource)
    return _TYPES[kind], name


def _to_owners(locate_others: Locate[Resource]) -> Locate[Resource]:
    """Only a broker itself knows its settings."""

    async def locate(cluster: Cluster, resources: list[Resource]) -> Results[Resource, Address]:
        owners = {given: int(one.name) for given in resources if (one := resource_of(given)).kind == "broker"}
        places = await locate_others(cluster, [resource for resource in resources if resource not in owners])
        brokers = await to_brokers(cluster, list(owners.values()))
        for resource, broker_id in owners.items():
            if broker_id in brokers:
                places[resource] = brokers[broker_id]
            else:
                places.errors[resource] = brokers.errors[broker_id]
        return places

    return locate


def _entry(entry: describe_configs.DescribedConfig) -> ConfigEntry:
    synonyms = tuple(ConfigSynonym(one.name, one.value, _SOURCES.get(one.source, "unknown")) for one in entry.synonyms)
    source = _SOURCES.get(entry.config_source, "unknown")
    return ConfigEntry(
        entry.name, entry.value, source, entry.read_only, entry.is_sensitive, synonyms, entry.documentation
    )
