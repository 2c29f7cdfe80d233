"""One broker as the supervisor's child process: its output, its ending, and when it is to be started again."""

import os
import re
import selectors
import signal
import subprocess
import time

from ottla.cli.background.holders import STOP_TIMEOUT_S
from ottla.cli.cluster.folder import Place
from ottla.cli.cluster.logs import Logs
from ottla.cli.cluster.presence import Phase, ProcessState
from ottla.cli.companion import how_it_ended, start_child

FIRST_DELAY_S = 3  # Long enough for someone who killed a broker to see the others take over.
MAX_DELAY_S = 60
STEADY_S = 10  # A run that served for this long was no part of a crash loop.
_READ_BYTES = 1 << 16
_READY = re.compile(r"\bINFO\b.*\bready on \S+:\d+")


def restart_delay_s(last_delay_s: int, served_s: float) -> int:
    return FIRST_DELAY_S if served_s >= STEADY_S else min(max(2 * last_delay_s, FIRST_DELAY_S), MAX_DELAY_S)


class Child:
    def __init__(self, place: Place, logs: Logs, selector: selectors.BaseSelector) -> None:
        self.place = place
        self.phase: Phase = "stopped"
        self.command: list[str] = []
        self.failure: str | None = None  # Why the last run ended, unless it was asked to and did so cleanly.
        self._logs = logs
        self._selector = selector
        self._process: subprocess.Popen[bytes] | None = None
        self._unfinished_line = b""
        self._error: str | None = None
        self._ready_at: float | None = None
        self._delay_s = 0
        self._deadline = 0.0  # For the restart while "restarting", and for the kill while "stopping".

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def state(self) -> ProcessState:
        return ProcessState(self.phase, self.pid)

    def start(self, command: list[str]) -> None:
        assert self._process is None
        self.command, self.failure, self._error, self._ready_at = command, None, None, None
        try:
            self._process = start_child(command)
        except OSError as error:
            self._died(f"cannot run {command[0]}: {error.strerror}.")
            return
        assert self._process.stdout is not None
        os.set_blocking(self._process.stdout.fileno(), False)
        self._selector.register(self._process.stdout, selectors.EVENT_READ)
        self.phase = "starting"

    def stop(self) -> None:
        if self._process is None:
            self.phase, self.failure = "stopped", None
        elif self.phase != "stopping":
            self.phase, self._deadline = "stopping", time.monotonic() + STOP_TIMEOUT_S
            self._process.terminate()
            self._process.send_signal(signal.SIGCONT)  # A paused process would not hear it.

    def kill(self, reason: str) -> None:
        if self._process is not None:
            self._logs.say("WARNING", f"killing broker {self.place.broker_id}: {reason}")
            self._process.kill()

    def tend(self) -> None:
        """Never blocks."""
        if self._process is None:
            if self.phase == "restarting" and time.monotonic() >= self._deadline:
                self.start(self.command)
            return
        code = self._process.poll()
        self._relay_output(self._process)
        if code is not None:
            self._ended(self._process, code)
        elif self.phase == "stopping" and time.monotonic() >= self._deadline:
            self._deadline += STOP_TIMEOUT_S
            self.kill(f"it has not stopped in {STOP_TIMEOUT_S} s")

    def _relay_output(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout is not None
        try:
            data = os.read(process.stdout.fileno(), _READ_BYTES)
        except BlockingIOError:
            return
        *whole, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        if len(self._unfinished_line) > _READ_BYTES:
            whole, self._unfinished_line = [*whole, self._unfinished_line], b""
        if lines := [line.decode(errors="replace") for line in whole]:
            self._logs.relay(self.place.broker_id, lines)
        for line in lines:
            if line.startswith("Error: "):
                self._error = line.removeprefix("Error: ")
            elif self.phase == "starting" and _READY.search(line):
                self.phase, self._ready_at = "running", time.monotonic()

    def _ended(self, process: subprocess.Popen[bytes], code: int) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._selector.unregister(process.stdout)
        process.stdin.close()
        process.stdout.close()
        self._process, self._unfinished_line = None, b""
        how = f"{how_it_ended(code)}."
        # A broker dies of SIGTERM only before it has opened anything.
        if code in (0, -signal.SIGTERM):
            if self.phase != "stopping":
                self._logs.say("INFO", f"broker {self.place.broker_id} has stopped. `ottla cluster up` starts it again")
            self.phase, self._delay_s = "stopped", 0
        elif self.phase == "stopping":
            self.phase, self.failure = "stopped", self._error or how
        else:
            self._died(self._error or how)

    def _died(self, failure: str) -> None:
        now = time.monotonic()
        self._delay_s = restart_delay_s(self._delay_s, 0 if self._ready_at is None else now - self._ready_at)
        self.phase, self.failure, self._deadline = "restarting", failure, now + self._delay_s
        self._logs.say("WARNING", f"broker {self.place.broker_id} died: {failure} Next try in {self._delay_s} s")
