"""Settings for a broker with a listener of each protocol, and logins, users and ACLs over a `Wire`."""

import os
import ssl
from pathlib import Path

from ottla.net.sasl.scram import PLAIN, SCRAM_BY_NAME, SCRAMS, ScramClient
from ottla.protocol import apis
from ottla.protocol.messages.acls import AclCreation, AclFilter, CreateAclsRequest, DeleteAclsRequest
from ottla.protocol.messages.sasl import SaslAuthenticateRequest, SaslHandshakeRequest
from ottla.protocol.messages.scram_credentials import AlterUserScramCredentialsRequest, CredentialUpsertion
from ottla.protocol.operations import CLUSTER_NAME, Operation, PatternType, PermissionType, ResourceType
from tests.support.certificates import Authority
from tests.support.wire import Wire

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
PLAIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"


def password_of(user):
    return f"{user}-secret"


def jaas(mechanism, user):
    module = PLAIN_MODULE if mechanism == PLAIN else SCRAM_MODULE
    return f'{module} required username="{user}" password="{password_of(user)}";'


class Keys:
    """Files from one authority: its own certificate, a broker's, and one for the client `CN=carol`."""

    def __init__(self, folder: Path):
        self.authority = Authority()
        self.trust = self.authority.save(folder / "ca.pem")
        self.broker = self.authority.issue().save_pem(folder / "broker.pem")
        self.client = self.authority.issue("CN=carol").save_pem(folder / "carol.pem")


def secured(keys, listed_users=("admin", "alice"), ports=(0, 0, 0, 0)):
    """For Ottla and Kafka alike. The PLAINTEXT listener is for setting up, so its ANONYMOUS is a super user."""
    listed = " ".join(f'user_{user}="{password_of(user)}"' for user in listed_users)
    settings = {
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in zip(PROTOCOLS, ports, strict=True)),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys.broker,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys.trust,
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "connection.failed.authentication.delay.ms": 0,
        "authorizer.class.name": AUTHORIZER,
        "super.users": "User:ANONYMOUS;User:admin",
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
    }
    for listener in ("sasl_plaintext", "sasl_ssl"):
        settings[f"listener.name.{listener}.plain.sasl.jaas.config"] = f"{PLAIN_MODULE} required {listed};"
        for scram in SCRAMS:
            settings[f"listener.name.{listener}.{scram.name.lower()}.sasl.jaas.config"] = f"{SCRAM_MODULE} required;"
    return settings


def port_of(broker, listener):
    """Of a ThreadBroker."""
    return next(one.port for one in broker.broker.listeners.bound if one.name == listener)


def tls_wire(port, keys, identity=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(keys.trust)
    if identity:
        context.load_cert_chain(identity)
    wire = Wire(port)
    wire.socket = context.wrap_socket(wire.socket, server_hostname="localhost")
    return wire


def log_in(wire, user, mechanism=PLAIN, password=None):
    """Returns the last response."""
    password = password or password_of(user)
    if (offer := wire.call(apis.SASL_HANDSHAKE, SaslHandshakeRequest(mechanism))).error_code:
        return offer

    def trade(token):
        return wire.call(apis.SASL_AUTHENTICATE, SaslAuthenticateRequest(token))

    if mechanism == PLAIN:
        return trade(f"\0{user}\0{password}".encode())
    client = ScramClient(scram := SCRAM_BY_NAME[mechanism], user, "nonce")
    last = trade(
        client.final(scram.salted_password(password, *client.read_challenge(trade(client.first()).auth_bytes)))
    )
    if not last.error_code:
        client.check_server(last.auth_bytes)
    return last


def upsertion(user, scram, password=None):
    salt = os.urandom(16)
    salted_password = scram.salted_password(password or password_of(user), salt, 4096)
    return CredentialUpsertion(user, scram.number, 4096, salt, salted_password)


def create_user(wire, user, scrams=SCRAMS, password=None):
    for scram in scrams:  # Kafka takes one of a user's at a time.
        request = AlterUserScramCredentialsRequest(upsertions=[upsertion(user, scram, password)])
        (result,) = wire.call(apis.ALTER_USER_SCRAM_CREDENTIALS, request).results
        assert not result.error_code, result


def acl(user, rule, host="*"):
    """`rule` is like `Read topic orders`, `deny All group g`, `Write topic prefix-*` or `Alter cluster`."""
    permission = PermissionType.DENY if rule.startswith("deny ") else PermissionType.ALLOW
    verb, kind, name = [*rule.removeprefix("deny ").split(), CLUSTER_NAME][:3]
    operation = next(one for one in Operation if one.name.replace("_", "") == verb.upper())
    is_prefix = name != "*" and name.endswith("*")
    pattern = (name[:-1], PatternType.PREFIXED) if is_prefix else (name, PatternType.LITERAL)
    return AclCreation(ResourceType[kind.upper()], *pattern, f"User:{user}", host, operation, permission)


def grant(wire, user, *rules):
    results = wire.call(apis.CREATE_ACLS, CreateAclsRequest([acl(user, rule) for rule in rules])).results
    assert not any(result.error_code for result in results), results


def any_acl(**fields):
    everything = dict.fromkeys(("resource_type_filter", "pattern_type_filter", "operation", "permission_type"), 1)
    return everything | fields


def revoke_all(wire, user):
    request = DeleteAclsRequest([AclFilter(**any_acl(principal_filter=f"User:{user}"))])
    assert not wire.call(apis.DELETE_ACLS, request).filter_results[0].error_code
