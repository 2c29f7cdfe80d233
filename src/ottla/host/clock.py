"""Time, in Kafka's unit: milliseconds."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The real time and the running loop's timers. A test or a simulator overrides what it wants to control."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    @property
    def calendar(self) -> "Clock":
        """The clock by which records, sessions and transactions expire. A test moves it and leaves liveness alone."""
        return self

    def now_ms(self) -> int:
        """Since 1970. It can jump, so it dates things and never measures a wait."""
        return time.time_ns() // 1_000_000

    def monotonic_ms(self) -> float:
        return time.monotonic() * 1000

    def call_later(self, delay_ms: float, callback: Callable[[], object]) -> Timer:
        return self._loop.call_later(delay_ms / 1000, callback)

    async def sleep(self, delay_ms: float) -> None:
        await self.wait(asyncio.Event(), delay_ms)

    @contextlib.asynccontextmanager
    async def timeout(self, delay_ms: float) -> AsyncIterator[None]:
        """`asyncio.timeout`, by this clock."""
        async with asyncio.timeout(None) as scope:
            timer = self.call_later(delay_ms, lambda: scope.reschedule(0))
            try:
                yield
            finally:
                timer.cancel()

    async def wait(self, event: asyncio.Event, timeout_ms: float) -> None:
        """Waits until the event is set or the time is up, and leaves it cleared."""
        timer = self.call_later(timeout_ms, event.set)
        try:
            await event.wait()
        finally:
            timer.cancel()
        event.clear()


class Pacer:
    """Cuts long work on the loop into slices, so that requests are served in between."""

    SLICE_MS = 1.0

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._slice_began_ms = clock.monotonic_ms()

    async def breathe(self) -> None:
        if self._clock.monotonic_ms() - self._slice_began_ms >= self.SLICE_MS:
            await asyncio.sleep(0)
            self._slice_began_ms = self._clock.monotonic_ms()
