"""The deadlines of open transactions."""

from collections.abc import Callable
from functools import partial

from ottla.host import Clock, Timer
from ottla.host.tasks import Tasks


class Timeouts:
    """A timer outlasts its transaction and serves the id's next ones, so a busy producer sets one now and then."""

    def __init__(self, clock: Clock, tasks: Tasks, time_out: Callable[[str], None]) -> None:
        self._clock, self._tasks, self._time_out = clock, tasks, time_out
        self.deadlines_ms: dict[str, float] = {}  # By the monotonic clock. To call one off, delete it.
        self._timers: dict[str, tuple[float, Timer]] = {}  # Each is due no later than its id's deadline.

    def start(self, transactional_id: str, delay_ms: float) -> None:
        self.deadlines_ms[transactional_id] = deadline_ms = self._clock.monotonic_ms() + delay_ms
        if (pending := self._timers.get(transactional_id)) is not None:
            if pending[0] <= deadline_ms:
                return
            pending[1].cancel()
        check = self._tasks.guarded(partial(self._check, transactional_id))
        self._timers[transactional_id] = deadline_ms, self._clock.call_later(max(delay_ms, 0), check)

    def close(self) -> None:
        for _, timer in self._timers.values():
            timer.cancel()

    def _check(self, transactional_id: str) -> None:
        del self._timers[transactional_id]
        if (deadline_ms := self.deadlines_ms.get(transactional_id)) is None:
            return
        if (left_ms := deadline_ms - self._clock.monotonic_ms()) >= 1:
            self.start(transactional_id, left_ms)
        else:
            self._time_out(transactional_id)
