"""Reads `KAFKA_*` variables into settings, as the common images of Apache Kafka take them."""

import re
from collections.abc import Mapping
from typing import Final

from ottla.broker.settings.broker import Settings
from ottla.textfiles.entry import Entry, SettingsError, shown

PREFIX: Final = "KAFKA_"
_BITNAMI_PREFIX: Final = "KAFKA_CFG_"
_PUNCTUATION: Final = {"_": ".", "__": "_", "___": "-"}

_NOT_SETTINGS: Final = "|".join(
    (
        r"(\w+_)?OPTS|HOME|VERSION|DEBUG|(TOOLS_)?LOG4J_\w+|JMX_\w+",  # For Kafka's scripts and its JVM.
        r"CREATE_TOPICS(_SEPARATOR)?|(KRAFT_)?CLUSTER_ID|ENABLE_KRAFT",  # For an image's entry point.
        r"BOOTSTRAP_SERVERS?|BROKERS|SECURITY_PROTOCOL",  # For clients in the same shell.
        # Kubernetes adds these for each service whose name starts with "kafka", and Docker for such a link.
        r"(\w+_)?(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)|NAME|ENV_\w+",
    )
)
_SERVICE_ADDRESS: Final = r"(tcp|udp|sctp)://"
_LISTENER: Final = r"(?P<name>[\w.-]+)://(?P<host>[^,]*):(?P<port>[^,]*)"


def read_environment(environ: Mapping[str, str]) -> list[Entry]:
    """An empty variable counts as unset. Those with `KAFKA_CFG_` come last, and so win."""
    entries = []
    for variable in sorted(environ, key=lambda variable: (variable.startswith(_BITNAMI_PREFIX), variable)):
        name, value = variable.removeprefix(PREFIX), environ[variable].strip()
        if name == variable or not value or re.fullmatch(_NOT_SETTINGS, name):
            continue
        if name.endswith("PORT") and re.match(_SERVICE_ADDRESS, value):
            continue
        key = re.sub("_{1,3}", lambda run: _PUNCTUATION[run[0]], name.removeprefix("CFG_").lower())
        entries.append(Entry(key, value, shown(variable)))
    return entries


def without_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """For a broker whose settings are all decided by the process that starts it."""
    return {variable: value for variable, value in environ.items() if not variable.startswith(PREFIX)}


def with_listeners(variables: Mapping[str, Entry], given_listeners: Entry | None) -> dict[str, Entry]:
    """Spells out the images' shorthands for addresses. One that is left unused is reported later, as having no effect.

    `given_listeners` is the setting in force, from whichever source.
    """
    entries = dict(variables)
    listeners = given_listeners or _implied_listeners(entries)
    if listeners is None:
        return entries
    if given_listeners is None:
        entries["listeners"] = listeners
    if "advertised.listeners" not in entries and (host := entries.pop("advertised.host.name", None)):
        port = entries.pop("advertised.port", None)
        addresses = [
            f"{found['name']}://{_bracketed(host.value)}:{_port(port) if port and not number else found['port']}"
            for number, found in enumerate(re.finditer(_LISTENER, listeners.value))
        ]
        entries["advertised.listeners"] = Entry("advertised.listeners", ",".join(addresses), host.origin)
    return entries


def _implied_listeners(entries: dict[str, Entry]) -> Entry | None:
    """A broker that is given an address to advertise listens on every interface: in a container, no other will do."""
    default = Settings().listeners[0]
    if advertised := entries.get("advertised.listeners"):
        return Entry("listeners", re.sub(_LISTENER, r"\g<name>://:\g<port>", advertised.value), advertised.origin)
    host, port = entries.pop("host.name", None), entries.pop("port", None)
    advertised = entries.get("advertised.host.name")
    if (cause := host or port or advertised) is None:
        return None
    bound = _bracketed(host.value) if host else "" if advertised else default.host
    return Entry("listeners", f"{default.name}://{bound}:{_port(port) if port else default.port}", cause.origin)


def _bracketed(host: str) -> str:
    return f"[{host}]" if host.count(":") > 1 and not host.startswith("[") else host


def _port(entry: Entry) -> str:
    if not re.fullmatch(r"[0-9]{1,5}", entry.value) or int(entry.value) > 65535:
        raise SettingsError(f"{entry.origin}={shown(entry.value)}: this is not a port. Use a number from 0 to 65535.")
    return entry.value
