"""Decides what to do about keys that are not Ottla's settings: stop, list them once, or suggest the nearest name."""

from collections.abc import Iterable, Mapping
from typing import Final

from ottla.broker.settings.foreign import IGNORED, LISTENER_LIMIT, PROTECTIONS, Ignored, Protection
from ottla.broker.settings.listeners import QUALIFYING_KEYS
from ottla.broker.settings.securing import listener_key
from ottla.broker.settings.table import broker_defaults_for, broker_rows, topic_rows
from ottla.textfiles.entry import Entry, shown

_QUORUM_KEYS: Final = ("controller.quorum.voters", "controller.quorum.bootstrap.servers")
_CLUSTER_KEYS: Final = ("process.roles", *_QUORUM_KEYS)


def screen(entries: Mapping[str, Entry], warnings: list[str]) -> None:
    _check_cluster(entries, warnings)
    known = {*broker_rows(), *QUALIFYING_KEYS, *_CLUSTER_KEYS}
    known.update(row.facts.alias for row in broker_rows().values() if row.facts.alias)
    ignored: dict[Ignored, list[str]] = {group: [] for group in IGNORED}
    for key, entry in entries.items():
        if key in known or listener_key(key):
            continue
        if protection := _protection(key):
            _check_protection(entry, protection)
        elif group := next((group for group in IGNORED if group.covers(key)), None):
            ignored[group].append(shown(key))
        else:
            warnings.append(entry.locate(f"unknown setting {shown(key)} is ignored. {_advice(key, known)}"))
    warnings.extend(
        f"These settings have no effect, because {group.reason}: {', '.join(keys)}."
        for group, keys in ignored.items()
        if keys
    )


def nearest_key(key: str, keys: Iterable[str]) -> str | None:
    import difflib  # Needed only after a mistake.

    spelled = key[:100].lower().replace("_", ".").replace("-", ".").removeprefix("kafka.").removeprefix("cfg.")
    return next(iter(difflib.get_close_matches(spelled, sorted(keys), n=1)), None)


def _advice(key: str, known: set[str]) -> str:
    if key in topic_rows() and (defaults := broker_defaults_for(key)):
        return f"It is a topic's setting; the broker's default for it is {defaults[0].key}."
    kafka_keys = [name for group in IGNORED for name in group.names.split() if not name.endswith(".")]
    nearest = nearest_key(key, [*known, *kafka_keys, *(protection.key for protection in PROTECTIONS)])
    return f"Did you mean {nearest}?" if nearest else "docs/configuration.md lists the settings."


def _protection(key: str) -> Protection | None:
    if key.startswith("listener.name."):
        return next((one for one in (*PROTECTIONS, LISTENER_LIMIT) if key.endswith(f".{one.key}")), None)
    return next((one for one in PROTECTIONS if key == one.key), None)


def _check_protection(entry: Entry, protection: Protection) -> None:
    if entry.value and entry.value.lower() not in map(str.lower, protection.harmless):
        raise entry.error(
            f"this asks for {protection.safeguard}, which Ottla does not provide",
            "Remove the setting if you can run without that protection",
        )


def _check_cluster(entries: Mapping[str, Entry], warnings: list[str]) -> None:
    """A file that describes one member of a larger cluster must not quietly start a cluster of one."""
    has_shared_store = any(
        key in entries and entries[key].value for key in ("zookeeper.connect", "metadata.store.path")
    )
    for key in _QUORUM_KEYS:
        if (entry := entries.get(key)) and len(entry.items()) > 1:
            raise entry.error(
                "Ottla has no KRaft quorum",
                "Remove the setting. For a cluster across machines, give every broker the same zookeeper.connect",
            )
    if entry := entries.get("process.roles"):
        roles = set(entry.items())
        if not roles <= {"broker", "controller"}:
            raise entry.error("there is no such role", "Use broker,controller, or remove the setting")
        if roles == {"controller"}:
            raise entry.error(
                "Ottla has no separate controller process: a broker takes that role",
                "Use a broker's file, or set process.roles=broker,controller",
            )
        if roles == {"broker"} and not has_shared_store:
            warnings.append(entry.locate("process.roles=broker: Ottla joins no Kafka controller, and runs on its own."))
