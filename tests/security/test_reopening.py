"""A broker that was locked down does not come back open because its settings were left out."""

import pytest

from ottla.textfiles.entry import SettingsError
from tests.support.brokers import ThreadBroker
from tests.support.security import create_user, grant


def test_acls_without_an_authorizer_stop_the_start_unless_that_is_allowed(start_broker, caplog):
    grant((broker := start_broker()).connect(), "bob", "Write topic t")
    broker.settings["authorizer.class.name"] = ""
    with pytest.raises(SettingsError, match="unprotected: the cluster has ACLs"):
        broker.restart()
    broker.settings["allow.unprotected.start"] = "true"
    broker.start().connect().create_topic("t")
    assert "starts unprotected" in caplog.text


def test_losing_every_login_stops_each_start(start_broker):
    broker = start_broker()
    settings, broker.settings = broker.settings, {}
    for _ in range(2):
        with pytest.raises(SettingsError, match=r"unprotected: its listener \w+ is gone"):
            broker.restart()
    broker.settings = settings
    broker.start().connect().create_topic("t")


def test_users_created_ahead_of_a_sasl_listener_only_warn(tmp_path, caplog):
    with ThreadBroker(tmp_path) as broker:
        create_user(broker.connect(), "bob")
        broker.restart()
    assert "has users, but no listener" in caplog.text
