"""Logins over the wire, and the users that they are checked against."""

import base64
import logging

import pytest
from msgspec.structs import replace

from ottla.broker.security import passwords
from ottla.net.sasl.scram import MECHANISMS, SCRAMS, BadToken, ScramClient, ScramServer
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_configs import BROKER, ConfigResource, DescribeConfigsRequest
from ottla.protocol.messages.metadata import MetadataRequest
from ottla.protocol.messages.sasl import SaslAuthenticateRequest, SaslHandshakeRequest
from ottla.protocol.messages.scram_credentials import (
    AlterUserScramCredentialsRequest,
    CredentialDeletion,
    DescribeUserScramCredentialsRequest,
    UserName,
)
from tests.support.security import create_user, log_in, port_of, upsertion

SHA_256, SHA_512 = SCRAMS
FAILED = ErrorCode.SASL_AUTHENTICATION_FAILED


def is_served(wire):
    try:
        return bool(wire.call(apis.METADATA, MetadataRequest()).brokers)
    except ConnectionError:
        return False


def alter(wire, *deletions, upsertions=()):
    request = AlterUserScramCredentialsRequest(list(deletions), list(upsertions))
    return {one.user: one.error_code for one in wire.call(apis.ALTER_USER_SCRAM_CREDENTIALS, request).results}


def describe(wire, *names):
    request = DescribeUserScramCredentialsRequest([UserName(name) for name in names])
    results = wire.call(apis.DESCRIBE_USER_SCRAM_CREDENTIALS, request).results
    return {one.user: one.error_code or [info.mechanism for info in one.credential_infos] for one in results}


def test_both_sides_reproduce_the_example_of_rfc_7677():
    client = ScramClient(SHA_256, "user", "rOprNGfwEbeRWgbNEkqO")
    server, salt = ScramServer(SHA_256, client.first()), base64.b64decode("W22ZaJ0SNY7soEsUEjb6gQ==")
    challenge = server.challenge(salt, 4096, "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0")
    final = client.final(hashed := SHA_256.salted_password("pencil", *client.read_challenge(challenge)))
    assert final.endswith(b",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=")
    assert server.final(final, SHA_256.keys(hashed)) == b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
    with pytest.raises(BadToken, match="cannot prove"):
        client.check_server(b"v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=")
    with pytest.raises(BadToken, match="another login"):
        server.final(final.replace(b"$k0", b"$k1"), SHA_256.keys(hashed))


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_stored_user_logs_in_and_is_told_the_addresses_of_that_listener(broker, admin, dial, mechanism):
    create_user(admin, "b=o,b\u00e9", password="p\u00e4ss word")
    wire = dial(broker)
    assert not log_in(wire, "b=o,b\u00e9", mechanism, "p\u00e4ss word").error_code
    assert wire.call(apis.METADATA, MetadataRequest()).brokers[0].port == port_of(broker, "SASL_PLAINTEXT")
    assert log_in(wire, "alice").error_code == ErrorCode.ILLEGAL_SASL_STATE


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_an_unknown_user_is_told_the_same_as_one_with_a_wrong_password(broker, admin, dial, mechanism, caplog):
    create_user(admin, "bob")
    answers = []
    for user in ("bob", "alice", "hunter2"):
        answers.append(log_in(wire := dial(broker), user, mechanism, "hunter3"))
        assert wire.is_closed_by_broker()
    assert (answers[0].error_code, answers[1:]) == (FAILED, [answers[0]] * 2)
    assert "hunter" not in caplog.text


def test_an_unknown_user_has_a_salt_like_any_other_which_outlasts_a_restart(start_broker, dial):
    def challenge(user):
        (wire := dial(broker)).call(apis.SASL_HANDSHAKE, SaslHandshakeRequest(SHA_256.name))
        client = ScramClient(SHA_256, user, "nonce")
        return client.read_challenge(
            wire.call(apis.SASL_AUTHENTICATE, SaslAuthenticateRequest(client.first())).auth_bytes
        )

    broker = start_broker()
    alter(broker.connect(), upsertions=[replace(upsertion("bob", SHA_256), iterations=5000)])
    challenges = [challenge(user) for user in ("bob", "nobody", "no one")]
    assert {(len(salt), iterations) for salt, iterations in challenges} == {(16, 5000)}
    assert len(set(challenges)) == 3
    broker.restart()
    assert challenge("nobody") == challenges[1]


def test_after_a_handshake_of_version_0_the_tokens_are_bare_frames(broker, admin, dial):
    def begin(mechanism):
        wire = dial(broker)
        assert not wire.call(apis.SASL_HANDSHAKE, SaslHandshakeRequest(mechanism), 0).error_code
        return wire

    def trade(wire, token):
        wire.socket.sendall(len(token).to_bytes(4) + token)
        return wire.read_frame()

    create_user(admin, "bob")
    wire, client = begin(SHA_512.name), ScramClient(SHA_512, "bob", "nonce")
    hashed = SHA_512.salted_password("bob-secret", *client.read_challenge(trade(wire, client.first())))
    client.check_server(trade(wire, client.final(hashed)))
    assert is_served(wire)
    wire = begin("PLAIN")
    assert trade(wire, b"\0alice\0alice-secret") == b""
    assert is_served(wire)
    with pytest.raises(ConnectionError):
        trade(begin("PLAIN"), b"\0alice\0wrong")


@pytest.mark.parametrize("mechanism", MECHANISMS[:2])
def test_a_bad_token_ends_the_connection(broker, dial, mechanism):
    for token in (b"", b"\xff", b"\0nobody\0", b"admin\0alice\0alice-secret", b"n,a=admin,n=bob,r=x", b"n,," * 9000):
        (wire := dial(broker)).call(apis.SASL_HANDSHAKE, SaslHandshakeRequest(mechanism))
        assert wire.call(apis.SASL_AUTHENTICATE, SaslAuthenticateRequest(token)).error_code == FAILED
        assert wire.is_closed_by_broker()


def test_half_a_login_is_no_login(broker, dial):
    (wire := dial(broker)).call(apis.SASL_HANDSHAKE, SaslHandshakeRequest(SHA_256.name))
    wire.call(apis.SASL_AUTHENTICATE, SaslAuthenticateRequest(b"n,,n=admin,r=x"))
    assert not is_served(wire)


def test_a_mechanism_that_is_not_offered_gets_the_list(broker, dial):
    offer = log_in(wire := dial(broker), "alice", "GSSAPI")
    assert (offer.error_code, offer.mechanisms) == (ErrorCode.UNSUPPORTED_SASL_MECHANISM, list(MECHANISMS))
    assert wire.is_closed_by_broker()


def test_the_answer_to_a_failed_login_is_held_back(start_broker, dial, caplog):
    broker = start_broker({"connection.failed.authentication.delay.ms": 60_000})
    (wire := dial(broker)).call(apis.SASL_HANDSHAKE, SaslHandshakeRequest("PLAIN"))
    wire.send(apis.SASL_AUTHENTICATE, SaslAuthenticateRequest(b"\0alice\0wrong"))
    assert is_served(dial(broker, "alice"))
    assert ("wrong PLAIN password for alice" in caplog.text, wire.has_reply()) == (True, False)
    broker.skip_clock(60_000)
    assert wire.receive().error_code == FAILED


def test_a_login_that_would_wait_behind_too_many_gets_no_verdict(broker, admin, dial, monkeypatch):
    create_user(admin, "bob")
    monkeypatch.setattr(passwords, "MAX_WAITING_LOGINS", 0)
    with pytest.raises(ConnectionError):
        log_in(dial(broker), "bob")


def test_a_session_ends_unless_the_same_user_logs_in_again(start_broker, dial):
    broker = start_broker({"listener.name.sasl_plaintext.plain.connections.max.reauth.ms": 200_000})
    create_user(admin := broker.connect(), "bob")
    renewed, lapsed, turncoat, deleted = (dial(broker, user) for user in ("admin", "admin", "alice", "bob"))
    assert log_in(unlimited := dial(broker), "bob", SHA_256.name).session_lifetime_ms == 0
    alter(admin, CredentialDeletion("bob", 1), CredentialDeletion("bob", 2))
    broker.skip_clock(150_000)
    assert log_in(renewed, "admin").session_lifetime_ms == 200_000
    assert (log_in(turncoat, "admin").error_code, log_in(deleted, "bob").error_code) == (FAILED, FAILED)
    broker.skip_clock(60_000)
    assert [is_served(wire) for wire in (renewed, unlimited, lapsed, turncoat, deleted)] == [True] * 2 + [False] * 3


def test_a_user_takes_all_of_its_changes_or_none(admin):
    good = upsertion("fay", SHA_256)
    faults = {"few": {"iterations": 4095}, "many": {"iterations": 16385}, "short": {"salted_password": b"x"}, "": {}}
    bad = [replace(good, name=name, **fault) for name, fault in faults.items()]
    twice, odd = [replace(good, name="twice")] * 2, replace(good, name="odd", mechanism=3)
    codes = alter(
        admin, CredentialDeletion("half", 2), upsertions=[good, *bad, *twice, odd, replace(good, name="half")]
    )
    assert codes == {"fay": 0, **dict.fromkeys(faults, 93), "twice": 92, "odd": 33, "half": 91}
    assert describe(admin, "fay", "half", "odd", "odd") == {"fay": [1], "half": 91, "odd": 92}
    assert alter(admin, CredentialDeletion("fay", 1)) == {"fay": 0}
    assert "fay" not in describe(admin)


def test_the_first_user_comes_from_the_settings_and_keeps_a_later_password(start_broker, dial):
    broker = start_broker({"initial.user.name": "root", "initial.user.password": "first"})
    assert [log_in(dial(broker), "root", mechanism, "first").error_code for mechanism in MECHANISMS] == [0] * 3
    create_user(broker.connect(), "root", password="second")
    broker.restart()
    assert [log_in(dial(broker), "root", "PLAIN", word).error_code for word in ("first", "second")] == [FAILED, 0]


def test_no_secret_is_described_or_logged(start_broker, keys, caplog):
    secrets = {"initial.user.password": "one-secret", "listener.name.ssl.ssl.key.password": "another-secret"}
    with caplog.at_level(logging.DEBUG):
        broker = start_broker({"initial.user.name": "root", **secrets})
    request = DescribeConfigsRequest([ConfigResource(BROKER, "1")], True, True)
    configs = {one.name: one for one in broker.connect().call(apis.DESCRIBE_CONFIGS, request).results[0].configs}
    assert all(configs[key].is_sensitive for key in (*secrets, "listener.name.sasl_ssl.plain.sasl.jaas.config"))
    assert configs["listener.name.ssl.ssl.client.auth"].value == "required"
    assert "-secret" not in f"{configs} {broker.broker.services.settings} {caplog.text}"
