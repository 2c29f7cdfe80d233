"""How a consumer's tasks wait for each other."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any

from ottla.host import Clock
from ottla.host.tasks import Tasks


class Signal:
    """Wakes those that wait now. Each looks for itself at what has changed."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiting: list[asyncio.Event] = []

    def notify(self) -> None:
        for event in self._waiting:
            event.set()

    async def wait(self, timeout_ms: float = math.inf) -> None:
        self._waiting.append(event := asyncio.Event())
        try:
            await (event.wait() if timeout_ms == math.inf else self._clock.wait(event, timeout_ms))
        finally:
            self._waiting.remove(event)

    async def until(self, condition: Callable[[], object], timeout_ms: float = math.inf) -> None:
        deadline_ms = self._clock.monotonic_ms() + timeout_ms
        while not condition() and (left_ms := deadline_ms - self._clock.monotonic_ms()) > 0:
            await self.wait(max(left_ms, 1))


async def until_one_fails(*works: Coroutine[Any, Any, None]) -> BaseException:
    """Runs them side by side. All have ended when it returns the first failure."""
    tasks = Tasks()
    try:
        for work in works:
            tasks.spawn(work)
        await tasks.failed.wait()
    finally:
        await tasks.close()
    assert tasks.failure is not None
    return tasks.failure
