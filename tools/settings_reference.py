"""Rewrites the tables in docs/configuration.md from the declarations of the settings."""

import re
from pathlib import Path

from ottla.broker.settings.describe import documentation
from ottla.broker.settings.facts import DAY_MS, HOUR_MS, INT_MAX, LONG_MAX, MIB, MINUTE_MS, Kind, Support
from ottla.broker.settings.foreign import IGNORED, LISTENER_LIMIT, PROTECTIONS
from ottla.broker.settings.group import GROUP_KEYS, bounding_rows, default_row
from ottla.broker.settings.limits import LimitSettings
from ottla.broker.settings.security import ListenerSettings, SecuritySettings
from ottla.broker.settings.table import Row, broker_defaults_for, broker_rows, throttle_rows, topic_rows
from ottla.broker.settings.values import allowed_values, format_value
from tools.pages import table, with_tables

PAGE = Path(__file__).resolve().parent.parent / "docs" / "configuration.md"
_UNITS = {".ms": ((DAY_MS, "d"), (HOUR_MS, "h"), (MINUTE_MS, "min")), ".bytes": ((1024 * MIB, "GiB"), (MIB, "MiB"))}


def refreshed(page: str) -> str:
    return with_tables(page, _tables())


def _tables() -> dict[str, str]:
    heading, rows = ("Setting", "Default", "Values", "Meaning"), broker_rows().values()
    own, security = ListenerSettings.__struct_fields__, SecuritySettings.__struct_fields__
    limits = LimitSettings.__struct_fields__
    tables = {
        "limits": table(heading, (_cells(row) for row in rows if row.attribute in set(limits) - set(security))),
        "listener": table(heading, (_cells(row) for row in rows if row.attribute in own)),
        "security": table(heading, (_cells(row) for row in rows if row.attribute in set(security) - set(own))),
        "broker": table(heading, (_cells(row) for row in rows if not row.default_for and row.attribute not in limits)),
        "protections": table(
            ("Setting", "Asks for", "Accepted values"),
            [
                (_code(key), one.safeguard, ", ".join(["empty", *map(_code, one.harmless)]))
                for one in (*PROTECTIONS, LISTENER_LIMIT)
                for key in [f"listener.name.NAME.{one.key}" if one is LISTENER_LIMIT else one.key]
            ],
        ),
        "ignored": table(
            ("No effect, because", "Settings"),
            [
                (group.reason, ", ".join(_code(re.sub(r"\.$", ".*", name)) for name in group.names.split()))
                for group in IGNORED
            ],
        ),
    }
    tables["topic honoured"] = table(
        ("Setting", "Default", "Values", "Meaning", "Broker's default"),
        (
            (*_cells(row), _broker_defaults(row))
            for row in topic_rows().values()
            if row.facts.support is not Support.DEFAULT_ONLY
        ),
    )
    tables["throttles"] = table(("Setting", "Default", "Values", "Meaning"), map(_cells, throttle_rows().values()))
    tables["group"] = table(
        ("Setting", "Broker's default", "Lowest", "Highest"),
        ((_code(key), *(_code(row.key) for row in (default_row(key), *bounding_rows(key)))) for key in GROUP_KEYS),
    )
    tables["topic default only"] = table(
        ("Setting", "Only value", "Ottla has no"),
        (
            (_code(row.key), _default(row), row.facts.missing_feature)
            for row in topic_rows().values()
            if row.facts.support is Support.DEFAULT_ONLY
        ),
    )
    return tables


def _cells(row: Row) -> tuple[str, ...]:
    names = ", ".join(_code(name) for name in (row.key, row.facts.alias) if name)
    values = allowed_values(row.facts)
    if row.facts.kind in (Kind.SHORT, Kind.INT, Kind.LONG):
        values = values.replace("a whole number", row.facts.kind.name.lower())
    return names, _default(row), values, documentation(row.facts)


def _default(row: Row) -> str:
    text = format_value(row.default)
    if not text:
        return "none"
    if row.default in (INT_MAX, LONG_MAX):
        return "the largest"
    for size, unit in _UNITS.get(row.key[row.key.rfind(".") :], ()):
        if row.default > 0 and row.default % size == 0:
            return f"{_code(text)} ({row.default // size} {unit})"
    return _code(text)


def _broker_defaults(row: Row) -> str:
    return ", ".join(_code(source.key) for source in broker_defaults_for(row.key))


def _code(text: str) -> str:
    return f"`{text}`"


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
