"""`kafka-server-start.sh` and `kafka-server-stop.sh`."""

import subprocess
import sys

import psutil
import pytest

from ottla.cli.background.pid_files import running_brokers
from ottla.cli.scripts.server import start, stop
from tests.support.processes import HOST, consecutive_ports
from tests.support.wire import Wire


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("LOG_DIR", raising=False)
    (tmp_path / "bin").mkdir()
    yield tmp_path / "bin"
    for broker in running_brokers(tmp_path / "logs"):
        psutil.Process(broker.pid).kill()


def settings_file(home, port):
    file = home.parent / "server.properties"
    file.write_text(f"broker.id=7\nlisteners=PLAINTEXT://{HOST}:{port}\nlog.dirs={home.parent}/data\n")
    return str(file)


def test_a_daemon_serves_until_it_is_stopped(home, monkeypatch, capsys):
    monkeypatch.setenv("KAFKA_BROKER_ID", "8")  # Kafka's script takes no setting from there.
    file = settings_file(home, port := consecutive_ports(1))
    assert start(["-daemon", file, "--override", "num.partitions=3"], home) == 0
    with Wire(port) as wire:
        wire.create_topic("t", -1)
        assert len(wire.describe_topic("t").partitions) == 3
    (pid_file,) = home.parent.glob("logs/broker-7.*.pid")
    assert "ottla" in " ".join(psutil.Process(int(pid_file.read_text())).cmdline())

    assert start(["-daemon", file], home) == 1
    assert "the port is in use" in capsys.readouterr().err
    assert (stop(["--node-id=8"], home), stop(["--process-role=controller"], home)) == (1, 1)
    assert stop([], home) == 0
    assert not list(home.parent.glob("logs/*.pid"))
    log = (home.parent / "logs/server.log").read_text()
    assert log.index("broker 7 ready") < log.index("ERROR cannot listen") < log.index("stopped cleanly")


def test_in_the_foreground_it_logs_to_both_and_a_stop_needs_no_log_dir(home, monkeypatch):
    program = (
        "import sys, pathlib, ottla.cli.scripts.server as s; sys.exit(s.start(sys.argv[2:], pathlib.Path(sys.argv[1])))"
    )
    with monkeypatch.context() as patch:
        patch.setenv("LOG_DIR", str(home.parent / "elsewhere"))
        command = [sys.executable, "-c", program, home, settings_file(home, 0)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    with process:
        ready = process.stdout.readline()
        assert stop(["--node-id", "7"], home) == 0
        assert process.wait() == 0
    assert "broker 7 ready" in ready
    assert (home.parent / "elsewhere/server.log").read_text().startswith(ready)


def test_a_process_that_has_reused_a_pid_is_left_alone(home, capsys):
    (home.parent / "logs").mkdir()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (stale := home.parent / f"logs/broker-1.{bystander.pid}.pid").write_text(f"{bystander.pid}\n")
        assert stop([], home) == 1
    assert bystander.returncode == 0
    assert capsys.readouterr().out == "No kafka server to stop\n"
    assert not stale.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "USAGE: kafka-server-start.sh"), (["-daemon", "/no/such.properties"], "cannot read /no/such.properties")],
)
def test_a_mistake_starts_nothing(home, capsys, arguments, cause):
    assert start(arguments, home) == 1
    assert cause in capsys.readouterr().err
    assert not (home.parent / "logs").exists()
