"""The broker settings that change while it runs: checking them, and laying them over those of its file."""

from collections.abc import Mapping
from typing import Any

import msgspec

from ottla.broker.settings.broker import Settings
from ottla.broker.settings.facts import Kind
from ottla.broker.settings.overrides import check_value
from ottla.broker.settings.screening import nearest_key
from ottla.broker.settings.table import broker_defaults_for, broker_rows, dynamic_rows, topic_rows
from ottla.broker.settings.values import format_value, parse_value
from ottla.metadata.image import ClusterImage
from ottla.textfiles.entry import Entry, SettingsError, shown


def settings_in_force(settings: Settings, image: ClusterImage) -> Settings:
    """What was set for this broker beats what was set for all, which beats the file."""
    return _overlaid(settings, image.overrides_of(settings.broker_id))


def broker_list(settings: Settings, overrides: Mapping[str, str], key: str) -> tuple[str, ...]:
    """The items in force for a broker's setting. Raises `SettingsError` unless it is a list."""
    if (row := broker_rows().get(key)) is None or row.facts.kind is not Kind.LIST:
        raise SettingsError(f"{shown(key)} is not a list. Set its whole value.")
    return tuple(map(str, getattr(_overlaid(settings, overrides), row.attribute)))


def check_broker_overrides(
    settings: Settings, overrides: Mapping[str, str], beneath: Mapping[str, str]
) -> dict[str, str]:
    """The overrides as they are to be stored, over those `beneath`. Raises `SettingsError` for one that is bad."""
    checked = {}
    for key, text in overrides.items():
        if (row := dynamic_rows().get(key)) is None:
            raise SettingsError(f"{shown(key)} cannot change while a broker runs. {_advice(key)}")
        checked[key] = format_value(check_value(Entry(key, text), row)) or ""
    if checked.get("log.retention.ms") == "0":
        raise Entry("log.retention.ms", "0").error("every record would expire at once", "Use -1 for no limit")
    result = _overlaid(settings, {**beneath, **checked})
    low, high = result.log_cleaner_min_compaction_lag_ms, result.log_cleaner_max_compaction_lag_ms
    if low > high:
        raise Entry("log.cleaner.min.compaction.lag.ms", str(low)).error(
            f"it is above log.cleaner.max.compaction.lag.ms ({high})", "Change one of them"
        )
    return checked


def _overlaid(settings: Settings, overrides: Mapping[str, str]) -> Settings:
    values: dict[str, Any] = {
        row.attribute: parse_value(Entry(key, text), row.facts)
        for key, text in overrides.items()
        if (row := broker_rows().get(key))
    }
    return msgspec.structs.replace(settings, **values) if values else settings


def _advice(key: str) -> str:
    if "ssl." in key and key.endswith(".location"):
        return "Replace the file itself: the broker reads it again whenever it has changed."
    row = broker_rows().get(key)
    topic_key = row.default_for.topic_key if row and row.default_for else key
    if topic_key in topic_rows() and (defaults := broker_defaults_for(topic_key)):
        return f"Set {defaults[0].key} instead."
    if row:
        return "Put it in the broker's file, and restart the broker."
    nearest = nearest_key(key, dynamic_rows())
    return "Ottla has no such setting" + (f"; the nearest that can change is {nearest}." if nearest else ".")
