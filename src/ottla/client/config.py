"""The options that every client has, under Kafka's names."""

import functools
from collections.abc import Sequence
from os import PathLike
from typing import Annotated, Literal, TypedDict

import msgspec
from msgspec import Meta

from ottla.client.security import security_of
from ottla.net.dialing import Security
from ottla.net.secrecy import masked_repr, visible_fields

_INT32_MAX = 2**31 - 1

Count = Annotated[int, Meta(ge=0, le=_INT32_MAX)]
Positive = Annotated[int, Meta(ge=1, le=_INT32_MAX)]
SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
SaslMechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
StoreType = Literal["PEM", "PKCS12", "JKS"]
TlsVersion = Literal["TLSv1.2", "TLSv1.3", "TLSv1.1", "TLSv1"]  # Older files list the last two, which are never used.
Text = str | None


class ClientConfig(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    bootstrap_servers: Annotated[str, Meta(description="Brokers to ask first, as `host:port,host:port`.")]
    client_id: Annotated[str, Meta(max_length=255, description="The client's name in a broker's log.")] = "ottla"
    socket_connection_setup_timeout_ms: Annotated[Positive, Meta(description="How long to wait to connect.")] = 10_000
    request_timeout_ms: Annotated[
        Positive, Meta(description="How long to wait for one answer, beyond any wait that the request asks for.")
    ] = 30_000
    default_api_timeout_ms: Annotated[
        Positive, Meta(description="How long one call of a method may take, with all its retries.")
    ] = 60_000
    retry_backoff_ms: Annotated[Count, Meta(description="The pause after a failure. It doubles with each.")] = 100
    retry_backoff_max_ms: Annotated[Count, Meta(description="The longest such pause.")] = 1000
    metadata_max_age_ms: Annotated[
        Count, Meta(description="How often to look for new brokers, leaders and partitions when nothing fails.")
    ] = 300_000

    security_protocol: Annotated[
        SecurityProtocol, Meta(description="Whether to encrypt (`SSL`), to log in (`SASL_PLAINTEXT`), or both.")
    ] = "PLAINTEXT"
    sasl_mechanism: Annotated[SaslMechanism, Meta(description="How to log in.")] = "SCRAM-SHA-512"
    sasl_username: Annotated[Text, Meta(description="The user to log in as.")] = None
    sasl_password: Annotated[Text, Meta(description="That user's password.")] = None
    sasl_jaas_config: Annotated[Text, Meta(description="The name and the password as Java clients give them.")] = None
    ssl_truststore_location: Annotated[
        Text, Meta(description="A PEM or PKCS#12 file of the authorities to trust. Without one, the system's.")
    ] = None
    ssl_ca_location: Annotated[Text, Meta(description="librdkafka's name for `ssl_truststore_location`.")] = None
    ssl_truststore_password: Annotated[Text, Meta(description="The password of a PKCS#12 trust store.")] = None
    ssl_truststore_certificates: Annotated[Text, Meta(description="The authorities to trust, as PEM text.")] = None
    ssl_truststore_type: Annotated[StoreType, Meta(description="No effect: the content tells the type.")] = "PEM"
    ssl_keystore_location: Annotated[
        Text, Meta(description="A PEM or PKCS#12 file with this client's own key and certificate.")
    ] = None
    ssl_keystore_password: Annotated[Text, Meta(description="The password of a PKCS#12 key store.")] = None
    ssl_keystore_type: Annotated[StoreType, Meta(description="No effect: the content tells the type.")] = "PEM"
    ssl_certificate_location: Annotated[Text, Meta(description="This client's certificate, in a PEM file.")] = None
    ssl_key_location: Annotated[Text, Meta(description="Its key, in another.")] = None
    ssl_keystore_certificate_chain: Annotated[Text, Meta(description="This client's certificate, as PEM text.")] = None
    ssl_keystore_key: Annotated[Text, Meta(description="Its key, as PEM text.")] = None
    ssl_key_password: Annotated[Text, Meta(description="The password of an encrypted PEM key.")] = None
    ssl_endpoint_identification_algorithm: Annotated[
        Literal["https", "none", ""],
        Meta(description="With `https`, a broker's certificate must be for the name that was dialled."),
    ] = "https"
    ssl_enabled_protocols: Annotated[tuple[TlsVersion, ...], Meta(description="The versions of TLS to offer.")] = (
        "TLSv1.2",
        "TLSv1.3",
    )

    def __repr__(self) -> str:
        return masked_repr(self)

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return visible_fields(self)

    @functools.cached_property
    def security(self) -> Security:
        """Reads the keys and certificates. Raises InvalidUse if the options above do not fit together."""
        return security_of(self)

    def backoff_ms(self, failures: int) -> int:
        return min(self.retry_backoff_ms << min(failures - 1, 20), self.retry_backoff_max_ms)


class ClientOptions(TypedDict, total=False):
    """The same as keywords, for type checkers and editors. A test holds the two together."""

    config_file: str | PathLike[str] | None
    client_id: str
    socket_connection_setup_timeout_ms: int
    request_timeout_ms: int
    default_api_timeout_ms: int
    retry_backoff_ms: int
    retry_backoff_max_ms: int
    metadata_max_age_ms: int
    security_protocol: SecurityProtocol
    sasl_mechanism: SaslMechanism
    sasl_username: Text
    sasl_password: Text
    sasl_jaas_config: Text
    ssl_truststore_location: Text | PathLike[str]
    ssl_ca_location: Text | PathLike[str]
    ssl_truststore_password: Text
    ssl_truststore_certificates: Text
    ssl_truststore_type: StoreType
    ssl_keystore_location: Text | PathLike[str]
    ssl_keystore_password: Text
    ssl_keystore_type: StoreType
    ssl_certificate_location: Text | PathLike[str]
    ssl_key_location: Text | PathLike[str]
    ssl_keystore_certificate_chain: Text
    ssl_keystore_key: Text
    ssl_key_password: Text
    ssl_endpoint_identification_algorithm: Literal["https", "none", ""]
    ssl_enabled_protocols: Sequence[TlsVersion]
