"""Runs an App in this process, or in several that this one looks after."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import threading
import time

from ottla.apps.listeners.app import App, check_shareable
from ottla.cli.background.detaching import OTTLA
from ottla.cli.exits import Exit, Failure
from ottla.cli.services import log_to
from ottla.host import Clock

logger = logging.getLogger("ottla.apps")

_RESTART_MS = 1000  # The least time between two starts of one worker.


def run_here(app: App, *, is_supervised: bool) -> None:
    log_to(logging.StreamHandler(), names_process=True)
    if is_supervised:
        threading.Thread(target=_stop_with_parent, args=[app], daemon=True).start()
    app.run()
    logger.info("stopped cleanly")


def supervise(app: App, count: int, arguments: list[str]) -> None:
    """The workers are new interpreters, as whatever the app's import has opened must not be shared by a fork."""
    if sys.platform == "win32":
        raise Failure("--processes needs Unix signals. Start `ottla run` several times instead.", Exit.USAGE)
    check_shareable(app)
    log_to(logging.StreamHandler(), names_process=True)
    command = [*OTTLA, "run", "--supervised", *arguments]
    if code := asyncio.run(_Supervisor(command).run(count)):
        raise SystemExit(code)


def _stop_with_parent(app: App) -> None:
    while os.read(0, 1):
        pass
    while True:  # The app may not have started yet.
        app.stop()
        time.sleep(0.2)


class _Supervisor:
    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._workers: set[asyncio.subprocess.Process] = set()
        self._is_stopping = False
        self._exit_code = 0

    async def run(self, count: int) -> int:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        await asyncio.gather(*(self._keep_one_running() for _ in range(count)))
        return self._exit_code

    def _stop(self) -> None:
        """A worker drains at the first signal, and stops at once at the second."""
        self._is_stopping = True
        for worker in self._workers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker.pid, signal.SIGTERM)

    async def _keep_one_running(self) -> None:
        clock = Clock()
        while not self._is_stopping:
            started_ms = clock.monotonic_ms()
            # In a session of its own, so that a terminal's Ctrl-C does not count twice.
            worker = await asyncio.create_subprocess_exec(
                *self._command, stdin=asyncio.subprocess.PIPE, start_new_session=True
            )
            logger.info("started worker %d", worker.pid)
            self._workers.add(worker)
            if self._is_stopping:
                worker.terminate()
            code = await worker.wait()
            self._workers.remove(worker)
            if self._is_stopping:  # SIGTERM itself ends a worker that is still starting, and has nothing to drain.
                self._exit_code = self._exit_code or (0 if code == -signal.SIGTERM else code if code >= 0 else 1)
            elif code > 0:
                logger.error("worker %d has failed with exit code %d. The others stop too.", worker.pid, code)
                self._exit_code = code
                self._stop()
            elif code == 0:
                return
            else:
                logger.warning("worker %d was killed by signal %d, and is replaced.", worker.pid, -code)
                await clock.sleep(max(started_ms + _RESTART_MS - clock.monotonic_ms(), 0))
