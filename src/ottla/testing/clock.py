"""Clocks that run with real time, and jump ahead when a test says so."""

import asyncio
import itertools
import math
from collections.abc import Callable
from typing import Any

from ottla.host import Clock, Timer

_TURNS_PER_TIMER = 5  # For what a timer has woken to set its next one.


class MovableClock(Clock):
    """A jump moves every reading, and every timer."""

    def __init__(self) -> None:
        super().__init__()
        self.ahead_ms = 0.0
        self._timers: dict[tuple[float, int], _Timer] = {}  # By when each is due, and then in the order of setting.
        self._numbers = itertools.count()

    def now_ms(self) -> int:
        return super().now_ms() + int(self.ahead_ms)

    def monotonic_ms(self) -> float:
        return super().monotonic_ms() + self.ahead_ms

    def call_later(self, delay_ms: float, callback: Callable[[], object]) -> Timer:
        return _Timer(self, (self.monotonic_ms() + delay_ms, next(self._numbers)), callback)

    async def advance(self, ms: float, max_stops: float = math.inf) -> None:
        """Stops at each timer on the way, and fires it. Past `max_stops`, it skips the rest of the way."""
        while self._timers and max_stops > 0:
            first = min(self._timers)
            if (step_ms := max(first[0] - self.monotonic_ms(), 0)) > ms:
                break
            self.ahead_ms, ms, max_stops = self.ahead_ms + step_ms, ms - step_ms, max_stops - 1
            self._timers[first].fire()
            for _ in range(_TURNS_PER_TIMER):
                await asyncio.sleep(0)
        self.skip(ms)

    def skip(self, ms: float) -> None:
        """Moves in one step, so that a repeating timer fires once however long that is."""
        self.ahead_ms += ms
        for timer in list(self._timers.values()):
            timer.rearm()


class _Timer:
    def __init__(self, clock: MovableClock, key: tuple[float, int], callback: Callable[[], object]) -> None:
        self._clock, self._key, self._callback = clock, key, callback
        self._real = self._arm()
        clock._timers[key] = self

    def _arm(self) -> Timer:
        return Clock.call_later(self._clock, max(self._key[0] - self._clock.monotonic_ms(), 0), self.fire)

    def rearm(self) -> None:
        self._real.cancel()
        self._real = self._arm()

    def fire(self) -> None:
        self.cancel()
        self._callback()

    def cancel(self) -> None:
        self._clock._timers.pop(self._key, None)
        self._real.cancel()


class Calendar(MovableClock):
    """The clock by which things expire. What sleeps on it is a round, such as retention's, between two visits.

    A jump does not stop for those, which would be 40,000 rounds of compaction in a week: each runs once at its end.
    """

    def __init__(self) -> None:
        super().__init__()
        self._sleepers: dict[asyncio.Task[Any], asyncio.Event] = {}

    async def sleep(self, delay_ms: float) -> None:
        task, alarm = asyncio.current_task(), asyncio.Event()
        assert task is not None
        self._sleepers[task] = alarm
        timer = Clock.call_later(self, delay_ms, alarm.set)
        try:
            await alarm.wait()
        finally:
            timer.cancel()
            self._sleepers.pop(task, None)

    def start_rounds(self) -> Callable[[], bool]:
        """Returns a way to ask whether they are over."""
        woken, self._sleepers = self._sleepers, {}
        for alarm in woken.values():
            alarm.set()
        return lambda: all(task.done() or task in self._sleepers for task in woken)


class BrokerClock(Clock):
    """It dates things by the calendar, and measures heartbeats, replicas' lag and requests' waits in real time."""

    def __init__(self, calendar: Calendar) -> None:
        super().__init__()
        self._calendar = calendar

    @property
    def calendar(self) -> Clock:
        return self._calendar

    def now_ms(self) -> int:
        return self._calendar.now_ms()
