"""Which addresses a broker binds and advertises."""

import pytest

from ottla.broker.settings import Listener, SettingsError, load_settings, parse_settings

MAP = "listener.security.protocol.map"


@pytest.mark.parametrize(
    ("address", "host", "is_wildcard"),
    [
        ("", "", True),
        ("0.0.0.0", "0.0.0.0", True),
        ("[::]", "::", True),
        ("[::1]", "::1", False),
        ("kafka_1.example", "kafka_1.example", False),
    ],
)
def test_host_is_read_and_written_back(address: str, host: str, is_wildcard: bool) -> None:
    (listener,) = parse_settings({"listeners": f"plaintext://{address}:9092"})[0].listeners
    assert (listener, listener.is_wildcard) == (Listener("PLAINTEXT", host, 9092), is_wildcard)
    assert str(listener) == f"PLAINTEXT://{address}:9092"


def test_named_listeners_may_each_take_a_free_port() -> None:
    settings, warnings = parse_settings({"listeners": "IN://:0, OUT://:0", MAP: "in:plaintext,OUT:PLAINTEXT"})
    assert settings.listeners == (Listener("IN", "", 0), Listener("OUT", "", 0))
    assert (settings.inter_broker_listener_name, warnings) == ("IN", [])


def test_a_listener_has_the_protocol_of_its_name_unless_the_map_gives_another() -> None:
    settings, _ = parse_settings({"listeners": "SSL://:1,B://:2", MAP: "B:SASL_PLAINTEXT"})
    assert [listener.protocol for listener in settings.listeners] == ["SSL", "SASL_PLAINTEXT"]
    assert parse_settings({MAP: "PLAINTEXT:SSL"})[0].listeners[0].protocol == "SSL"


def test_ipv4_and_ipv6_may_share_a_port() -> None:
    settings, _ = parse_settings({"listeners": "PLAINTEXT://0.0.0.0:1,SIX://[::1]:1", MAP: "SIX:PLAINTEXT"})
    assert [listener.host for listener in settings.listeners] == ["0.0.0.0", "::1"]


def test_port_option_skips_the_controller_and_keeps_a_mapped_port() -> None:
    overrides = [
        "listeners=CONTROLLER://:9093,PLAINTEXT://:9092",
        "controller.listener.names=CONTROLLER",
        "advertised.listeners=PLAINTEXT://proxy:443",
    ]
    settings, _ = load_settings(None, overrides=overrides, port=7000)
    assert settings.listeners == (Listener("PLAINTEXT", "", 7000),)
    assert settings.advertised_listeners == (Listener("PLAINTEXT", "proxy", 443),)


def test_advertising_a_name_while_on_loopback_gets_a_warning() -> None:
    _, (warning,) = parse_settings({"advertised.listeners": "PLAINTEXT://kafka.example:9092"})
    assert "listens on 127.0.0.1 only" in warning


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"listeners": "localhost:9092"}, "is not NAME://host:port"),
        ({"listeners": "PLAINTEXT://:99999"}, "no port 99999"),
        ({"listeners": "PLAINTEXT://:1,PLAINTEXT://:2"}, "two listeners are named PLAINTEXT"),
        ({"listeners": "PLAINTEXT://:1,B://localhost:1", MAP: "B:PLAINTEXT"}, "both use port 1"),
        ({"listeners": "B://:1"}, "Add B:PLAINTEXT"),
        ({"listeners": "C://:1", "controller.listener.names": "C"}, "no listener for clients"),
        ({MAP: "B=PLAINTEXT"}, "not a listener's name and a protocol"),
        ({"advertised.listeners": "SASL_SSL://a:1"}, "no listener is named SASL_SSL"),
        ({"advertised.listeners": "PLAINTEXT://0.0.0.0:9092"}, "cannot dial 0.0.0.0"),
        ({"advertised.listeners": "B://a:1"}, "no listener is named B"),
        ({"inter.broker.listener.name": "B"}, "Use one of PLAINTEXT"),
    ],
)
def test_unusable_listener_stops_the_start(values: dict[str, str], message: str) -> None:
    with pytest.raises(SettingsError, match=message):
        parse_settings(values)
