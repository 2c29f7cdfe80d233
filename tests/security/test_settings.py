"""The security settings of a broker, and the mistakes that stop its start."""

import pytest

from ottla.broker.security.gate import Gate
from ottla.broker.settings import Listener, SettingsError, load_settings, parse_settings
from ottla.broker.settings.securing import client_auth, own_login
from ottla.net.sasl.jaas import parse_jaas
from tests.support.brokers import ThreadBroker
from tests.support.security import PLAIN_MODULE, jaas

SASL = {"listeners": "SASL_SSL://localhost:1"}
JAAS = "listener.name.sasl_ssl.plain.sasl.jaas.config"


def test_a_file_written_for_kafka_is_read(tmp_path):
    (file := tmp_path / "server.properties").write_text(
        "listeners=IN://:1,OUT://:2,CONTROLLER://:3\ncontroller.listener.names=CONTROLLER\n"
        "listener.security.protocol.map=IN:SASL_PLAINTEXT,OUT:SSL\ninter.broker.listener.name=IN\n"
        "listener.name.in.sasl.enabled.mechanisms=PLAIN\nssl.keystore.password=a #b ${c}\n"
        f"listener.name.in.plain.sasl.jaas.config={PLAIN_MODULE} required \\\n"
        '   username="admin" \\\n   password="p;w=\\\\"d" \\\n   user_admin="x";\n'
        "listener.name.out.ssl.client.auth=required\nlistener.name.controller.ssl.client.auth=required\n"
    )
    settings, (warning,) = load_settings(file)
    assert settings.listeners == (Listener("IN", "", 1, "SASL_PLAINTEXT"), Listener("OUT", "", 2, "SSL"))
    assert own_login(settings) == ("PLAIN", "admin", 'p;w="d')
    assert [settings.of_listener(name).ssl_client_auth for name in ("IN", "OUT")] == ["none", "required"]
    assert settings.ssl_keystore_password == "a #b ${c}"
    assert "does not open the listener CONTROLLER" in warning


def test_jaas_takes_comments_bare_words_and_either_quotation_mark():
    text = f'{PLAIN_MODULE} Required /* who */ username = ann // and\n password=\'a "b\' user_x=""'
    assert parse_jaas(text) == {"username": "ann", "password": 'a "b', "user_x": ""}


def test_brokers_may_name_their_listener_by_its_protocol():
    values = {"listeners": "PLAINTEXT://:1,SSL://:2", "security.inter.broker.protocol": "SSL"}
    assert parse_settings(values)[0].inter_broker_listener_name == "SSL"


def test_a_sasl_listener_asks_for_certificates_only_by_its_own_setting():
    settings, (warning,) = parse_settings(SASL | {"ssl.client.auth": "required"})
    assert (client_auth(settings, settings.listeners[0]), "does not apply" in warning) == ("none", True)
    settings, _ = parse_settings(SASL | {"listener.name.sasl_ssl.ssl.client.auth": "required"})
    assert client_auth(settings, settings.listeners[0]) == "required"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({JAAS: f'{PLAIN_MODULE} required user_a="hunter2'}, "quotation mark is not closed"),
        ({JAAS: f"{PLAIN_MODULE} required user_a=\u201chunter2\u201d;"}, "curly"),
        ({JAAS: f'{PLAIN_MODULE} user_a="hunter2";'}, "the word `required`"),
        ({JAAS: f'{PLAIN_MODULE} required "hunter2";'}, "not all like"),
        ({JAAS: 'x.Krb5LoginModule required a="hunter2";'}, "Ottla has no other"),
        ({"listener.name.sasl.plain.sasl.jaas.config": jaas("PLAIN", "hunter2")}, "no listener is named SASL"),
        ({"ssl.keystore.key": "-----BEGIN PRIVATE KEY-----hunter2"}, "not a whole PEM key"),
        ({"listener.name.sasl_ssl.ssl.client.auth": "true"}, "none, requested, required"),
        ({"sasl.enabled.mechanisms": "GSSAPI"}, "Use a list of PLAIN"),
        ({"sasl.enabled.mechanisms": ""}, "has no sasl.enabled.mechanisms"),
        ({"sasl.mechanism.inter.broker.protocol": "PLAIN"}, "does not offer"),
        ({"metadata.store.path": "shared.db"}, "no name and password to log in with"),
        ({"security.inter.broker.protocol": "SSL", "inter.broker.listener.name": "SASL_SSL"}, "which is SASL_SSL"),
        ({"authorizer.class.name": "com.example.Authorizer"}, "StandardAuthorizer"),
        ({"super.users": "User:a,User:b"}, "semicolons"),
        ({"super.users": "admin"}, "User:admin"),
        ({"ssl.principal.mapping.rules": "RULE:^CN=.*$/$1/"}, "cannot be read"),
        ({"ssl.principal.mapping.rules": "RULE:^CN=.*$"}, "neither DEFAULT"),
        ({"initial.user.password": "hunter2"}, "initial.user.name is not"),
        ({"zookeeper.set.acl": "true"}, "zookeeper.digest.username is not"),
    ],
)
def test_a_mistake_stops_the_start_and_shows_no_secret(values, message):
    with pytest.raises(SettingsError, match=message) as caught:
        parse_settings(SASL | values)
    assert "hunter2" not in str(caught.value)


def test_only_a_listener_that_admits_strangers_from_afar_is_warned_of(keys, tmp_path, caplog):
    tls = {"ssl.keystore.location": keys.broker, "ssl.truststore.location": keys.trust}
    for protocol, auth, is_open in (
        ("SSL", "requested", True),
        ("SSL", "required", False),
        ("SASL_SSL", "none", False),
    ):
        settings, _ = parse_settings({"listeners": f"{protocol}://:0", "ssl.client.auth": auth, **tls})
        assert Gate(settings, settings.listeners[0], None).admits_strangers == is_open
    with ThreadBroker(
        tmp_path, {"listeners": "PLAINTEXT://127.0.0.1:0,FAR://:0", "listener.security.protocol.map": "FAR:PLAINTEXT"}
    ):
        assert [message.split()[2] for message in caplog.messages if "asks for no login" in message] == ["FAR"]
