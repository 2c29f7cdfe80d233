"""Checks a client's security options, and turns them into what its connections use."""

from typing import TYPE_CHECKING

import msgspec

from ottla.client.errors import InvalidUse
from ottla.net.dialing import Security
from ottla.net.sasl.channel import Credentials
from ottla.net.sasl.jaas import EXAMPLE, BadJaas, parse_jaas
from ottla.net.tls.contexts import Contexts
from ottla.net.tls.options import BadTlsSetup, TlsOptions
from ottla.textfiles.entry import Entry, shown

if TYPE_CHECKING:
    from ottla.client.config import ClientConfig

_SECURITY_KEYS = ("ssl.", "sasl.", "security.", "enable.ssl.", "enable.sasl.")
_MATERIAL = ("_location", "_certificates", "_key", "_username", "_password", "_config")
# Keys that ask for no more than Ottla does anyway, when they have these values.
_HARMLESS = {
    "ssl.protocol": ("tls", "tlsv1.2", "tlsv1.3"),
    "enable.ssl.certificate.verification": ("true",),
    "ssl.keymanager.algorithm": ("sunx509", "pkix"),
    "ssl.trustmanager.algorithm": ("pkix",),
}


def check_unknown_entry(entry: Entry, likely: str | None) -> None:
    """Ignoring a security key could leave a connection less safe than its file says. Its value is never shown."""
    key = entry.key.lower().replace("_", ".").replace("-", ".")
    is_about_security = key.startswith(_SECURITY_KEYS) or (likely or "").replace("_", ".").startswith(_SECURITY_KEYS)
    if is_about_security and entry.value and entry.value.lower() not in _HARMLESS.get(key, ()):
        advice = f"Did you mean {likely.replace('_', '.')}?" if likely else "Remove it, if you can do without."
        raise InvalidUse(entry.locate(f"Ottla cannot honour the security setting {shown(entry.key)}. {advice}"))


def security_of(config: "ClientConfig") -> Security:
    protocol = config.security_protocol
    if not protocol.endswith("SSL"):
        _check_none_is_given(config, "ssl_", "SSL or SASL_SSL")
    if not protocol.startswith("SASL"):
        _check_none_is_given(config, "sasl_", "SASL_SSL or SASL_PLAINTEXT")
    return Security(
        _contexts(config) if protocol.endswith("SSL") else None,
        _credentials(config) if protocol.startswith("SASL") else None,
    )


def _check_none_is_given(config: "ClientConfig", prefix: str, wanted: str) -> None:
    """Someone who gives a password or a certificate, and forgets the protocol, must not send records in the clear."""
    for name in config.__struct_fields__:
        if name.startswith(prefix) and name.endswith(_MATERIAL) and getattr(config, name):
            raise InvalidUse(
                f"{name} is set, and security_protocol is {config.security_protocol}. Set that to {wanted}."
            )


def _contexts(config: "ClientConfig") -> Contexts:
    options = TlsOptions.of(config)
    if config.ssl_ca_location:
        if config.ssl_truststore_location:
            raise InvalidUse("ssl_ca_location and ssl_truststore_location are the same option. Remove one of them.")
        options = msgspec.structs.replace(options, ssl_truststore_location=config.ssl_ca_location)
    try:
        return Contexts(options, is_server=False)
    except BadTlsSetup as error:
        raise InvalidUse(str(error)) from None


def _credentials(config: "ClientConfig") -> Credentials:
    """The plain options win, so that a keyword can replace what a shared file says."""
    try:
        jaas = parse_jaas(config.sasl_jaas_config) if config.sasl_jaas_config else {}
    except BadJaas as error:
        raise InvalidUse(f"sasl_jaas_config cannot be used: {error}. Write it as in: {EXAMPLE}") from None
    if jaas.get("tokenauth", "").lower() == "true":
        raise InvalidUse("sasl_jaas_config asks for a delegation token, which Ottla cannot use. Log in as a user.")
    username, password = config.sasl_username or jaas.get("username"), config.sasl_password or jaas.get("password")
    if not username or not password:
        raise InvalidUse(f"{config.security_protocol} needs a user. Set sasl_username and sasl_password.")
    if any(char == "\0" or "\ud800" <= char <= "\udfff" for char in username + password):
        raise InvalidUse("sasl_username or sasl_password has a character that is not text. Type it again.")
    return Credentials(config.sasl_mechanism, username, password)
