"""Decides when one log is flushed or checkpointed, and runs one such job at a time."""

import logging
from collections.abc import Callable

from ottla.host import Clock, Timer
from ottla.host.tasks import Tasks
from ottla.replication.tally import Tally
from ottla.storage.config import NEVER
from ottla.storage.flushing import checkpoint, flush
from ottla.storage.log import Log

logger = logging.getLogger(__name__)

_RETRY_MS = 200


class Flusher:
    __slots__ = (
        "_clock",
        "_flushed",
        "_is_running",
        "_log",
        "_tally",
        "_tasks",
        "_timer",
        "_wants_checkpoint",
        "_wants_flush",
    )

    def __init__(self, log: Log, clock: Clock, tasks: Tasks, tally: Tally, flushed: Callable[[], None]) -> None:
        self._log = log
        self._clock = clock
        self._tasks = tasks
        self._tally = tally
        self._flushed = flushed
        self._timer: Timer | None = None
        self._wants_flush = self._wants_checkpoint = self._is_running = False

    def appended(self, *, rolled: bool) -> None:
        log = self._log
        self._wants_checkpoint |= rolled
        if rolled or log.flush_due_offset > log.flushed_offset:
            self._start()
        if self._timer is None and log.config.flush_ms != NEVER:
            self._timer = self._clock.call_later(min(log.config.flush_ms, 2**31), self._on_timer)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _on_timer(self) -> None:
        self._timer, self._wants_flush = None, True
        self._start()

    def _start(self) -> None:
        if not self._is_running:
            self._is_running = True
            self._tasks.spawn(self._run())

    async def _run(self) -> None:
        log = self._log
        while not log.is_closed:
            is_due = self._wants_flush or log.flush_due_offset > log.flushed_offset
            began_ms = self._clock.monotonic_ms()
            try:
                if self._wants_checkpoint:
                    self._wants_checkpoint = False  # If this one fails, the periodic checkpoint makes up for it.
                    await checkpoint(log)
                elif is_due:
                    self._wants_flush = False
                    await flush(log)
                else:
                    break
                self._tally.flushes += 1
                self._tally.flush_ms += self._clock.monotonic_ms() - began_ms
            except OSError as error:
                logger.warning("cannot flush %s yet: %s", log.folder, error.strerror)
                self._wants_flush = is_due
                await self._clock.sleep(_RETRY_MS)
            self._flushed()
        self._is_running = False
