"""What happens to keys that are not Ottla's settings."""

import pytest

from ottla.broker.settings import Settings, SettingsError, parse_settings
from ottla.broker.settings.foreign import IGNORED
from ottla.broker.settings.table import broker_rows


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("num.partition", "Did you mean num.partitions?"),
        ("KAFKA_LOG_DIRS", "Did you mean log.dirs?"),
        ("authorizer.class", "Did you mean authorizer.class.name?"),
        ("retention.ms", "It is a topic's setting; the broker's default for it is log.retention.ms."),
        ("zzz", "docs/configuration.md lists the settings."),
    ],
)
def test_unknown_key_gets_a_warning_with_the_nearest_name(key: str, advice: str) -> None:
    assert parse_settings({key: "3"}) == (Settings(), [f"unknown setting {key} is ignored. {advice}"])


def test_unused_security_keys_are_listed_without_their_values() -> None:
    _, warnings = parse_settings({"ssl.keystore.password": "hunter2", "super.users": "User:admin"})
    assert warnings == [
        "These settings have no effect, because every listener is PLAINTEXT: ssl.keystore.password.",
        "super.users has no effect, and everyone may do everything: authorizer.class.name is not set.",
    ]


def test_no_setting_is_also_listed_as_having_no_effect() -> None:
    assert [key for key in broker_rows() if any(group.covers(key) for group in IGNORED)] == []


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("ssl.cipher.suites", "TLS_AES_256_GCM_SHA384", "cipher suites"),
        ("listener.name.a.plain.sasl.server.callback.handler.class", "example.Ldap", "a custom check of passwords"),
        ("create.topic.policy.class.name", "example.Policy", "a policy on new topics"),
        ("max.connection.creation.rate", "10", "rate of new connections"),
        ("listener.name.plaintext.max.connections", "10", "limit per listener"),
        ("controller.quorum.voters", "1@a:9093,2@b:9093", "no KRaft quorum.*zookeeper.connect"),
        ("controller.quorum.bootstrap.servers", "a:9093,b:9093", "no KRaft quorum.*zookeeper.connect"),
        ("zookeeper.ssl.crl.enable", "true", "revoked certificates"),
        ("process.roles", "controller", "no separate controller"),
        ("process.roles", "borker", "no such role"),
    ],
)
def test_request_for_what_ottla_does_not_give_stops_the_start(key: str, value: str, message: str) -> None:
    with pytest.raises(SettingsError, match=f"^{key}={value}: .*{message}"):
        parse_settings({key: value})


def test_protection_that_is_switched_off_is_accepted() -> None:
    values = {"ssl.cipher.suites": "", "security.protocol": "plaintext", "max.connection.creation.rate": "2147483647"}
    assert parse_settings(values) == (Settings(), [])


def test_broker_that_expects_a_separate_controller_is_told_that_it_runs_alone() -> None:
    _, (warning,) = parse_settings({"process.roles": "broker", "controller.quorum.voters": "1@a:9093"})
    assert "runs on its own" in warning
