"""Time, in Kafka's unit: milliseconds."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The real time and the running loop's timers. A test or a simulator overrides what it wants to control."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def now_ms(self) -> int:
        """Since 1970. It can jump, so it dates things and never measures a wait."""
        return time.time_ns() // 1_000_000

    def monotonic_ms(self) -> float:
        return time.monotonic() * 1000

    def call_later(self, delay_ms: float, callback: Callable[[], object]) -> Timer:
        return self._loop.call_later(delay_ms / 1000, callback)

    async def sleep(self, delay_ms: float) -> None:
        woken = asyncio.Event()
        timer = self.call_later(delay_ms, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()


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
