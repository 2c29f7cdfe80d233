"""Runs a broker as a child process, which can be stopped, killed and started again on the same port."""

import itertools
import os
import random
import re
import signal
import socket
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from tests.support.waiting import wait_until

HOST = "127.0.0.1"

# For every process that a test or a benchmark starts. One that wants a console sets console.enabled and console.port.
os.environ["OTTLA_NO_CONSOLE"] = "1"


def _own_ports() -> range:
    """Below those that the kernel picks from, and apart from those of pytest's other workers.

    So nothing takes a port while its server is yet to start, or is down.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    size = 22_000 // workers
    return range(first := 10_000 + worker % workers * size, first + size)


_OWN_PORTS = _own_ports()
_port_turns = itertools.count(random.SystemRandom().randrange(len(_OWN_PORTS)))  # Another run begins elsewhere.


def free_ports(count: int) -> list[int]:
    """Consecutive ports that are free now. They are given in turn, so none comes again before all the others have."""
    for _ in _OWN_PORTS:
        ports = [_OWN_PORTS[next(_port_turns) % len(_OWN_PORTS)] for _ in range(count)]
        if ports == sorted(ports) and all(_is_free(port) for port in ports):
            return ports
    raise RuntimeError(f"no {count} ports in a row are free in {_OWN_PORTS}")


def consecutive_ports(count: int) -> int:
    """The first of `free_ports(count)`, for what is told only where its ports begin."""
    return free_ports(count)[0]


def _is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((HOST, port)):
        return True
    return False


class ServerProcess(ABC):
    """A server with its data in `folder/data`, and the output of all its runs in `folder/server.log`.

    It keeps its port, a free one by default, through all its starts. As a context manager it starts the server, and
    kills it on the way out.
    """

    def __init__(self, folder: Path, settings: Mapping[str, object] | None = None, port: int = 0) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.data_dir = folder / "data"
        self.log_path = folder / "server.log"
        self.settings = dict(settings or {})  # Read at each start.
        self.port = port or consecutive_ports(1)
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0
        self.log_path.touch()

    @abstractmethod
    def prepare(self) -> list[str]:
        """Does whatever must precede a start, and returns the command line."""

    @abstractmethod
    def ready_port(self) -> int | None:
        """The port, once the server accepts clients on it."""

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def process(self) -> subprocess.Popen[bytes]:
        assert self._process, "the server was never started"
        return self._process

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    @property
    def latest_log(self) -> str:
        """The output since the last start."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def launch(self, command: list[str] | None = None) -> None:
        """Starts the process without waiting for it."""
        assert not self.running, "the server is already running"
        command = command or self.prepare()
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder)

    def check_running(self) -> None:
        if not self.running:
            raise RuntimeError(f"the server exited with code {self.process.returncode}:\n{self.latest_log}")

    def wait_until_ready(self) -> None:
        def ready() -> int | None:
            self.check_running()
            return self.ready_port()

        try:
            self.port = wait_until(ready, f"the server to start (see {self.log_path})", timeout_s=90)
        except BaseException:
            self.kill()
            raise

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self) -> None:
        """As `kill -9`. Does nothing to a server that is not running."""
        if self._process:
            self._process.kill()
            self._process.wait()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """By SIGSTOP, for the length of the block."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def restart(self) -> None:
        self.check_running()
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()


class BrokerProcess(ServerProcess):
    """`ottla serve`."""

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, object] | None = None,
        port: int = 0,
        *,
        properties_file: Path | None = None,
        program: tuple[str, ...] = (sys.executable, "-m", "ottla"),
    ) -> None:
        super().__init__(folder, settings, port)
        self.properties_file = properties_file
        self.program = program

    def prepare(self) -> list[str]:
        command = [*self.program, "serve"]
        if self.properties_file:
            command.append(str(self.properties_file))
        command += ["--data-dir", str(self.data_dir), "--port", str(self.port)]
        for key, value in self.settings.items():
            command += ["--override", f"{key}={value}"]
        return command

    def ready_port(self) -> int | None:
        ready = re.search(r"ready on \S*:(\d+)\D", self.latest_log)
        return int(ready[1]) if ready else None

    def stop(self) -> int:
        code = super().stop()
        assert code == 0, f"the broker did not stop cleanly, but with code {code}:\n{self.latest_log}"
        return code
