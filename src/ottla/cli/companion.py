"""A process that runs beside a broker or a supervisor, and never outlives it. Both ends are here.

The parent writes one line of orders to the child's standard input and keeps that open, so that the child sees it close
however the parent ends. The child's output is its log: a level and a message on each line.
"""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar

import msgspec

from ottla.cli.background.detaching import PYTHON_MODULE
from ottla.cli.stopping import stop_on_signal
from ottla.errors import OttlaError
from ottla.host.loop import fastest_loop

T = TypeVar("T")

logger = logging.getLogger("ottla")

FIRST_DELAY_S = 0.5
MAX_DELAY_S = 60.0
STEADY_S = 10  # A run that lasted this long was no part of a crash loop.
STOP_TIMEOUT_S = 5

_FINISHED = 78  # The exit code of a child that has nothing more to do.
_LINE_BYTES = 1 << 16
_LEVELS = ("INFO", "WARNING", "ERROR", "CRITICAL")


def start_child(command: list[str]) -> subprocess.Popen[bytes]:
    """Its standard input closes when this process ends, however that comes about.

    Its own session keeps Ctrl-C from it. It inherits no descriptor, and so no lock on a data folder.
    """
    from ottla.broker.settings.environment import without_settings

    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=without_settings(os.environ),
        start_new_session=True,
    )


def how_it_ended(code: int) -> str:
    return f"it was killed by signal {-code}" if code < 0 else f"it exited with code {code}"


def _to_own_log(level: str, line: str) -> None:
    logger.log(logging.getLevelNamesMapping()[level], "%s", line)


class Companion:
    """Keeps `python -m module` running inside a `with` or an `async with` block. The module calls `run_companion`.

    `orders` is anything that msgspec can encode, and may hold passwords. `log` gets a level's name and a line, on a
    thread that does nothing but wait for the child.
    """

    def __init__(self, name: str, module: str, orders: object, log: Callable[[str, str], None] = _to_own_log) -> None:
        self._name, self._module, self._log = name, module, log
        self._orders = msgspec.json.encode(orders) + b"\n"
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()  # So that a stop sees any process that it has not prevented.
        self._is_stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_running, name=f"ottla-{name}", daemon=True)

    @property
    def pid(self) -> int | None:
        return process.pid if (process := self._process) else None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._starting:
            self._is_stopping.set()
            process = self._process
        if process is not None:
            process.terminate()
            process.send_signal(signal.SIGCONT)  # A paused process would not hear it.
            self._thread.join(STOP_TIMEOUT_S)
            if process.poll() is None:
                self._log("WARNING", f"killing the {self._name}: it has not stopped in {STOP_TIMEOUT_S} s")
                process.kill()
        self._thread.join(STOP_TIMEOUT_S)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        """The loop goes on meanwhile, since the child may need the broker to finish its work."""
        await asyncio.to_thread(self.__exit__)

    def _keep_running(self) -> None:
        delay_s = 0.0
        while not self._is_stopping.is_set():
            began_at = time.monotonic()
            failure = self._run_once()
            if failure is None or self._is_stopping.is_set():
                return
            was_steady = time.monotonic() - began_at >= STEADY_S
            delay_s = FIRST_DELAY_S if was_steady else min(max(2 * delay_s, FIRST_DELAY_S), MAX_DELAY_S)
            self._log("WARNING", f"the {self._name} ended: {failure}. Next try in {delay_s:g} s")
            self._is_stopping.wait(delay_s)

    def _run_once(self) -> str | None:
        """Returns why the child has to be started again, if it has to."""
        with self._starting:
            if self._is_stopping.is_set():
                return None
            try:
                process = self._process = start_child([*PYTHON_MODULE, self._module])
            except OSError as error:
                return f"cannot run {sys.executable}: {error.strerror}"
        assert process.stdin is not None
        assert process.stdout is not None
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(self._orders)
            process.stdin.flush()
        with process.stdout:
            while line := process.stdout.readline(_LINE_BYTES):
                self._relay(line.decode(errors="replace").rstrip())
        code = process.wait()
        self._process = None
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        return None if code == _FINISHED else how_it_ended(code)

    def _relay(self, line: str) -> None:
        level, _, message = line.partition(" ")
        if level not in _LEVELS:  # As the lines of a traceback.
            level, message = "WARNING", line
        if message:
            self._log(level, f"{self._name}: {message}")


def run_companion(kind: type[T], work: Callable[[T, asyncio.Event], Awaitable[None]]) -> None:
    """The child's end. `work` gets the orders, and an event that asks it to stop.

    If it returns unasked, it has nothing more to do and is not started again. After any other ending, it is.
    """
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    if not (line := sys.stdin.buffer.readline()).endswith(b"\n"):
        return  # The parent has ended already.
    orders = msgspec.json.decode(line, type=kind)
    threading.Thread(target=_end_with_parent, daemon=True).start()

    async def was_stopped() -> bool:
        stop = stop_on_signal()
        await work(orders, stop)
        return stop.is_set()

    try:
        with asyncio.Runner(loop_factory=fastest_loop) as runner:
            sys.exit(0 if runner.run(was_stopped()) else _FINISHED)
    except OttlaError as error:
        logger.error("%s", error)
        sys.exit(1)


def _end_with_parent() -> None:
    """On a thread, so that it also ends a child whose loop is stuck."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_TIMEOUT_S)
    os._exit(1)
