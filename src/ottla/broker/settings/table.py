"""Turns the annotations of `Settings`, `TopicSettings` and `ThrottleRates` into rows to look up by key."""

import functools
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, get_type_hints

import msgspec

from ottla.broker.settings.broker import Settings
from ottla.broker.settings.facts import HOUR_MS, MINUTE_MS, DefaultFor, Facts, Kind
from ottla.broker.settings.throttles import ThrottleRates
from ottla.broker.settings.topic import TopicSettings


class Row(msgspec.Struct, frozen=True):
    key: str
    attribute: str
    default: Any
    facts: Facts
    default_for: DefaultFor | None = None


@functools.cache
def topic_rows() -> Mapping[str, Row]:
    return MappingProxyType({row.key: row for row in _rows(TopicSettings())})


@functools.cache
def broker_rows() -> Mapping[str, Row]:
    """By key. An alias is not among the keys."""
    return MappingProxyType({row.key: row for row in _rows(Settings())})


@functools.cache
def throttle_rows() -> Mapping[str, Row]:
    return MappingProxyType({row.key: row for row in _rows(ThrottleRates())})


@functools.cache
def broker_defaults_for(topic_key: str) -> tuple[Row, ...]:
    """The broker settings that a topic setting falls back on, strongest first."""
    return tuple(row for row in broker_rows().values() if row.default_for and row.default_for.topic_key == topic_key)


@functools.cache
def dynamic_rows() -> Mapping[str, Row]:
    """The broker settings that change while it runs: the strongest default of each topic setting, and the throttles."""
    defaults = {row.key: row for key in topic_rows() for row in broker_defaults_for(key)[:1]}
    return MappingProxyType({**defaults, **throttle_rows()})


def _rows(defaults: Settings | TopicSettings | ThrottleRates) -> Iterator[Row]:
    for attribute, hint in get_type_hints(type(defaults), include_extras=True).items():
        key, default = attribute.replace("_", "."), getattr(defaults, attribute)
        for note in getattr(hint, "__metadata__", ()):
            if isinstance(note, DefaultFor):
                yield Row(key, attribute, default, _shared_facts(note), note)
            else:
                yield Row(key, attribute, default, note)


def _shared_facts(default_for: DefaultFor) -> Facts:
    facts = topic_rows()[default_for.topic_key].facts
    unit = {1: "", MINUTE_MS: ", in minutes", HOUR_MS: ", in hours"}[default_for.unit_ms]
    return msgspec.structs.replace(
        facts,
        kind=Kind.INT if unit else facts.kind,
        meaning=f"The default for a topic's `{default_for.topic_key}`{unit}. {facts.meaning}",
    )
