"""The files in deploy/: checked by their own tools, and run as plain processes. The image itself is not built."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from ottla.protocol.apis import METADATA
from ottla.protocol.messages.metadata import MetadataRequest
from tests.support.cluster import View, ask
from tests.support.processes import HOST, BrokerProcess
from tests.support.tools import require, run
from tests.support.waiting import wait_until
from tests.support.wire import Wire

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
ENTRY_POINT, HEALTH_CHECK = (
    json.loads(re.search(rf"(?m)^{word} .*?(\[.*)", DOCKERFILE)[1]) for word in ("ENTRYPOINT", "HEALTHCHECK")
)
PATH = f"{DEPLOY}:{Path(sys.executable).parent}:{os.defpath}"


class Container(BrokerProcess):
    """The entry point, in a folder of its own. It has no network of its own, so it gets ports on loopback."""

    def __init__(self, folder, environment):
        super().__init__(folder)
        place = {"PATH": PATH, "HOSTNAME": HOST, "KAFKA_HOST_NAME": HOST, "KAFKA_PORT": self.port}
        place["KAFKA_CONSOLE_PORT"] = 0
        self._env = ["env", "-i", *(f"{name}={value}" for name, value in (environment | place).items())]

    def prepare(self):
        return [*self._env, *ENTRY_POINT]

    def is_healthy(self):
        return subprocess.run([*self._env, *HEALTH_CHECK], cwd=self.folder).returncode == 0

    @property
    def broker_id(self):
        return int(re.search(r"broker (\d+) ready", self.latest_log)[1])


def compose_command():
    if program := shutil.which("docker-compose"):
        return [program]
    if subprocess.run([require("docker"), "compose", "version"], capture_output=True).returncode:
        pytest.skip("docker compose is not installed")
    return ["docker", "compose"]


@pytest.mark.slow
def test_the_compose_files_brokers_scale(tmp_path, zookeeper_connect):
    variables = os.environ | {"KAFKA_CREATE_TOPICS": "orders:2:3,users:1:1:compact"}
    config = run(*compose_command(), "--file", DEPLOY / "compose.yaml", "config", "--format", "json", env=variables)
    assert config.stderr == ""
    services = json.loads(config.stdout)["services"]
    service = services["broker"]
    assert not any(map(service.get, ("container_name", "hostname", "ports", "volumes", "entrypoint", "command")))
    assert Path(service["build"]["context"], service["build"]["dockerfile"]).samefile(DEPLOY / "Dockerfile")
    assert service["environment"]["KAFKA_ZOOKEEPER_CONNECT"].split(":")[0] in services
    environment = service["environment"] | {"KAFKA_ZOOKEEPER_CONNECT": zookeeper_connect}

    with contextlib.ExitStack() as stack:
        first, second, third = containers = [Container(tmp_path / name, environment) for name in "abc"]
        for container in containers:
            stack.callback(container.kill)
        first.launch()
        second.launch()
        first.wait_until_ready()
        second.wait_until_ready()
        with Wire(first.port) as wire:
            assert wire.describe_topic("users").error_code == 0
        assert "topic orders will be created once 3 brokers are running" in first.log
        assert not list(tmp_path.glob("*/ottla-data/orders-*"))
        third.start()
        wait_until(lambda: len(list(tmp_path.glob("*/ottla-data/orders-*"))) == 6, "three replicas of two partitions")
        ids = [container.broker_id for container in containers]
        assert sorted(ids) == [1001, 1002, 1003]
        assert all(container.is_healthy() for container in containers)
        second.restart()
        assert second.broker_id == ids[1]
        wait_until(lambda: View(second.port).is_whole(ids), "the replicas to be in sync")
        assert "WARNING" not in first.log.partition("ready on")[0]


def test_a_lone_container_is_healthy_only_while_it_serves(tmp_path):
    # In the abstract namespace, where there is one: a path may be too long for a socket.
    address = f"@ottla-test-{os.urandom(8).hex()}"
    container = Container(tmp_path, {"NOTIFY_SOCKET": address, "KAFKA_CREATE_TOPICS": "t:2:1", "KAFKA_OPTS": "-Xmx1g"})
    assert not container.is_healthy()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + address[1:])
        systemd.settimeout(60)
        with container:
            assert systemd.recv(100) == b"READY=1"
            assert container.is_healthy()
            view = ask(container.port, METADATA, 9, MetadataRequest())
            assert [broker.host for broker in view.brokers] == ["localhost"]
            assert (tmp_path / "ottla-data/t-1").is_dir()
            os.utime(tmp_path / "healthy", (0, 0))
            wait_until(container.is_healthy, "the next touch", interval_s=0.1)
            container.stop()
    assert not container.is_healthy()
    assert "WARNING" not in container.log


def test_the_entry_point_runs_another_command_as_it_is():
    assert run(DEPLOY / "entrypoint.sh", "echo", "a  b").stdout == "a  b\n"


def test_the_dockerfile_copies_what_exists_and_is_not_ignored_and_leaves_root():
    allowed = re.findall(r"(?m)^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text())
    copied = {ROOT / source for line in re.findall(r"(?m)^COPY ([^-].*) \S+$", DOCKERFILE) for source in line.split()}
    assert copied == {path for pattern in allowed for path in ROOT.glob(pattern)}
    assert int(re.findall(r"(?m)^USER (.*)", DOCKERFILE)[-1]) > 0


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "ottla.service"
    unit.write_text((DEPLOY / "ottla.service").read_text().replace("/opt/ottla/bin", str(Path(sys.executable).parent)))
    assert "ottla.service" not in run(require("systemd-analyze"), "verify", "--man=no", unit).stderr
