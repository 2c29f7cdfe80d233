"""`ottla scripts`, and what it writes, run by a real shell."""

import os
import shutil
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner

from ottla.cli import main
from ottla.cli.background.pid_files import running_brokers
from ottla.cli.scripts import run_script, script_names
from tests.support.processes import HOST, consecutive_ports

SHELL = shutil.which("dash") or "/bin/sh"
AWKWARD = 'it\'s a "$folder" `x`'


def write(folder, *options, code=0):
    result = CliRunner().invoke(main, ["scripts", str(folder), *options], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def run(*command, code=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=100, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("LOG_DIR", raising=False)
    yield tmp_path / AWKWARD / "bin"
    for broker in running_brokers(tmp_path / AWKWARD / "logs"):
        psutil.Process(broker.pid).kill()


def test_a_tutorial_runs_as_typed_from_an_awkward_folder(home, tmp_path):
    assert write(home).stdout.splitlines() == [str(home / name) for name in script_names()]
    address = f"{HOST}:{consecutive_ports(1)}"
    (home.parent / "server.properties").write_text(f"listeners=PLAINTEXT://{address}\nlog.dirs={tmp_path}/data\n")
    (home.parent / "click.py").write_text("raise SystemExit('a module in the working folder was imported')")
    start = ["bin/kafka-server-start.sh", "-daemon", "server.properties", "--override", "num.partitions=2"]
    run(SHELL, *start, cwd=home.parent)
    on_path = os.environ | {"PATH": f"{home}:{os.environ['PATH']}"}
    typed = f"""
        kafka-topics.sh --bootstrap-server {address} --create --topic t &&
        kafka-consumer-groups.sh --bootstrap-server {address} --group 'a b' --topic t --reset-offsets --to-latest \\
            --execute --export
    """
    assert run(SHELL, "-c", typed, env=on_path).stdout == "Created topic t.\nt,0,0\nt,1,0\n\n"
    (tmp_path / "stop").symlink_to(home / "kafka-server-stop.sh")
    run(tmp_path / "stop")
    assert "stopped cleanly" in (home.parent / "logs/server.log").read_text()


def test_the_path_of_python_is_quoted_and_its_loss_explained(home, monkeypatch):
    home.mkdir(parents=True)
    (python := home / "python").write_text('#!/bin/sh\nprintf "%s|" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    write(home)
    script = home / "kafka-topics.sh"
    assert run(SHELL, script, "a b", "", "*").stdout.endswith(f"|kafka-topics.sh|{script}|a b||*|")
    python.unlink()
    assert f"{python}, which is gone. Run `ottla scripts DIR` again." in run(script, code=1).stderr


def test_files_that_are_not_ours_are_kept(tmp_path):
    write(tmp_path)
    write(tmp_path)
    assert sorted(os.listdir(tmp_path)) == script_names()
    (tmp_path / "kafka-topics.sh").write_text("Kafka's own")
    (tmp_path / "kafka-topics.sh.orig").write_text("older still")
    (tmp_path / "kafka-server-stop.sh").unlink()
    (tmp_path / "kafka-configs.sh").unlink()
    (tmp_path / "kafka-configs.sh").symlink_to(tmp_path / "nowhere")
    assert "kafka-configs.sh, kafka-topics.sh, which Ottla did not write" in write(tmp_path, code=1).stderr
    assert not (tmp_path / "kafka-server-stop.sh").exists()

    write(tmp_path, "--force")
    assert (tmp_path / "kafka-topics.sh.orig").read_text() == "older still"
    assert (tmp_path / "kafka-topics.sh.orig.orig").read_text() == "Kafka's own"
    assert (tmp_path / "kafka-configs.sh.orig").is_symlink()
    assert not (tmp_path / "nowhere").exists()
    assert "is a file. Name a folder" in write(tmp_path / "kafka-topics.sh", code=1).stderr


def test_a_script_of_another_version_says_what_to_do(capsys):
    assert run_script("kafka-future.sh", []) == 1
    assert "has no kafka-future.sh. Write the scripts again" in capsys.readouterr().err
