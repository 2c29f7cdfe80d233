# cython: boundscheck=True, wraparound=True
"""Requests that wait for an offset to be reached."""

import heapq
import math
from collections.abc import Callable

from ottla.host import Clock, Timer
from ottla.protocol.errors import ErrorCode

Outcome = Callable[[ErrorCode], None]


class OffsetWaiters:
    """They share one timer, so a wait that ends in time costs none. Connections bound how many there are."""

    __slots__ = ("_arrivals", "_clock", "_timer", "_timer_due_ms", "waiting")

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.waiting: list[tuple[int, int, float, Outcome]] = []  # A heap: offset, arrival, deadline, callback.
        self._arrivals = 0
        self._timer: Timer | None = None
        self._timer_due_ms = math.inf

    def add(self, offset: int, timeout_ms: float, outcome: Outcome) -> None:
        deadline_ms = self._clock.monotonic_ms() + timeout_ms
        self._arrivals += 1
        heapq.heappush(self.waiting, (offset, self._arrivals, deadline_ms, outcome))
        if deadline_ms < self._timer_due_ms:
            self._set_timer(deadline_ms)

    def reach(self, offset: int, code: ErrorCode = ErrorCode.NONE) -> None:
        while self.waiting and self.waiting[0][0] <= offset:
            heapq.heappop(self.waiting)[3](code)

    def fail_all(self, code: ErrorCode) -> None:
        if self._timer is None and not self.waiting:
            return
        self._set_timer(math.inf)
        waiting, self.waiting = self.waiting, []
        for _, _, _, outcome in sorted(waiting):
            outcome(code)

    def _set_timer(self, due_ms: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_due_ms = due_ms
        delay_ms = max(due_ms - self._clock.monotonic_ms(), 1)
        self._timer = None if due_ms == math.inf else self._clock.call_later(delay_ms, self._expire)

    def _expire(self) -> None:
        now_ms, waiting = self._clock.monotonic_ms(), sorted(self.waiting)
        self.waiting = [waiter for waiter in waiting if waiter[2] > now_ms]
        self._set_timer(min((waiter[2] for waiter in self.waiting), default=math.inf))
        for _, _, deadline_ms, outcome in waiting:
            if deadline_ms <= now_ms:
                outcome(ErrorCode.REQUEST_TIMED_OUT)
