"""The options with which a broker's companion reaches it: those with which the other brokers do."""

from typing import Any

import msgspec

from ottla.broker.settings import Listener, Settings
from ottla.broker.settings.securing import own_login
from ottla.errors import OttlaError
from ottla.net.sasl.jaas import EXAMPLE
from ottla.net.tls.options import TlsOptions
from ottla.protocol.ids import format_address


def client_options(settings: Settings, bound: list[Listener]) -> dict[str, Any]:
    """Keywords for any client, with the broker's password and keys. `bound` is `broker.listeners.bound`."""
    listener = _inter_broker(settings, bound)
    options: dict[str, Any] = {
        "bootstrap_servers": format_address(*advertised_address(settings, bound)),
        "security_protocol": listener.protocol,
    }
    if listener.has_tls:
        options |= msgspec.structs.asdict(TlsOptions.of(settings.of_listener(listener.name)))
        options["ssl_endpoint_identification_algorithm"] = options["ssl_endpoint_identification_algorithm"].lower()
        del options["ssl_client_auth"]
    if listener.has_sasl:
        if (login := own_login(settings)) is None:
            key = f"listener.name.{listener.name}.{settings.inter_broker_mechanism(listener.name)}.sasl.jaas.config"
            raise OttlaError(
                f"this broker has no name and password to log in with on the listener {listener.name}. "
                f"Set {key.lower()}={EXAMPLE}"
            )
        options["sasl_mechanism"], options["sasl_username"], options["sasl_password"] = login
    return options


def advertised_address(settings: Settings, bound: list[Listener]) -> tuple[str, int]:
    """The name that the broker's certificate is for."""
    listener = _inter_broker(settings, bound)
    shown = next((one for one in settings.advertised_listeners if one.name == listener.name), listener)
    return local_address(settings, bound)[0] if shown.is_wildcard else shown.host, shown.port or listener.port


def local_address(settings: Settings, bound: list[Listener]) -> tuple[str, int]:
    """Where the broker is from its own machine. Inside a container, the advertised address may lead nowhere."""
    listener = _inter_broker(settings, bound)
    return "localhost" if listener.is_wildcard else listener.host, listener.port


def _inter_broker(settings: Settings, bound: list[Listener]) -> Listener:
    return next(one for one in bound if one.name == settings.inter_broker_listener_name)
