"""The settings that requests give to a topic: checking them, and resolving them against the defaults."""

import re
from collections.abc import Mapping
from typing import Any

from ottla.broker.settings.broker import Settings
from ottla.broker.settings.facts import LONG_MAX, Kind, Support
from ottla.broker.settings.screening import nearest_key
from ottla.broker.settings.table import Row, broker_defaults_for, broker_rows, topic_rows
from ottla.broker.settings.topic import TopicSettings
from ottla.broker.settings.values import Value, format_value, parse_value
from ottla.textfiles.entry import Entry, SettingsError, shown


def topic_settings(settings: Settings, overrides: Mapping[str, str]) -> TopicSettings:
    """Each setting from the topic's overrides, which have been checked; else from the broker; else its default."""
    values: dict[str, Any] = {}
    for key, row in topic_rows().items():
        if key in overrides:
            values[row.attribute] = parse_value(Entry(key, overrides[key]), row.facts)
        else:
            values[row.attribute] = _inherited(settings, row)
    return TopicSettings(**values)


def check_topic_overrides(overrides: Mapping[str, str | None]) -> dict[str, str]:
    """The overrides as they are to be stored. Raises `SettingsError` for the first that is not acceptable."""
    values = {key: _check_override(key, text) for key, text in overrides.items()}
    checked = {key: format_value(value) or "" for key, value in values.items()}
    low, high = int(checked.get("min.compaction.lag.ms", 0)), int(checked.get("max.compaction.lag.ms", LONG_MAX))
    if low > high:
        raise Entry("min.compaction.lag.ms", str(low)).error(
            f"it is above max.compaction.lag.ms ({high})", "Change one of them"
        )
    return checked


def topic_list(settings: Settings, overrides: Mapping[str, str], key: str) -> tuple[str, ...]:
    """The items in force for a topic's setting. Raises `SettingsError` unless it is a list."""
    row = _topic_row(key)
    if row.facts.kind is not Kind.LIST:
        raise SettingsError(f"{key} is not a list. Set its whole value.")
    items: tuple[str, ...] = getattr(topic_settings(settings, overrides), row.attribute)
    return items


def check_value(entry: Entry, row: Row) -> Value:
    """Refuses a value that is bad, or that would promise what Ottla does not do."""
    value, facts = parse_value(entry, row.facts), row.facts
    if facts.support is Support.DEFAULT_ONLY and value != row.default:
        advice = f"Leave the setting out, or use {format_value(row.default)}"
    elif facts.support is Support.UP_TO_DEFAULT and value > row.default:
        advice = f"Use at most {row.default}"
    else:
        return value
    raise entry.error(f"Ottla has no {facts.missing_feature}", advice)


def _topic_row(key: str) -> Row:
    if (row := topic_rows().get(key)) is None:
        raise SettingsError(f"unknown topic setting {shown(key)}. {_advice(key)}")
    return row


def _inherited(settings: Settings, row: Row) -> object:
    for source in broker_defaults_for(row.key):
        value = getattr(settings, source.attribute)
        if value is not None:
            assert source.default_for is not None
            unit_ms = source.default_for.unit_ms
            return value if unit_ms == 1 or value == -1 else value * unit_ms
    return row.default


def _check_override(key: str, text: str | None) -> Value:
    row = _topic_row(key)
    if text is None:
        raise SettingsError(f"{key} has a null value. Give it a value, or leave it out.")
    entry = Entry(key, text)
    value = check_value(entry, row)
    if key.endswith(".throttled.replicas") and not _names_replicas(entry.items()):
        raise entry.error("it does not name replicas", "Use partition:broker pairs such as 0:1,1:2, or *")
    return value


def _names_replicas(items: tuple[str, ...]) -> bool:
    return items == ("*",) or all(re.fullmatch(r"[0-9]{1,10}:[0-9]{1,10}", item) for item in items)


def _advice(key: str) -> str:
    if (row := broker_rows().get(key)) and row.default_for:
        return f"It is a broker's setting; a topic's is {row.default_for.topic_key}."
    nearest = nearest_key(key, topic_rows())
    return f"Did you mean {nearest}?" if nearest else "docs/configuration.md lists the settings."
