"""Settings from `KAFKA_*` variables."""

import pytest

from ottla.broker.settings import Settings, SettingsError, load_settings
from ottla.broker.settings.environment import read_environment
from ottla.broker.settings.table import broker_rows
from ottla.broker.startup_topics import read_startup_topics
from ottla.metadata.topics import TopicPlan


def addresses(environ, **options):
    settings, warnings = load_settings(None, environ=environ, **options)
    assert not warnings
    return ",".join(map(str, settings.listeners)), ",".join(map(str, settings.advertised_listeners))


@pytest.mark.parametrize("prefix", ["KAFKA_", "KAFKA_CFG_"])
def test_every_setting_has_a_variable(prefix):
    environ = {prefix + key.upper().replace(".", "_"): "x" for key in broker_rows()}
    assert {entry.key for entry in read_environment(environ)} == set(broker_rows())


def test_underscores_spell_dots_underscores_and_dashes():
    (entry,) = read_environment({"KAFKA_A_B__C___D": " v\r"})
    assert (entry.key, entry.value, entry.origin) == ("a.b_c-d", "v", "KAFKA_A_B__C___D")


def test_the_file_yields_to_variables_and_they_to_options(tmp_path):
    file = tmp_path / "server.properties"
    file.write_text("num.partitions=2\nbroker.id=2\nbroker.rack=file\nlog.dirs=/file\nmax.connections=2\n")
    environ = {"KAFKA_NUM_PARTITIONS": "3", "KAFKA_NODE_ID": "3", "KAFKA_BROKER_RACK": "", "KAFKA_LOG_DIRS": "/env"}
    environ |= {"KAFKA_MAX_CONNECTIONS": "3", "KAFKA_CFG_MAX_CONNECTIONS": "4"}
    settings, (warning,) = load_settings(file, environ=environ, overrides=["num.partitions=5"], data_dir="/flag")
    assert (settings.broker_rack, settings.broker_id, settings.max_connections) == ("file", 3, 4)
    assert (settings.num_partitions, settings.log_dirs) == (5, ("/flag",))
    assert warning == "KAFKA_CFG_MAX_CONNECTIONS: max.connections replaces the value given at KAFKA_MAX_CONNECTIONS."


def test_variables_that_are_not_settings_do_nothing():
    names = "HEAP_OPTS OPTS HOME VERSION JMX_PORT LOG4J_LOGGERS KRAFT_CLUSTER_ID SECURITY_PROTOCOL CREATE_TOPICS"
    environ = {f"KAFKA_{name}": "x" for name in names.split()} | {"PATH": "/bin", "NUM_PARTITIONS": "9"}
    for service in ("KAFKA", "KAFKA_0", "KAFKA_ADVERTISED", "KAFKA_CFG"):
        environ |= {f"{service}_{name}": "tcp://10.0.0.1:9092" for name in ("PORT", "PORT_9092_TCP")}
        environ |= {f"{service}_PORT_9092_TCP_{name}": "1" for name in ("PROTO", "PORT", "ADDR")}
        environ |= {f"{service}_SERVICE_{name}": "1" for name in ("HOST", "PORT", "PORT_TCP_CLIENT")}
    assert load_settings(None, environ=environ) == (Settings(), [])


def test_a_misspelt_variable_is_named_and_its_value_is_not():
    _, (warning,) = load_settings(None, environ={"KAFKA_NUM_PARTITION": "secret"})
    assert warning == "KAFKA_NUM_PARTITION: unknown setting num.partition is ignored. Did you mean num.partitions?"


@pytest.mark.parametrize(
    ("variables", "bound", "advertised"),
    [
        ("PORT=1", "PLAINTEXT://127.0.0.1:1", ""),
        ("ADVERTISED_HOST_NAME=k", "PLAINTEXT://:9092", "PLAINTEXT://k:9092"),
        ("ADVERTISED_HOST_NAME=k PORT=tcp://10.0.0.1:1", "PLAINTEXT://:9092", "PLAINTEXT://k:9092"),
        ("ADVERTISED_HOST_NAME=::1 ADVERTISED_PORT=2 HOST_NAME=h PORT=1", "PLAINTEXT://h:1", "PLAINTEXT://[::1]:2"),
        ("ADVERTISED_HOST_NAME=k LISTENERS=PLAINTEXT://[::]:1", "PLAINTEXT://[::]:1", "PLAINTEXT://k:1"),
        (
            "ADVERTISED_LISTENERS=PLAINTEXT://k:1,OUT://[::1]:2 LISTENER_SECURITY_PROTOCOL_MAP=OUT:PLAINTEXT",
            "PLAINTEXT://:1,OUT://:2",
            "PLAINTEXT://k:1,OUT://[::1]:2",
        ),
        (
            "ADVERTISED_HOST_NAME=k LISTENERS=PLAINTEXT://:1,CONTROLLER://:2 CONTROLLER_LISTENER_NAMES=CONTROLLER",
            "PLAINTEXT://:1",
            "PLAINTEXT://k:1",
        ),
    ],
)
def test_the_images_shorthands_for_addresses(variables, bound, advertised):
    assert addresses(dict(f"KAFKA_{one}".split("=") for one in variables.split())) == (bound, advertised)


def test_the_advertised_host_follows_the_listeners_in_force():
    environ = {"KAFKA_ADVERTISED_HOST_NAME": "k"}
    assert addresses(environ, port=7) == ("PLAINTEXT://:7", "PLAINTEXT://k:7")
    assert addresses(environ, overrides=["listeners=PLAINTEXT://h:8"]) == ("PLAINTEXT://h:8", "PLAINTEXT://k:8")


@pytest.mark.parametrize(
    ("name", "value"),
    [("NUM_PARTITIONS", "many"), ("PORT", "99999"), ("ADVERTISED_HOST_NAME", "a b"), ("ADVERTISED_LISTENERS", "k:1")],
)
def test_a_bad_value_is_refused_under_its_variables_name(name, value):
    with pytest.raises(SettingsError, match=f"^KAFKA_{name}[:=]"):
        load_settings(None, environ={f"KAFKA_{name}": value})


@pytest.mark.parametrize(
    ("text", "separator"),
    [
        ("a:1:2,b:3:1:compact", ""),
        (" a:1:2, b:3:1:compact,\r\n", ""),
        ("a:1:2\nb:3:1:compact", "$'\\n'"),
        ("a:1:2:]b:3:1:compact", "]"),
    ],
)
def test_topics_to_create(text, separator):
    plans = read_startup_topics({"KAFKA_CREATE_TOPICS": text, "KAFKA_CREATE_TOPICS_SEPARATOR": separator})
    assert plans == [TopicPlan("a", 1, 2), TopicPlan("b", 3, 1, {"cleanup.policy": "compact"})]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a", "not name:partitions:replicas"),
        ("a:1:1:compact,delete", "KAFKA_CREATE_TOPICS_SEPARATOR"),
        ("a/b:1:1", "no topic name"),
        ("a:0:1", "needs 1 to"),
        ("a:1:1:shrink", "cleanup.policy"),
        ("a:1:1,a:2:1", "named twice"),
    ],
)
def test_bad_topics_to_create_are_refused(text, cause):
    with pytest.raises(SettingsError, match=f"^KAFKA_CREATE_TOPICS has .*{cause}"):
        read_startup_topics({"KAFKA_CREATE_TOPICS": text})
