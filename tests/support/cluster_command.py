"""Runs `ottla cluster` as a user does, on one folder and one run of free ports."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

from tests.support.processes import HOST, consecutive_ports
from tests.support.waiting import wait_until


class ClusterCommand:
    """As a context manager it stops whatever is still running on the way out."""

    def __init__(self, data_dir):
        self.data_dir = data_dir
        self.port = consecutive_ports(5)
        self._foreground = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run("down")
        for process in self._foreground:
            process.kill()
            process.wait()
        for log in sorted(self.data_dir.glob("logs/*.log")):
            print(f"--- {log.name}\n{log.read_text()}")

    @property
    def address(self):
        return f"{HOST}:{self.port}"

    def command(self, name, *options):
        return [sys.executable, "-m", "ottla", "cluster", name, f"--data-dir={self.data_dir}", *map(str, options)]

    def run(self, name, *options):
        result = subprocess.run(self.command(name, *options), capture_output=True, text=True, timeout=100)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def up(self, *options):
        """Detached, on our ports."""
        result = self.run("up", "--detach", "--port", self.port, *options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def up_in_foreground(self, output, *options):
        """Returns the supervisor, which leads a process group as a shell's job does, once it reports ready."""
        with output.open("w") as file:
            command = self.command("up", "--port", self.port, *options)
            self._foreground.append(process := subprocess.Popen(command, stderr=file, process_group=0))
        wait_until(lambda: "cluster ready on" in output.read_text() or process.poll() is not None, "the cluster")
        assert process.poll() is None, output.read_text()
        return process

    def down(self):
        result = self.run("down")
        assert result.returncode == 0, result.stderr

    def refusal(self, *options):
        result = self.run("up", "--detach", *options)
        assert result.returncode == 1, result.stdout + result.stderr
        return result.stderr

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def wait_for(self, condition, what):
        """Returns the first status that meets the condition."""
        return wait_until(lambda: condition(status := self.status()) and status, what)

    def pids(self):
        return {broker["id"]: broker["pid"] for broker in self.status()["brokers"]}

    def log(self, name):
        return (self.data_dir / "logs" / f"{name}.log").read_text()


def states(status):
    return [broker["state"] for broker in status["brokers"]]


def is_healthy(status):
    return set(states(status)) == {"running"} and not status["under_replicated"] and not status["offline"]


def resume(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)
