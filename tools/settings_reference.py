"""Rewrites the tables in docs/configuration.md from the declarations of the settings."""

import re
from collections.abc import Iterable
from pathlib import Path

from ottla.broker.settings.describe import documentation
from ottla.broker.settings.facts import DAY_MS, HOUR_MS, INT_MAX, LONG_MAX, MIB, MINUTE_MS, Kind, Support
from ottla.broker.settings.foreign import IGNORED, LISTENER_LIMIT, PROTECTIONS
from ottla.broker.settings.table import Row, broker_defaults_for, broker_rows, topic_rows
from ottla.broker.settings.values import allowed_values, format_value

PAGE = Path(__file__).resolve().parent.parent / "docs" / "configuration.md"
_UNITS = {".ms": ((DAY_MS, "d"), (HOUR_MS, "h"), (MINUTE_MS, "min")), ".bytes": ((1024 * MIB, "GiB"), (MIB, "MiB"))}


def refreshed(page: str) -> str:
    """The page with new text between each `<!-- generated: NAME -->` and the next `<!-- end -->`."""
    for name, text in _tables().items():
        before, start, rest = page.partition(f"<!-- generated: {name} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            raise ValueError(f"{PAGE.name} has no place for the table {name!r}")
        page = f"{before}{start}{text}{end}{after}"
    return page


def _tables() -> dict[str, str]:
    tables = {
        "broker": _table(
            ("Setting", "Default", "Values", "Meaning"),
            (_cells(row) for row in broker_rows().values() if not row.default_for),
        ),
        "protections": _table(
            ("Setting", "Asks for", "Accepted values"),
            [
                (_code(key), one.safeguard, ", ".join(["empty", *map(_code, one.harmless)]))
                for one in (*PROTECTIONS, LISTENER_LIMIT)
                for key in [f"listener.name.NAME.{one.key}" if one is LISTENER_LIMIT else one.key]
            ],
        ),
        "ignored": _table(
            ("No effect, because", "Settings"),
            [
                (group.reason, ", ".join(_code(re.sub(r"\.$", ".*", name)) for name in group.names.split()))
                for group in IGNORED
            ],
        ),
    }
    for support in (Support.HONOURED, Support.STORED):
        tables[f"topic {support.name.lower()}"] = _table(
            ("Setting", "Default", "Values", "Meaning", "Broker's default"),
            ((*_cells(row), _broker_defaults(row)) for row in topic_rows().values() if row.facts.support is support),
        )
    tables["topic default only"] = _table(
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


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ("---",) * len(header), *rows))


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
