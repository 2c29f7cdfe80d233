"""Builds a broker's `Settings` from a file, the environment and the command line, or from a mapping."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ottla.broker.settings.broker import Settings
from ottla.broker.settings.cluster import check_cluster_settings
from ottla.broker.settings.environment import read_environment, with_listeners
from ottla.broker.settings.facts import Kind
from ottla.broker.settings.limits import connection_overrides
from ottla.broker.settings.listeners import read_listeners
from ottla.broker.settings.screening import screen
from ottla.broker.settings.securing import with_security
from ottla.broker.settings.table import Row, broker_defaults_for, broker_rows
from ottla.broker.settings.values import check_plain, parse_value
from ottla.textfiles.entry import Entry, SettingsError, shown
from ottla.textfiles.properties import read_properties

_READ_APART = ("broker.id", "log.dirs", "listeners", "advertised.listeners", "inter.broker.listener.name")


def load_settings(
    file: Path | None,
    *,
    environ: Mapping[str, str] | None = None,
    overrides: Sequence[str] = (),
    data_dir: str | None = None,
    port: int | None = None,
) -> tuple[Settings, list[str]]:
    """The settings and the warnings to log. Each argument beats those before it."""
    warnings: list[str] = []
    entries = _by_key(read_properties(file, warnings), warnings) if file is not None else {}
    given = {entry.key: entry for entry in map(_read_override, overrides)}
    if variables := _by_key(read_environment(environ or {}), warnings):
        entries = _overridden(entries, with_listeners(variables, (entries | variables | given).get("listeners")))
    if given:
        entries = _overridden(entries, given)
    return _build(entries, warnings, data_dir, port), warnings


def parse_settings(values: Mapping[str, str]) -> tuple[Settings, list[str]]:
    """As `load_settings`, for keys and values that a program holds."""
    warnings: list[str] = []
    entries = {key: Entry(key, value.strip()) for key, value in values.items()}
    return _build(entries, warnings, None, None), warnings


def _by_key(entries: Iterable[Entry], warnings: list[str]) -> dict[str, Entry]:
    by_key: dict[str, Entry] = {}
    for entry in entries:
        if (earlier := by_key.get(entry.key)) and earlier.value != entry.value:
            warnings.append(entry.locate(f"{shown(entry.key)} replaces the value given at {earlier.origin}."))
        by_key[entry.key] = entry
    return by_key


def _read_override(text: str) -> Entry:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise SettingsError(f"--override {shown(text)}: this is not KEY=VALUE. Write it as in num.partitions=3.")
    return Entry(key.strip(), value.strip(), "--override")


def _overridden(entries: Mapping[str, Entry], overrides: Mapping[str, Entry]) -> dict[str, Entry]:
    """An override replaces a setting under either of its names."""
    replaced = set()
    for row in broker_rows().values():
        if row.key in overrides or row.facts.alias in overrides:
            replaced |= {row.key, row.facts.alias}
    return {key: entry for key, entry in entries.items() if key not in replaced} | dict(overrides)


def _build(entries: Mapping[str, Entry], warnings: list[str], data_dir: str | None, port: int | None) -> Settings:
    defaults = Settings()
    values: dict[str, Any] = {}
    listeners = read_listeners(entries, defaults.listeners, port, warnings)
    if entries:
        screen(entries, warnings)
        values = _read_values(entries)
    if data_dir is not None:
        if not data_dir:
            raise SettingsError("--data-dir is empty. Name a folder, or leave the option out.")
        values["log_dirs"] = (os.path.expanduser(data_dir),)
    elif entry := entries.get("log.dirs") or entries.get("log.dir"):
        values["log_dirs"] = _read_folders(entry)

    given = {attribute.replace("_", ".") for attribute in values} | {key for key in _READ_APART if key in entries}
    if "broker_id" not in values:  # -1 leaves the choice to the broker.
        given.discard("broker.id")
    settings = Settings(
        listeners=listeners.bound,
        advertised_listeners=listeners.advertised,
        inter_broker_listener_name=listeners.inter_broker_name,
        given_keys=frozenset(given if port is None else {*given, "listeners"}),
        **values,
    )
    if entries:
        _check_together(settings, entries)
        check_cluster_settings(settings, entries)
        settings = with_security(settings, entries, warnings)
    return settings


def _read_values(entries: Mapping[str, Entry]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, row in broker_rows().items():
        if key not in _READ_APART and (entry := entries.get(key)):
            values[row.attribute] = _read_value(entry, row)
    if path := values.get("metadata_store_path"):
        values["metadata_store_path"] = os.path.expanduser(path)

    facts = broker_rows()["broker.id"].facts
    ids = {parse_value(entry, facts): entry for key in ("broker.id", "node.id") if (entry := entries.get(key))}
    ids.pop(-1, None)
    if len(ids) > 1:
        first, second = ids.values()
        raise second.error(f"it differs from broker.id={first.value}, which is the same setting", "Remove one of them")
    if ids:
        (values["broker_id"],) = ids
    return values


def _read_value(entry: Entry, row: Row) -> object:
    if row.facts.kind is Kind.STRING and row.default is None:
        check_plain(entry)
        if not entry.value:
            return None
    return parse_value(entry, row.facts)


def _read_folders(entry: Entry) -> tuple[str, ...]:
    """Nearly any text is a valid path, so a slip here would start an empty broker beside the real data."""
    check_plain(entry)
    folders = tuple(os.path.expanduser(item) for item in entry.items())
    if not folders:
        raise entry.error("no folder is named", "Name one, or remove the setting")
    if re.search(r"[;\uff0c\uff1b]\s*[/.~]", entry.value):
        raise entry.error("only a plain comma separates folders", "Write it as in /data/a,/data/b")
    for folder in folders:
        if re.match(r"[A-Za-z]:", folder):
            raise entry.error("this is a Windows path", "Use a path such as /var/lib/ottla, or /mnt/d/ottla under WSL")
        if re.search(r"[\0-\x1f]", folder):
            raise entry.error("a backslash has put a control character in the path", "Separate folder names with /")
        try:
            os.fsencode(folder)
        except UnicodeError:
            raise entry.error("this locale cannot spell the path", "Start Ottla with LC_ALL=C.UTF-8") from None
    if len({os.path.abspath(folder) for folder in folders}) < len(folders):
        raise entry.error("a folder is named twice", "Name each once")
    return folders


def _check_together(settings: Settings, entries: Mapping[str, Entry]) -> None:
    for low_key, high_key in (
        ("group.min.session.timeout.ms", "group.max.session.timeout.ms"),
        ("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"),
    ):
        low, high = (getattr(settings, broker_rows()[key].attribute) for key in (low_key, high_key))
        if low > high:
            entry = entries.get(low_key) or entries[high_key]
            raise entry.error(f"{low_key} ({low}) is above {high_key} ({high})", "Change one of them")

    if overrides := entries.get("max.connections.per.ip.overrides"):
        check_plain(overrides)
    if not (overrides and connection_overrides(overrides)) and not settings.max_connections_per_ip:
        advice = "Use 1 or more, or let some addresses in with max.connections.per.ip.overrides"
        raise entries["max.connections.per.ip"].error("no client could connect", advice)

    # As in Kafka: someone who writes 0 probably means "no limit", and would lose every topic's records.
    retention = next((row for row in broker_defaults_for("retention.ms") if row.key in entries), None)
    if retention and getattr(settings, retention.attribute) == 0:
        raise entries[retention.key].error("every record would expire at once", "Use 1 or more, or -1 for no limit")
