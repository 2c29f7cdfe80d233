"""Describes a broker's or a topic's settings as DescribeConfigs reports them: each value, and where it came from."""

import enum
from collections.abc import Mapping

import msgspec

from ottla.broker.settings.broker import Settings
from ottla.broker.settings.facts import Facts, Support
from ottla.broker.settings.overrides import topic_settings
from ottla.broker.settings.table import Row, broker_defaults_for, broker_rows, throttle_rows, topic_rows
from ottla.broker.settings.values import format_value
from ottla.metadata.image import Policy


class Source(enum.IntEnum):
    """Kafka's ConfigSource. Tools such as Terraform take TOPIC to mean "somebody set this on the topic"."""

    TOPIC = 1
    DYNAMIC_BROKER = 2
    DYNAMIC_DEFAULT_BROKER = 3
    STATIC_BROKER = 4
    DEFAULT = 5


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


def describe_topic(settings: Settings, overrides: Mapping[str, str], policy: Policy | None = None) -> list[Description]:
    """`policy` is the cluster's default, which beats this broker's file."""
    resolved, cluster_wide = topic_settings(settings, overrides), _cluster_wide(settings, policy)
    descriptions = []
    for key, row in topic_rows().items():
        value = format_value(getattr(resolved, row.attribute))
        stronger = ((Synonym(key, value, Source.TOPIC),) if key in overrides else ()) + cluster_wide.get(key, ())
        synonyms = stronger + _broker_synonyms(settings, broker_defaults_for(key))
        descriptions.append(_describe(key, row, stronger[0].value if stronger else value, synonyms, read_only=False))
    return descriptions


def describe_broker(settings: Settings, policy: Policy | None = None) -> list[Description]:
    """The settings of its file, which cannot change while it runs. One with an alias is described under both names."""
    descriptions, cluster_wide = [], _cluster_wide(settings, policy)
    for key, row in broker_rows().items():
        stronger = cluster_wide.get(key, ())
        value = stronger[0].value if stronger else _broker_value(settings, row)
        for name in filter(None, (key, row.facts.alias)):
            synonyms = stronger + _broker_synonyms(settings, (row,))
            descriptions.append(_describe(name, row, value, synonyms, read_only=True))
    return descriptions


def describe_broker_overrides(own: Mapping[str, str], for_all: Mapping[str, str]) -> list[Description]:
    """What was set at run time, for one broker and for all. As in Kafka, a key that has no such value is left out."""
    descriptions = []
    for key, row in throttle_rows().items():
        layers = ((own, Source.DYNAMIC_BROKER), (for_all, Source.DYNAMIC_DEFAULT_BROKER))
        if synonyms := tuple(Synonym(key, values[key], source) for values, source in layers if key in values):
            descriptions.append(_describe(key, row, synonyms[0].value, synonyms, read_only=False))
    return descriptions


def _cluster_wide(settings: Settings, policy: Policy | None) -> dict[str, tuple[Synonym, ...]]:
    """Kafka always gives the cluster as the source of min.insync.replicas. The other has it where it overrules."""
    if policy is None:
        return {}
    values: dict[str, object] = {"min.insync.replicas": policy.min_insync_replicas}
    if policy.allows_unclean_election != settings.unclean_leader_election_enable:
        values["unclean.leader.election.enable"] = policy.allows_unclean_election
    return {key: (Synonym(key, format_value(value), Source.DYNAMIC_DEFAULT_BROKER),) for key, value in values.items()}


def documentation(facts: Facts) -> str:
    if facts.support is Support.STORED:
        return f"{facts.meaning} No effect: Ottla has no {facts.missing_feature}."
    if facts.support is Support.DEFAULT_ONLY:
        return f"{facts.meaning} Only the default is accepted: Ottla has no {facts.missing_feature}."
    return facts.meaning


def _describe(name: str, row: Row, value: str | None, synonyms: tuple[Synonym, ...], *, read_only: bool) -> Description:
    return Description(
        name=name,
        value=value,
        source=synonyms[0].source if synonyms else Source.DEFAULT,
        read_only=read_only,
        type=row.facts.kind,
        documentation=documentation(row.facts),
        synonyms=synonyms,
    )


def _broker_value(settings: Settings, row: Row) -> str | None:
    value = getattr(settings, row.attribute)
    return None if row.key == "advertised.listeners" and not value else format_value(value)


def _broker_synonyms(settings: Settings, rows: tuple[Row, ...]) -> tuple[Synonym, ...]:
    """Those of `rows` that were set, then, as in Kafka, the default of the first alone."""
    synonyms = [
        Synonym(row.key, _broker_value(settings, row), Source.STATIC_BROKER)
        for row in rows
        if row.key in settings.given_keys or getattr(settings, row.attribute) != row.default
    ]
    if rows and rows[0].default not in (None, ()):
        synonyms.append(Synonym(rows[0].key, format_value(rows[0].default), Source.DEFAULT))
    return tuple(synonyms)
