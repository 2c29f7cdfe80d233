"""Options, from keywords and from a properties file."""

import pytest

from ottla.client.config import ClientConfig, ClientOptions
from ottla.client.connection import parse_addresses
from ottla.client.consumer.config import ConsumerConfig, ConsumerOptions
from ottla.client.errors import InvalidUse
from ottla.client.options import resolve
from ottla.client.producer.config import ProducerConfig, ProducerOptions


@pytest.mark.parametrize(
    ("config", "keywords"),
    [(ClientConfig, ClientOptions), (ProducerConfig, ProducerOptions), (ConsumerConfig, ConsumerOptions)],
)
def test_typed_keywords_are_the_options(config, keywords):
    own_parameters = {"bootstrap_servers", "key_serializer", "value_serializer"}
    own_parameters |= {"key_deserializer", "value_deserializer"}
    assert set(keywords.__annotations__) - {"config_file"} == set(config.__struct_fields__) - own_parameters


def test_an_address_may_have_a_listeners_name():
    text = "a:1, PLAINTEXT://b:2,sasl_ssl://[::1]:3,MY-OWN://10.0.0.1:4"
    assert parse_addresses(text) == [("a", 1), ("b", 2), ("::1", 3), ("10.0.0.1", 4)]


@pytest.mark.parametrize("text", ["http://a:9092", "HTTPS://a", "a:1,http://b:2/"])
def test_a_web_address_is_refused(text):
    with pytest.raises(InvalidUse, match="is a web address"):
        parse_addresses(text)


@pytest.mark.parametrize(
    "text", ["", "a", "a:0", "a:65536", "[]:1", "SSL://:1", "SSL://a", "a:1/b", "a:1 b:2", "u@a:1"]
)
def test_what_is_no_address_is_refused(text):
    with pytest.raises(InvalidUse, match="Write each as host:port"):
        parse_addresses(text)


def test_keywords_win_over_the_file(tmp_path):
    file = tmp_path / "client.properties"
    file.write_bytes(
        b"\xef\xbb\xbfbootstrap.servers=a:1\r\n\r\nlinger.ms = 7\r\nbatch.size:9\r\ncompression.type=LZ4\r\ngroup.id=g"
    )
    config = resolve(ProducerConfig, None, {"config_file": file, "batch_size": 3})
    assert (config.bootstrap_servers, config.linger_ms, config.batch_size) == ("a:1", 7, 3)
    assert config.compression_type == "lz4"


def test_bad_value_in_a_file_is_refused_with_its_line(tmp_path):
    file = tmp_path / "client.properties"
    file.write_text("# mine\nlinger.ms=soon\n")
    with pytest.raises(InvalidUse, match=r"line 2: linger.ms=soon: it must be int"):
        resolve(ProducerConfig, "a:1", {"config_file": file})


def test_misspelt_key_in_a_file_is_reported(tmp_path, caplog):
    file = tmp_path / "client.properties"
    file.write_text("lingr.ms=5\n")
    resolve(ProducerConfig, "a:1", {"config_file": file})
    assert "line 1: lingr.ms is ignored. Did you mean linger.ms?" in caplog.text


@pytest.mark.parametrize(
    ("servers", "options", "message"),
    [
        (None, {}, "no broker was named"),
        (9092, {}, "bootstrap_servers=9092: it must be str"),
        ("a:1", {"linger.ms": 1}, "Did you mean linger_ms?"),
        ("a:1", {"linger_ms": -1}, "linger_ms=-1: it must be int >= 0"),
        ("a:1", {"compression_type": "zip"}, "it must be one of .*gzip"),
    ],
)
def test_mistake_is_refused_with_its_remedy(servers, options, message):
    with pytest.raises(InvalidUse, match=message):
        resolve(ProducerConfig, servers, options)
