"""`ottla cluster --hosts`, through a real ssh and sshd, with brokers on a real ZooKeeper."""

import signal
import sys
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from ottla.cli import main
from ottla.cli.background.pid_files import running_brokers
from ottla.protocol.apis import METADATA
from ottla.protocol.messages.metadata import MetadataRequest
from tests.support.cluster import View, ask
from tests.support.processes import HOST, consecutive_ports
from tests.support.sshd import SshServer
from tests.support.waiting import wait_until
from tests.support.wire import Wire, batch_of

pytestmark = pytest.mark.slow

ODD_FOLDER = 'it\'s $(touch made) `touch made`; "x" & *'


class Hosts:
    def __init__(self, folder, sshd):
        self.folder, self.sshd, self.file = folder, sshd, folder / "hosts"
        self.port = consecutive_ports(3)

    def describe(self, count, common):
        (self.folder / ODD_FOLDER).mkdir(exist_ok=True)
        files = [self.folder / ODD_FOLDER / f"{number}.properties" for number in range(count)]
        for number, file in enumerate(files):
            own = f"listeners=PLAINTEXT://{HOST}:{self.port + number}\nlog.dirs={self.folder}/data{number}\n"
            file.write_text(own + common)
        self.file.write_text("".join(f"{HOST}:{self.sshd.port}\t'{file}'\r\n" for file in files), "utf-8-sig")
        return files

    def run(self, name, *options, code=0):
        remote = ["--ssh-config", self.sshd.client_config, "--remote-ottla", Path(sys.executable).with_name("ottla")]
        arguments = ["cluster", name, "--hosts", self.file, *remote, *options]
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    def pids(self):
        homes = self.sshd.folder.glob("state/ottla/*")
        return {broker.broker_id: broker.pid for home in homes for broker in running_brokers(home)}


@pytest.fixture
def hosts(tmp_path):
    with SshServer(tmp_path / "sshd") as sshd:
        yield (hosts := Hosts(tmp_path, sshd))
        for pid in hosts.pids().values():
            psutil.Process(pid).kill()


def test_up_restart_and_down(hosts, zookeeper_connect):
    files = hosts.describe(3, f"zookeeper.connect={zookeeper_connect}\n")
    assert hosts.run("up", "--override", "num.partitions=2").count("has started") == 3
    before = hosts.pids()
    assert sorted(before) == [1001, 1002, 1003]
    with Wire(hosts.port) as wire:
        wire.create_topic("t", 1, replicas=3)
        leader = wire.describe_topic("t").partitions[0].leader_id
    port = next(
        hosts.port + n for n in range(3) if f"id={leader}" in (hosts.folder / f"data{n}/meta.properties").read_text()
    )
    with Wire(port) as wire:
        assert wire.produce("t", batch_of(b"kept")).error_code == 0

    good = files[2].read_text()
    files[2].write_text(good + "max.connections=many\n")
    assert "2.properties, line 4: max.connections=many" in hosts.run("restart", code=1)
    assert hosts.pids() == before
    files[2].write_text(good)

    assert hosts.run("restart").count("restarting broker") == 3
    assert View(hosts.port).is_whole(before)
    assert hosts.pids().keys() == before.keys()
    assert not set(hosts.pids().values()) & set(before.values())
    with Wire(hosts.port) as wire:
        wire.create_topic("remembered", -1)
        assert len(wire.describe_topic("remembered").partitions) == 2

    # A broker that is down, and is not in the file, leaves the others out of sync: none of them may be stopped.
    hosts.file.write_text(f"{HOST} '{files[0]}'")
    first = int((hosts.folder / "data0/meta.properties").read_text().split("node.id=")[1].split()[0])
    psutil.Process(next(pid for one, pid in hosts.pids().items() if one != first)).send_signal(signal.SIGTERM)
    left = wait_until(lambda: len(pids := hosts.pids()) == 2 and pids, "a broker to stop")
    assert "t-0 waits for broker" in hosts.run("restart", "--timeout", "1ms", code=1)
    assert hosts.pids() == left

    hosts.describe(3, "max.connections=many\n")  # A stop needs no settings.
    assert hosts.run("down").count("was not running") == 1
    assert not hosts.pids()
    assert all(b"kept" in next(hosts.folder.glob(f"data{n}/t-0/*.log")).read_bytes() for n in range(3))
    assert not (Path.home() / "made").exists()


def test_a_host_without_a_file_advertises_its_name(hosts):
    hosts.file.write_text("localhost")
    place = ("--data-dir", hosts.folder / "data")
    options = (*place, "--override", f"listeners=PLAINTEXT://{HOST}:{hosts.port}")
    assert "broker 1 has started" in hosts.run("up", *options)
    assert [broker.host for broker in ask(hosts.port, METADATA, 9, MetadataRequest()).brokers] == ["localhost"]
    assert "running with other options" in hosts.run("up", *options, "--override", "num.partitions=2", code=1)
    assert "localhost: stopped" in hosts.run("down", *place)


def test_nothing_starts_unless_every_host_is_fit(hosts):
    hosts.describe(2, "")
    assert "has no zookeeper.connect" in hosts.run("up", code=1)
    assert "give its path with --remote-ottla" in hosts.run("up", "--remote-ottla", hosts.folder / "none", code=1)
    (hosts.sshd.folder / "user_key.pub").write_text("")
    assert "Permission denied" in hosts.run("up", code=1)
    assert not list(hosts.folder.glob("data*"))
    assert not (hosts.sshd.folder / "state").exists()
