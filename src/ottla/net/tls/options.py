"""The TLS settings that a broker and a client have in common."""

import msgspec

from ottla.errors import OttlaError
from ottla.net.secrecy import masked_repr


class BadTlsSetup(OttlaError):
    """A key, a certificate or a setting that cannot be used."""


class TlsOptions(msgspec.Struct, frozen=True, kw_only=True):
    """Named as the settings are, so that it can be converted from either side's."""

    ssl_keystore_location: str | None = None
    ssl_keystore_password: str | None = None
    ssl_keystore_certificate_chain: str | None = None
    ssl_keystore_key: str | None = None
    ssl_certificate_location: str | None = None
    ssl_key_location: str | None = None
    ssl_key_password: str | None = None
    ssl_truststore_location: str | None = None
    ssl_truststore_password: str | None = None
    ssl_truststore_certificates: str | None = None
    ssl_enabled_protocols: tuple[str, ...] = ("TLSv1.2", "TLSv1.3")
    ssl_endpoint_identification_algorithm: str = "https"
    ssl_client_auth: str = "none"

    def __repr__(self) -> str:
        return masked_repr(self)

    @classmethod
    def of(cls, settings: object) -> "TlsOptions":
        return msgspec.convert(settings, cls, from_attributes=True)

    @property
    def files(self) -> list[str]:
        own = (self.ssl_keystore_location, self.ssl_certificate_location, self.ssl_key_location)
        return [path for path in (*own, self.ssl_truststore_location) if path]
