"""What our own client must do against any broker with the settings of `secured`, be it Ottla or Kafka."""

import pytest

from ottla import Admin, Consumer, Producer
from ottla.client.errors import AuthenticationFailed, ProtocolMismatch, UntrustedCertificate
from ottla.net.sasl.scram import MECHANISMS
from tests.support.security import password_of

WAYS = [("SSL", None), *(("SASL_PLAINTEXT", one) for one in MECHANISMS), *(("SASL_SSL", one) for one in MECHANISMS)]


def options_for(keys, protocol, mechanism="PLAIN", user="alice"):
    options = {"security_protocol": protocol}
    if protocol.endswith("SSL"):
        options |= {"ssl_truststore_location": keys.trust}
    if protocol == "SSL":
        options |= {"ssl_keystore_location": keys.client}
    elif protocol != "PLAINTEXT":
        options |= {"sasl_mechanism": mechanism, "sasl_username": user, "sasl_password": password_of(user)}
    return options


def round_trip(address, topic, options):
    with Producer(address, **options) as producer:
        producer.send(topic, b"hello")
    with Consumer(address, topic, group_id=topic, auto_offset_reset="earliest", **options) as consumer:
        assert next(iter(consumer)).value == b"hello"


def check_refusals(keys, ports):
    """Each is final: with a retry it would end as TimedOut."""
    good = {protocol: options_for(keys, protocol) for protocol in ports}
    scram = options_for(keys, "SASL_SSL", "SCRAM-SHA-512")
    for listener, options, kind, message in [
        ("SASL_SSL", good["SASL_SSL"] | {"sasl_password": "hunter2"}, AuthenticationFailed, "refused the user 'alice'"),
        ("SASL_SSL", scram | {"sasl_password": "hunter2"}, AuthenticationFailed, "Check the name and the password"),
        ("SSL", good["SSL"] | {"ssl_truststore_location": keys.client}, UntrustedCertificate, "Set ssl.truststore"),
        ("SSL", good["SSL"] | {"ssl_keystore_location": None}, UntrustedCertificate, "wants a client certificate"),
        ("SSL", good["PLAINTEXT"], ProtocolMismatch, "uses TLS"),
        ("PLAINTEXT", good["SSL"], ProtocolMismatch, "does not use TLS"),
        ("SASL_PLAINTEXT", good["SASL_SSL"], ProtocolMismatch, "does not use TLS"),
        ("PLAINTEXT", good["SASL_PLAINTEXT"], ProtocolMismatch, "does not use SASL"),
        ("SASL_PLAINTEXT", good["PLAINTEXT"], ProtocolMismatch, "wants a login.* to SASL_PLAINTEXT.*SCRAM-SHA-256"),
        ("SASL_SSL", good["SSL"], ProtocolMismatch, "wants a login.* to SASL_SSL"),
    ]:
        address = f"127.0.0.1:{ports[listener]}"
        with (
            Admin(address, default_api_timeout_ms=15_000, **options) as admin,
            pytest.raises(kind, match=message) as caught,
        ):
            admin.list_topics()
        assert type(caught.value) is kind
        assert "hunter2" not in str(caught.value)
