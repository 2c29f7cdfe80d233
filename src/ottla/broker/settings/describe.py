"""Describes settings as DescribeConfigs reports them: each value, and where it came from."""

import enum
from collections.abc import Mapping

import msgspec

from ottla.broker.settings.broker import Settings
from ottla.broker.settings.dynamic import settings_in_force
from ottla.broker.settings.facts import Facts, Kind, Support
from ottla.broker.settings.group import GROUP_KEYS, default_row
from ottla.broker.settings.overrides import topic_settings
from ottla.broker.settings.table import Row, broker_defaults_for, broker_rows, dynamic_rows, throttle_rows, topic_rows
from ottla.broker.settings.values import format_value
from ottla.metadata.image import MIN_INSYNC_REPLICAS, NO_BROKER, UNCLEAN_ELECTION, ClusterImage


class Source(enum.IntEnum):
    """Kafka's ConfigSource. Tools such as Terraform take TOPIC to mean "somebody set this on the topic"."""

    TOPIC = 1
    DYNAMIC_BROKER = 2
    DYNAMIC_DEFAULT_BROKER = 3
    STATIC_BROKER = 4
    DEFAULT = 5
    BROKER_LOGGER = 6
    GROUP = 8


class Synonym(msgspec.Struct, frozen=True):
    name: str
    value: str | None
    source: int


class Description(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    value: str | None
    source: int
    read_only: bool
    sensitive: bool = False
    type: int
    documentation: str
    synonyms: tuple[Synonym, ...]  # Every place that gives the setting a value, the one in force first.


_Dynamic = dict[str, tuple[Synonym, ...]]  # By a broker's key, the values that beat its file, the strongest first.


def describe_topic(
    settings: Settings, overrides: Mapping[str, str], image: ClusterImage | None = None
) -> list[Description]:
    """`image` has what was set for brokers at run time."""
    resolved = topic_settings(settings_in_force(settings, image) if image else settings, overrides)
    descriptions, dynamic = [], _dynamic(settings, settings.broker_id, image)
    for key, row in topic_rows().items():
        value, defaults = format_value(getattr(resolved, row.attribute)), broker_defaults_for(key)
        own = (Synonym(key, value, Source.TOPIC),) if key in overrides else ()
        stronger = own + (dynamic.get(defaults[0].key, ()) if defaults else ())
        synonyms = stronger + _broker_synonyms(settings, defaults, dynamic)
        descriptions.append(_describe(key, row, stronger[0].value if stronger else value, synonyms, read_only=False))
    return descriptions


def describe_broker(settings: Settings, image: ClusterImage | None = None) -> list[Description]:
    """A setting with an alias is described under both names. As in Kafka, a throttle that is not set is left out."""
    descriptions, dynamic = [], _dynamic(settings, settings.broker_id, image)
    for key, row in broker_rows().items():
        stronger = dynamic.get(key, ())
        value = stronger[0].value if stronger else _broker_value(settings, row)
        kin = broker_defaults_for(row.default_for.topic_key) if row.default_for else (row,)
        synonyms = stronger + _broker_synonyms(settings, kin if row is kin[0] else (row,), dynamic)
        for name in filter(None, (key, row.facts.alias)):
            descriptions.append(_describe(name, row, value, synonyms, read_only=key not in dynamic_rows()))
    for own in settings.listener_overrides:
        key, value = own.full_key, format_value(own.value)
        synonyms = (Synonym(key, value, Source.STATIC_BROKER),)
        descriptions.append(_describe(key, broker_rows()[own.key], value, synonyms, read_only=True))
    return descriptions + _describe_dynamic(throttle_rows(), dynamic)


def describe_cluster_defaults(settings: Settings, image: ClusterImage) -> list[Description]:
    """Only what is set for all brokers."""
    return _describe_dynamic(dynamic_rows(), _dynamic(settings, NO_BROKER, image))


def describe_group(settings: Settings, overrides: Mapping[str, str]) -> list[Description]:
    descriptions = []
    for key in GROUP_KEYS:
        own = (Synonym(key, overrides[key], Source.GROUP),) if key in overrides else ()
        synonyms = own + _broker_synonyms(settings, (default_row(key),), {})
        descriptions.append(_describe(key, default_row(key), synonyms[0].value, synonyms, read_only=False))
    return descriptions


def _describe_dynamic(rows: Mapping[str, Row], dynamic: _Dynamic) -> list[Description]:
    return [
        _describe(key, rows[key], dynamic[key][0].value, dynamic[key], read_only=False)
        for key in rows
        if key in dynamic
    ]


def _dynamic(settings: Settings, broker_id: int, image: ClusterImage | None) -> _Dynamic:
    """Kafka always gives the cluster as the source of min.insync.replicas."""
    if image is None:
        return {}
    policy, dynamic = image.cluster_policy, _Dynamic()
    for_all = image.broker_overrides.get(NO_BROKER, {}) | {MIN_INSYNC_REPLICAS: str(policy.min_insync_replicas)}
    layers = [(for_all, Source.DYNAMIC_DEFAULT_BROKER)]
    if broker_id != NO_BROKER:
        layers.append((image.broker_overrides.get(broker_id, {}), Source.DYNAMIC_BROKER))
        # Elections follow the controller's value, so that is the one to show where this broker has another.
        if policy.allows_unclean_election != settings_in_force(settings, image).unclean_leader_election_enable:
            overruling = {UNCLEAN_ELECTION: str(policy.allows_unclean_election).lower()}
            layers.append((overruling, Source.DYNAMIC_DEFAULT_BROKER))
    for values, source in layers:
        for key, value in values.items():
            dynamic[key] = (Synonym(key, value, source), *dynamic.get(key, ()))
    return dynamic


def documentation(facts: Facts) -> str:
    if facts.support is Support.STORED:
        return f"{facts.meaning} No effect: Ottla has no {facts.missing_feature}."
    if facts.support is Support.DEFAULT_ONLY:
        return f"{facts.meaning} Only the default is accepted: Ottla has no {facts.missing_feature}."
    if facts.support is Support.UP_TO_DEFAULT:
        return f"{facts.meaning} No more than the default is accepted: Ottla has no {facts.missing_feature}."
    return facts.meaning


def _describe(name: str, row: Row, value: str | None, synonyms: tuple[Synonym, ...], *, read_only: bool) -> Description:
    if is_secret := row.facts.kind is Kind.PASSWORD:
        value, synonyms = None, tuple(Synonym(one.name, None, one.source) for one in synonyms)
    return Description(
        name=name,
        value=value,
        sensitive=is_secret,
        source=synonyms[0].source if synonyms else Source.DEFAULT,
        read_only=read_only,
        type=row.facts.kind,
        documentation=documentation(row.facts),
        synonyms=synonyms,
    )


def _broker_value(settings: Settings, row: Row) -> str | None:
    value = getattr(settings, row.attribute)
    return None if row.key == "advertised.listeners" and not value else format_value(value)


def _broker_synonyms(settings: Settings, rows: tuple[Row, ...], dynamic: _Dynamic) -> tuple[Synonym, ...]:
    """Those of `rows` that the file sets, then their defaults: as in Kafka, only if the first has some value."""
    synonyms = [
        Synonym(row.key, _broker_value(settings, row), Source.STATIC_BROKER)
        for row in rows
        if row.key in settings.given_keys or getattr(settings, row.attribute) != row.default
    ]
    if rows and (rows[0].key in dynamic or getattr(settings, rows[0].attribute) is not None):
        defaulted = (row for row in rows if row.default not in (None, ()))
        synonyms += (Synonym(row.key, format_value(row.default), Source.DEFAULT) for row in defaulted)
    return tuple(synonyms)
