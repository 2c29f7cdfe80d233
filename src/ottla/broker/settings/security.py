"""The part of the table of broker settings that is about TLS, SASL and ACLs."""

from typing import Annotated

import msgspec

from ottla.broker.settings.facts import Facts, Kind
from ottla.broker.settings.listeners import PROTOCOLS
from ottla.net.sasl.scram import MECHANISMS, SCRAM_BY_NAME
from ottla.net.secrecy import HIDDEN, masked_repr

Text = str | None

_STORE_TYPE = Facts(
    Kind.STRING, "Has no effect: a file's content tells its type.", choices=("JKS", "PKCS12", "PEM", "jks", "pkcs12")
)
_AUTHORIZERS = (
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "kafka.security.authorizer.AclAuthorizer",
    "kafka.security.auth.SimpleAclAuthorizer",
)


class ListenerOverride(msgspec.Struct, frozen=True):
    """`listener.name.LISTENER.KEY`, or `listener.name.LISTENER.MECHANISM.KEY`."""

    listener: str
    mechanism: str  # Empty for all.
    key: str
    value: object

    @property
    def full_key(self) -> str:
        return ".".join(filter(None, ("listener.name", self.listener.lower(), self.mechanism.lower(), self.key)))

    def __repr__(self) -> str:
        return f"{self.full_key}={HIDDEN}"


class ListenerSettings(msgspec.Struct, frozen=True, kw_only=True):
    """Those that one listener may have of its own."""

    ssl_keystore_location: Annotated[
        Text, Facts(Kind.STRING, "A PEM or PKCS#12 file with the broker's key and its chain of certificates.")
    ] = None
    ssl_keystore_password: Annotated[Text, Facts(Kind.PASSWORD, "The password of a PKCS#12 key store.")] = None
    ssl_keystore_type: Annotated[str, _STORE_TYPE] = "JKS"
    ssl_certificate_location: Annotated[
        Text, Facts(Kind.STRING, "Instead of a key store, a PEM file with the chain. Ottla's own setting.")
    ] = None
    ssl_key_location: Annotated[Text, Facts(Kind.STRING, "A PEM file with that chain's key. Ottla's own setting.")] = (
        None
    )
    ssl_keystore_certificate_chain: Annotated[
        Text, Facts(Kind.PASSWORD, "Instead of a file, the chain as PEM text.")
    ] = None
    ssl_keystore_key: Annotated[Text, Facts(Kind.PASSWORD, "Instead of a file, the key as PEM text.")] = None
    ssl_key_password: Annotated[Text, Facts(Kind.PASSWORD, "The password of an encrypted PEM key.")] = None
    ssl_truststore_location: Annotated[
        Text, Facts(Kind.STRING, "A PEM or PKCS#12 file of the authorities that vouch for clients and other brokers.")
    ] = None
    ssl_truststore_password: Annotated[Text, Facts(Kind.PASSWORD, "The password of a PKCS#12 trust store.")] = None
    ssl_truststore_type: Annotated[str, _STORE_TYPE] = "JKS"
    ssl_truststore_certificates: Annotated[
        Text, Facts(Kind.PASSWORD, "Instead of a file, those authorities as PEM text.")
    ] = None
    ssl_client_auth: Annotated[
        str,
        Facts(
            Kind.STRING,
            "Whether clients show a certificate. A `SASL_SSL` listener follows only its own value.",
            choices=("none", "requested", "required"),
        ),
    ] = "none"
    ssl_principal_mapping_rules: Annotated[
        str, Facts(Kind.STRING, "How the subject of a client's certificate becomes its user's name.")
    ] = "DEFAULT"
    ssl_enabled_protocols: Annotated[
        tuple[str, ...],
        Facts(
            Kind.LIST,
            "The versions of TLS to accept. Those before 1.2 are never used.",
            choices=("TLSv1.2", "TLSv1.3", "TLSv1.1", "TLSv1"),
        ),
    ] = ("TLSv1.2", "TLSv1.3")
    ssl_endpoint_identification_algorithm: Annotated[
        str,
        Facts(
            Kind.STRING,
            "Unless it is empty, another broker's certificate must be for the name that it advertises.",
            choices=("https", "HTTPS", ""),
        ),
    ] = "https"
    sasl_enabled_mechanisms: Annotated[
        tuple[str, ...], Facts(Kind.LIST, "How clients may log in.", choices=MECHANISMS)
    ] = tuple(SCRAM_BY_NAME)
    sasl_jaas_config: Annotated[
        Text, Facts(Kind.PASSWORD, "The broker's own `username` and `password`, and for PLAIN each `user_NAME`.")
    ] = None
    connections_max_reauth_ms: Annotated[
        int, Facts(Kind.LONG, "How long a login lasts before the client must repeat it. 0 means for ever.", low=0)
    ] = 0
    connection_failed_authentication_delay_ms: Annotated[
        int, Facts(Kind.INT, "How long the answer to a failed login is held back.", low=0)
    ] = 100

    def __repr__(self) -> str:
        return masked_repr(self)


class SecuritySettings(ListenerSettings, frozen=True, kw_only=True):
    security_inter_broker_protocol: Annotated[
        str,
        Facts(
            Kind.STRING, "Instead of `inter.broker.listener.name`, the listener that has this name.", choices=PROTOCOLS
        ),
    ] = "PLAINTEXT"
    sasl_mechanism_inter_broker_protocol: Annotated[
        Text, Facts(Kind.STRING, "How brokers log in to each other. Without it, the first enabled.", choices=MECHANISMS)
    ] = None
    initial_user_name: Annotated[
        Text, Facts(Kind.STRING, "A SCRAM user that is created at start, if it does not exist. Ottla's own setting.")
    ] = None
    initial_user_password: Annotated[
        Text, Facts(Kind.PASSWORD, "The password that it is created with. Ottla's own setting.")
    ] = None
    authorizer_class_name: Annotated[
        Text,
        Facts(Kind.STRING, "Turns ACLs on. Each of the names that Kafka has had means the same.", choices=_AUTHORIZERS),
    ] = None
    super_users: Annotated[
        Text, Facts(Kind.STRING, "Those whom ACLs do not restrict, as in `User:admin;User:broker`.")
    ] = None
    allow_everyone_if_no_acl_found: Annotated[
        bool, Facts(Kind.BOOLEAN, "Whether a resource that has no ACL at all is open to every user.")
    ] = False
    allow_unprotected_start: Annotated[
        bool, Facts(Kind.BOOLEAN, "Whether a broker may start without the ACLs or logins it had. Ottla's own setting.")
    ] = False

    zookeeper_digest_username: Annotated[
        Text, Facts(Kind.STRING, "The name for ZooKeeper's `digest` authentication. Ottla's own setting.")
    ] = None
    zookeeper_digest_password: Annotated[Text, Facts(Kind.PASSWORD, "Its password. Ottla's own setting.")] = None
    zookeeper_set_acl: Annotated[
        bool, Facts(Kind.BOOLEAN, "Whether the cluster's nodes are closed to all but that name.")
    ] = False
    zookeeper_ssl_client_enable: Annotated[bool, Facts(Kind.BOOLEAN, "Whether ZooKeeper is reached by TLS.")] = False
    zookeeper_ssl_keystore_location: Annotated[
        Text, Facts(Kind.STRING, "A PEM or PKCS#12 file with the key and certificate to show to ZooKeeper.")
    ] = None
    zookeeper_ssl_keystore_password: Annotated[Text, Facts(Kind.PASSWORD, "Its password.")] = None
    zookeeper_ssl_truststore_location: Annotated[
        Text, Facts(Kind.STRING, "A PEM or PKCS#12 file of the authorities that vouch for ZooKeeper.")
    ] = None
    zookeeper_ssl_truststore_password: Annotated[Text, Facts(Kind.PASSWORD, "Its password.")] = None
    zookeeper_ssl_endpoint_identification_algorithm: Annotated[
        str,
        Facts(
            Kind.STRING,
            "Unless it is empty, ZooKeeper's certificate must be for its name in `zookeeper.connect`.",
            choices=("https", "HTTPS", ""),
        ),
    ] = "HTTPS"

    listener_overrides: tuple[ListenerOverride, ...] = ()  # Not one setting, but all that begin with listener.name.

    @property
    def super_user_principals(self) -> frozenset[str]:
        return frozenset(item for part in (self.super_users or "").split(";") if (item := part.strip()))

    def of_listener(self, name: str, mechanism: str = "") -> ListenerSettings:
        """What is set for the mechanism beats what is set for the listener, which beats what is set for all."""
        values = {attribute: getattr(self, attribute) for attribute in ListenerSettings.__struct_fields__}
        for level in ("", mechanism):
            own = (one for one in self.listener_overrides if (one.listener, one.mechanism) == (name, level))
            values |= {one.key.replace(".", "_"): one.value for one in own}
        return ListenerSettings(**values)

    def inter_broker_mechanism(self, listener: str) -> str:
        return self.sasl_mechanism_inter_broker_protocol or self.of_listener(listener).sasl_enabled_mechanisms[0]
