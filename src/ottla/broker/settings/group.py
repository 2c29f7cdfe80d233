"""The settings that a group may have of its own. Each takes its default and its range from the broker's."""

from collections.abc import Mapping
from typing import Final

import msgspec

from ottla.broker.settings.broker import Settings
from ottla.broker.settings.table import Row, broker_rows
from ottla.broker.settings.values import parse_value
from ottla.groups.config import HEARTBEAT_INTERVAL_KEY, SESSION_TIMEOUT_KEY
from ottla.textfiles.entry import Entry, SettingsError, shown

GROUP_KEYS: Final = (SESSION_TIMEOUT_KEY, HEARTBEAT_INTERVAL_KEY)


def default_row(key: str) -> Row:
    return broker_rows()[f"group.{key}"]


def bounding_rows(key: str) -> tuple[Row, Row]:
    low, high = (default_row(key.replace("consumer.", f"consumer.{end}.")) for end in ("min", "max"))
    return low, high


def check_group_overrides(settings: Settings, overrides: Mapping[str, str]) -> dict[str, str]:
    """The overrides as they are to be stored. Raises `SettingsError` for the first that is not acceptable."""
    checked = {}
    for key, text in overrides.items():
        if key not in GROUP_KEYS:
            raise SettingsError(f"unknown group setting {shown(key)}. A group has {' and '.join(GROUP_KEYS)}.")
        low, high = (getattr(settings, row.attribute) for row in bounding_rows(key))
        facts = msgspec.structs.replace(default_row(key).facts, low=low, high=high)
        checked[key] = str(parse_value(Entry(key, text), facts))
    timeout_ms, interval_ms = (int(checked.get(k) or getattr(settings, default_row(k).attribute)) for k in GROUP_KEYS)
    if checked and interval_ms >= timeout_ms:
        raise Entry(HEARTBEAT_INTERVAL_KEY, str(interval_ms)).error(
            f"it is not below {SESSION_TIMEOUT_KEY} ({timeout_ms})", "Change one of them"
        )
    return checked
