"""Reads the settings of single listeners, and checks that the security settings fit together."""

import re
from collections.abc import Mapping

import msgspec

from ottla.broker.settings.broker import Settings
from ottla.broker.settings.facts import Kind
from ottla.broker.settings.listeners import Listener, mentioned_names
from ottla.broker.settings.security import ListenerOverride, ListenerSettings
from ottla.broker.settings.table import broker_rows
from ottla.broker.settings.values import parse_value
from ottla.net.sasl.jaas import EXAMPLE, BadJaas, parse_jaas
from ottla.net.sasl.scram import MECHANISMS
from ottla.net.secrecy import HIDDEN
from ottla.net.tls.options import BadTlsSetup
from ottla.net.tls.principals import parse_rules
from ottla.textfiles.entry import Entry, SettingsError

_PREFIX = "listener.name."
_KEYS = [attribute.replace("_", ".") for attribute in ListenerSettings.__struct_fields__]
_BY_MECHANISM = ("sasl.jaas.config", "connections.max.reauth.ms")


def listener_key(key: str) -> str | None:
    """The setting that a key gives to one listener, if it is one that a listener can have."""
    return next((one for one in _KEYS if key.endswith(f".{one}")), None) if key.startswith(_PREFIX) else None


def with_security(settings: Settings, entries: Mapping[str, Entry], warnings: list[str]) -> Settings:
    """Adds the listeners' own settings. The files that any of them name are read when the broker starts."""
    overrides = []
    for entry in entries.values():
        _check_value(key := listener_key(entry.key) or entry.key, entry)
        if key != entry.key and (override := _read_override(settings, key, entry, entries, warnings)):
            overrides.append(override)
    settings = msgspec.structs.replace(settings, listener_overrides=tuple(overrides))
    for listener in settings.listeners:
        _check_listener(settings, listener, warnings)
    _check_pairs(settings, entries)
    if not any(listener.protocol != "PLAINTEXT" for listener in settings.listeners) and (
        unused := [key for key in entries if (listener_key(key) or key) in _KEYS and _is_material(entries[key])]
    ):
        warnings.append(f"These settings have no effect, because every listener is PLAINTEXT: {', '.join(unused)}.")
    if settings.super_users and not settings.authorizer_class_name:
        warnings.append("super.users has no effect, and everyone may do everything: authorizer.class.name is not set.")
    return settings


def _is_material(entry: Entry) -> bool:
    return entry.value.lower() not in ("", "none") and not entry.key.startswith("connection")


def _secret_error(entry: Entry, cause: str, next_step: str) -> SettingsError:
    return Entry(entry.key, HIDDEN, entry.origin).error(cause, next_step)


def _check_value(key: str, entry: Entry) -> None:
    if not entry.value:
        return
    if key == "sasl.jaas.config":
        try:
            parse_jaas(entry.value)
        except BadJaas as error:
            advice = f"Write it on one line, or end each but the last with a backslash, as in `{EXAMPLE}`"
            raise _secret_error(entry, str(error), advice) from None
    elif key == "ssl.keystore.key" and "-----END " not in entry.value:
        # Its other lines have been read as keys of their own, which must not be reported as unknown.
        raise _secret_error(entry, "this is not a whole PEM key", "End each of its lines but the last with a backslash")
    elif key == "ssl.principal.mapping.rules":
        try:
            parse_rules(entry.value)
        except BadTlsSetup as error:
            raise entry.error(str(error), "Correct it; in a file, each backslash is written twice") from None
    elif key == "super.users":
        names = [name for part in entry.value.split(";") if (name := part.strip())]
        if any(not re.fullmatch(r"User:.+", name) or re.search(r"[,\s]User:", name) for name in names):
            raise entry.error("these are not principals between semicolons", "Write it as in User:admin;User:broker")


def _read_override(
    settings: Settings, key: str, entry: Entry, entries: Mapping[str, Entry], warnings: list[str]
) -> ListenerOverride | None:
    name = entry.key.removeprefix(_PREFIX).removesuffix(f".{key}").upper()
    rest, _, last = name.rpartition(".")
    name, mechanism = (rest, last) if key in _BY_MECHANISM and last in MECHANISMS else (name, "")
    names = [listener.name for listener in settings.listeners]
    if name in names:
        facts = (row := broker_rows()[key]).facts
        is_unset = not entry.value and row.default is None and facts.kind is Kind.STRING
        return ListenerOverride(name, mechanism, key, None if is_unset else parse_value(entry, facts))
    if name not in mentioned_names(entries):  # A slip here would leave the listener that was meant unprotected.
        raise _secret_error(entry, f"no listener is named {name}", f"Use one of {', '.join(names).lower()}")
    warnings.append(entry.locate(f"{entry.key} has no effect: Ottla does not open the listener {name}."))
    return None


def _check_listener(settings: Settings, listener: Listener, warnings: list[str]) -> None:
    name = listener.name
    if not listener.has_sasl:
        return
    if not (enabled := settings.of_listener(name).sasl_enabled_mechanisms):
        raise SettingsError(
            f"the listener {name} has no sasl.enabled.mechanisms. Name some of {', '.join(MECHANISMS)}."
        )
    if listener.has_tls and client_auth(settings, listener) != settings.of_listener(name).ssl_client_auth:
        warnings.append(
            f"As in Kafka, ssl.client.auth does not apply to the SASL_SSL listener {name}. To ask for certificates "
            f"there too, set {_PREFIX}{name.lower()}.ssl.client.auth."
        )
    if name != settings.inter_broker_listener_name:
        return
    if (mechanism := settings.inter_broker_mechanism(name)) not in enabled:
        raise SettingsError(
            f"sasl.mechanism.inter.broker.protocol is {mechanism}, which the listener {name} does not offer. "
            "Add it to sasl.enabled.mechanisms."
        )
    if (settings.zookeeper_connect or settings.metadata_store_path) and own_login(settings) is None:
        raise SettingsError(
            f"brokers reach each other on the listener {name}, and this one has no name and password to log in with. "
            f"Set {_PREFIX}{name.lower()}.{mechanism.lower()}.sasl.jaas.config={EXAMPLE}"
        )


def client_auth(settings: Settings, listener: Listener) -> str:
    """Files written for Kafka rely on a SASL listener's ignoring the setting for all (KIP-684)."""
    is_own = any((one.listener, one.key) == (listener.name, "ssl.client.auth") for one in settings.listener_overrides)
    return settings.of_listener(listener.name).ssl_client_auth if is_own or not listener.has_sasl else "none"


def jaas_options(settings: Settings, listener: str, mechanism: str) -> dict[str, str]:
    text = settings.of_listener(listener, mechanism).sasl_jaas_config
    return parse_jaas(text) if text else {}


def own_login(settings: Settings) -> tuple[str, str, str] | None:
    """The mechanism, name and password with which this broker logs in to the others."""
    mechanism = settings.inter_broker_mechanism(listener := settings.inter_broker_listener_name)
    options = jaas_options(settings, listener, mechanism)
    name, password = options.get("username"), options.get("password")
    return (mechanism, name, password) if name and password else None


def _check_pairs(settings: Settings, entries: Mapping[str, Entry]) -> None:
    for key, needed in (
        ("initial.user.name", "initial.user.password"),
        ("initial.user.password", "initial.user.name"),
        ("zookeeper.set.acl", "zookeeper.digest.username"),
        ("zookeeper.digest.username", "zookeeper.digest.password"),
        ("zookeeper.digest.password", "zookeeper.digest.username"),
    ):
        if getattr(settings, key.replace(".", "_")) and not getattr(settings, needed.replace(".", "_")):
            raise SettingsError(entries[key].locate(f"{key} is set, and {needed} is not. Set both, or neither."))
    if ":" in (settings.zookeeper_digest_username or ""):
        raise entries["zookeeper.digest.username"].error("ZooKeeper takes a colon for the end of the name", "Remove it")
