"""The console that starts with a broker, each broker's metrics port, and logs as JSON."""

import json
import re
import socket
from contextlib import nullcontext, suppress

import psutil
import pytest

from ottla.broker.settings import parse_settings
from ottla.cli import companion
from ottla.cli.cluster.folder import ClusterError, ClusterFolder
from ottla.cli.cluster.plan import Wishes, command_of, plan_start
from ottla.cli.own_console import check_console, console_beside, wants_console
from ottla.console.config import ConsoleError
from tests.support.cluster_command import ClusterCommand
from tests.support.processes import HOST, BrokerProcess
from tests.support.scraping import Scrape, get
from tests.support.waiting import wait_until

SECURED = {
    "listeners": "SASL_PLAINTEXT://127.0.0.1:1234",
    "sasl.enabled.mechanisms": "PLAIN",
    "sasl.mechanism.inter.broker.protocol": "PLAIN",
    "listener.name.sasl_plaintext.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule "
    'required username="broker" password="own-secret" user_broker="own-secret";',
}


def settings_with(values):
    return parse_settings({"console.port": "0"} | {key: str(value) for key, value in values.items()})[0]


@pytest.fixture
def started(tmp_path, monkeypatch):
    """What a console would be started with, and the log."""

    def start(values):
        orders, lines, settings = [], [], settings_with(values)
        monkeypatch.setattr(companion, "Companion", lambda _, __, config, ___: orders.append(config) or nullcontext())
        with console_beside(settings, [settings.listeners], tmp_path, lambda *line: lines.append(" ".join(line))):
            return orders, lines[0]

    return start


def test_it_is_on_unless_the_environment_or_a_setting_says_otherwise(monkeypatch):
    assert not wants_console(settings_with({}))
    assert wants_console(settings_with({"console.enabled": "true"}), by_default=False)
    monkeypatch.delenv("OTTLA_NO_CONSOLE")
    assert wants_console(settings_with({}))
    assert not wants_console(settings_with({"console.enabled": "false"}))


def test_off_loopback_it_needs_a_password():
    with pytest.raises(ConsoleError, match=r"console\.host=0\.0\.0\.0: .* without a password"):
        check_console(settings_with({"console.host": "0.0.0.0"}))
    check_console(settings_with({"console.host": "0.0.0.0", "console.password": "sesame"}))


def test_a_taken_port_is_a_warning(started):
    with socket.create_server((HOST, 0)) as holder:
        orders, line = started({"console.port": holder.getsockname()[1]})
    assert not orders
    assert re.match("WARNING no console: .* the port is in use", line)


@pytest.mark.parametrize("values", [SECURED, {"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer"}])
def test_on_a_secured_cluster_it_does_not_start_without_credentials_of_its_own(started, values):
    orders, line = started(values)
    assert not orders
    assert "console.client.config" in line


def test_on_a_secured_cluster_it_gets_its_own_credentials_and_no_store(started, tmp_path):
    (file := tmp_path / "console.properties").write_text("security.protocol=SASL_PLAINTEXT\n")
    (tmp_path / "metadata.db").touch()
    (config,), _ = started(SECURED | {"console.client.config": file, "log.dirs": tmp_path})
    assert config.clusters[0].options == {"config_file": str(file), "bootstrap_servers": "127.0.0.1:1234"}
    assert config.clusters[0].store is None
    with pytest.raises(ConsoleError, match="is for SASL_PLAINTEXT, and this broker has no such listener"):
        check_console(settings_with({"console.client.config": file}))


def test_a_clusters_brokers_get_a_metrics_port_each_and_no_console(tmp_path):
    folder = ClusterFolder(str(tmp_path))
    plan = plan_start(folder, Wishes(3, 20_000, ("metrics.port=21000", "console.password=sesame")))
    commands = [command_of(folder, plan, place) for place in folder.places(plan.shape)]
    assert [command[-1] for command in commands] == [f"--override=metrics.port={21_000 + n}" for n in range(3)]
    assert all("--override=console.enabled=false" in one and "sesame" not in str(one) for one in commands)
    with pytest.raises(ClusterError, match="keep clear of their own"):
        plan_start(folder, Wishes(3, 20_000, ("metrics.port=19998",)))


def test_a_console_serves_behind_its_password_and_ends_with_a_killed_broker(tmp_path):
    values = {"console.enabled": "true", "console.port": 0, "console.password": "sesame", "log.format": "json"}
    with BrokerProcess(tmp_path, values) as broker:
        port = int(wait_until(lambda: re.search(r"console is at http://127.0.0.1:(\d+)", broker.log), "its URL")[1])

        def status():
            with suppress(ConnectionError):
                return get(port, "/metrics")[0]

        assert wait_until(status, "the console") == 401
        assert Scrape(port, headers={"Authorization": "Bearer sesame"})("kafka_brokers") == 1
        (console,) = psutil.Process(broker.process.pid).children()
        assert console.nice() >= min(psutil.Process().nice() + 10, 19)
    wait_until(lambda: status() is None, "the console to end")
    lines = [json.loads(line) for line in broker.log.splitlines()]
    assert {(line["level"], line["broker"]) for line in lines} == {("INFO", 1)}


@pytest.mark.slow
def test_a_detached_cluster_tells_its_consoles_address_and_logs_json(tmp_path):
    overrides = [f"--override={one}" for one in ("console.enabled=true", "console.port=0", "log.format=json")]
    with ClusterCommand(tmp_path) as cluster:
        assert "the console is at http://127.0.0.1:" in cluster.up("--brokers=1", *overrides)
        cluster.down()
        assert json.loads(cluster.log("supervisor").splitlines()[-1])["message"] == "stopped cleanly"
        assert json.loads(cluster.log("broker-1").splitlines()[0])["broker"] == 1
