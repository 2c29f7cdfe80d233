"""What a listener asks of those who connect to it, and what this broker shows when it connects to another."""

import asyncio
import logging
from typing import NamedTuple

import msgspec

from ottla.broker.settings import Listener, Settings
from ottla.broker.settings.securing import client_auth, jaas_options, own_login
from ottla.host.clock import Clock
from ottla.host.limited_log import LimitedLog
from ottla.net.dialing import Security
from ottla.net.sasl.channel import Credentials
from ottla.net.tls.contexts import Contexts
from ottla.net.tls.layer import SCRATCH_BYTES, TlsLayer
from ottla.net.tls.options import BadTlsSetup, TlsOptions
from ottla.net.tls.principals import parse_rules

logger = logging.getLogger(__name__)

_USER_OPTION = "user_"


class Mechanism(NamedTuple):
    session_ms: int  # 0 for no limit.
    listed_users: dict[str, str]  # Their passwords, from the JAAS setting. Only PLAIN reads them.

    def __repr__(self) -> str:
        return f"Mechanism({self.session_ms}, {list(self.listed_users)})"


class Gate:
    def __init__(self, settings: Settings, listener: Listener, clock: Clock) -> None:
        own = settings.of_listener(listener.name)
        self.listener = listener.name
        self.failures = LimitedLog(logger, clock)
        self.failure_delay_ms = own.connection_failed_authentication_delay_ms
        self.mechanisms = {
            name: _mechanism(settings, listener.name, name) for name in own.sasl_enabled_mechanisms if listener.has_sasl
        }
        self._tls = _contexts(settings, listener, is_server=True)
        self._scratch = memoryview(bytearray(SCRATCH_BYTES if self._tls else 0))
        self.mapping_rules = parse_rules(own.ssl_principal_mapping_rules) if self._tls else []
        self.admits_strangers = not listener.has_sasl and not (self._tls and own.ssl_client_auth == "required")

    def in_front_of(self, connection: asyncio.BufferedProtocol) -> asyncio.BufferedProtocol:
        return connection if self._tls is None else TlsLayer(connection, self._tls.current(), self._scratch)


def peer_security(settings: Settings) -> Security:
    listener = next(one for one in settings.listeners if one.name == settings.inter_broker_listener_name)
    login = own_login(settings) if listener.has_sasl else None
    return Security(_contexts(settings, listener, is_server=False), Credentials(*login) if login else None)


def _mechanism(settings: Settings, listener: str, name: str) -> Mechanism:
    options = jaas_options(settings, listener, name)
    users = {key.removeprefix(_USER_OPTION): value for key, value in options.items() if key.startswith(_USER_OPTION)}
    return Mechanism(settings.of_listener(listener, name).connections_max_reauth_ms, users)


def _contexts(settings: Settings, listener: Listener, *, is_server: bool) -> Contexts | None:
    if not listener.has_tls:
        return None
    options = TlsOptions.of(settings.of_listener(listener.name))
    options = msgspec.structs.replace(options, ssl_client_auth=client_auth(settings, listener))
    try:
        return Contexts(options, is_server=is_server)
    except BadTlsSetup as error:
        raise BadTlsSetup(f"the listener {listener.name}: {error}") from None
