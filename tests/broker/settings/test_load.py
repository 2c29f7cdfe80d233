"""Defaults, precedence and bad values of a broker's settings."""

import subprocess
import sys
from pathlib import Path

import pytest

from ottla.broker.settings import Listener, Settings, SettingsError, load_settings, parse_settings

KAFKA_SINGLE_NODE = """
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=/tmp/kraft-combined-logs
num.partitions=1
offsets.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
"""


@pytest.fixture
def kafka_file(tmp_path: Path) -> Path:
    file = tmp_path / "server.properties"
    file.write_text(KAFKA_SINGLE_NODE)
    return file


def test_no_configuration_gives_a_local_broker() -> None:
    settings, warnings = load_settings(None)
    assert (settings, warnings) == (Settings(), [])
    assert settings.listeners == (Listener("PLAINTEXT", "127.0.0.1", 9092),)
    assert (settings.broker_id, settings.log_dirs, settings.advertised_listeners) == (1, ("./ottla-data",), ())
    assert (settings.num_partitions, settings.group_initial_rebalance_delay_ms) == (1, 0)


def test_start_without_a_file_does_not_import_the_file_parser() -> None:
    code = "import sys, ottla.broker.settings as s; s.load_settings(None); sys.exit('javaproperties' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_kafkas_single_node_file_works_without_its_controller_listener(kafka_file: Path) -> None:
    settings, warnings = load_settings(kafka_file)
    assert settings.listeners == (Listener("PLAINTEXT", "", 9092),)
    assert settings.advertised_listeners == (Listener("PLAINTEXT", "localhost", 9092),)
    assert (settings.log_dirs, settings.offsets_topic_replication_factor) == (("/tmp/kraft-combined-logs",), 1)
    assert [warning.partition(": ")[2] for warning in warnings] == [
        "num.network.threads, num.io.threads, socket.send.buffer.bytes.",
        "share.coordinator.state.topic.min.isr.",
    ]


def test_override_beats_the_file_under_either_name(kafka_file: Path) -> None:
    settings, _ = load_settings(kafka_file, overrides=["num.partitions=2", "broker.id = 5", "log.dir=/a=b"])
    assert (settings.num_partitions, settings.broker_id, settings.log_dirs) == (2, 5, ("/a=b",))


def test_data_dir_and_port_beat_overrides(kafka_file: Path) -> None:
    overrides = ["log.dirs=/a", "listeners=PLAINTEXT://0.0.0.0:9092"]
    settings, _ = load_settings(kafka_file, overrides=overrides, data_dir="with, comma", port=7000)
    assert settings.log_dirs == ("with, comma",)
    assert settings.listeners == (Listener("PLAINTEXT", "0.0.0.0", 7000),)
    assert settings.advertised_listeners == (Listener("PLAINTEXT", "localhost", 7000),)


def test_bad_options_are_named() -> None:
    with pytest.raises(SettingsError, match="--override verbose: this is not KEY=VALUE"):
        load_settings(None, overrides=["verbose"])
    with pytest.raises(SettingsError, match=r"--override: num\.partitions=x"):
        load_settings(None, overrides=["num.partitions=x"])
    with pytest.raises(SettingsError, match="--port=70000"):
        load_settings(None, port=70000)
    with pytest.raises(SettingsError, match="--data-dir is empty"):
        load_settings(None, data_dir="")


@pytest.mark.parametrize(
    ("values", "broker_id"),
    [
        ({"broker.id": "0"}, 0),
        ({"node.id": "4"}, 4),
        ({"broker.id": "-1"}, 1),
        ({"broker.id": "-1", "node.id": "4"}, 4),
        ({"broker.id": "4", "node.id": "4"}, 4),
    ],
)
def test_broker_id_has_two_names(values: dict[str, str], broker_id: int) -> None:
    assert parse_settings(values)[0].broker_id == broker_id


def test_log_dirs_beats_log_dir_and_expands_home() -> None:
    settings, _ = parse_settings({"log.dir": "/unused", "log.dirs": "/a , ~/b,"})
    assert settings.log_dirs == ("/a", str(Path.home() / "b"))


def test_values_get_their_types() -> None:
    settings, _ = parse_settings(
        {"delete.topic.enable": "FALSE", "broker.rack": "", "log.cleaner.min.cleanable.ratio": ".25"}
    )
    assert settings.delete_topic_enable is False
    assert (settings.broker_rack, settings.log_cleaner_min_cleanable_ratio) == (None, 0.25)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"broker.id": "1", "node.id": "2"}, "node.id=2: it differs from broker.id=1"),
        ({"broker.id": "-2"}, "too small. Use a whole number from 0, or -1"),
        ({"num.partitions": ""}, "the value is empty"),
        ({"num.partitions": "1_000"}, "not a whole number"),
        ({"num.partitions": "2147483648"}, "larger than 2147483647"),
        ({"num.partitions": "3 # one each"}, "Move the comment"),
        ({"log.segment.bytes": "1GB"}, "not a whole number"),
        ({"log.cleaner.min.cleanable.ratio": "nan"}, "not a number"),
        ({"delete.topic.enable": "yes"}, "Use true or false"),
        ({"compression.type": "GZIP"}, "Use one of producer, uncompressed, gzip"),
        ({"log.retention.hours": "0"}, "-1 for no limit"),
        ({"group.max.session.timeout.ms": "5000"}, r"\(6000\) is above group.max.session.timeout.ms \(5000\)"),
        ({"log.dirs": ""}, "no folder is named"),
        ({"log.dirs": "/a,/b/../a/"}, "named twice"),
        ({"log.dirs": "/a;/b"}, "only a plain comma"),
        ({"log.dirs": '"/a"'}, "quotation marks"),
        ({"log.dirs": "/a # fast disk"}, "Move the comment"),
        ({"log.dirs": "${DATA}/a"}, "does not expand"),
    ],
)
def test_bad_value_stops_the_start(values: dict[str, str], message: str) -> None:
    with pytest.raises(SettingsError, match=message):
        parse_settings(values)
