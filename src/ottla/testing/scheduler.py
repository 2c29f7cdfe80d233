"""A test cluster's scheduler of delayed records: one for all the brokers, on their loop and by their calendar."""

import asyncio
import contextlib
from collections.abc import Callable
from random import SystemRandom
from typing import TYPE_CHECKING, Any

from ottla.host import Host
from ottla.host.network import SystemNetwork
from ottla.metadata.image import ClusterImage
from ottla.protocol.delayed import is_delayed_topic
from ottla.testing.clock import BrokerClock, Calendar
from ottla.testing.disk import InlineWorkers, UnflushedDisk
from ottla.testing.errors import ClusterError
from ottla.testing.faults import SCHEDULER_ID

if TYPE_CHECKING:
    from ottla.apps.delays.scheduler import Scheduler

_LOOK_INTERVAL_MS = 1000


class OwnScheduler:
    """It starts with the first delayed topic. It joins no group, so no jump of the clock ends its session."""

    def __init__(
        self, calendar: Calendar, image: Callable[[], ClusterImage], options: Callable[[], dict[str, Any]]
    ) -> None:
        self._calendar, self._image, self._options = calendar, image, options
        self.has_news = asyncio.Event()  # Brokers set it as the metadata changes.
        self._scheduler: Scheduler | None = None
        self._stop = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None
        self._running: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._watching = asyncio.create_task(self._keep_watch())

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        self._stop.set()
        if tasks := [task for task in (self._watching, self._running) if task]:
            await asyncio.wait(tasks)

    def check(self) -> None:
        """Raises a failure once."""
        if (task := self._running) and task.done():
            self._running = None
            if not task.cancelled() and (failure := task.exception()):
                raise ClusterError(f"the scheduler of delayed records failed: {failure!r}") from failure

    async def settle(self, timeout_s: float) -> None:
        """Until it has taken in all that is written, and delivered all that is due, as far as it can."""
        if not self._watching:
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while self._follow():
                    await asyncio.sleep(0.002)
                if self._scheduler:
                    await self._scheduler.settle()
        self.check()

    async def _keep_watch(self) -> None:
        while await self.has_news.wait():
            self.has_news.clear()
            self._follow()

    def _follow(self) -> bool:
        """Returns whether the scheduler has yet to catch up with the topics."""
        topics = self._image().topics
        wanted = {
            (name, index) for name in filter(is_delayed_topic, topics) for index in range(len(topics[name].partitions))
        }
        if self._scheduler is None:
            if wanted:
                self._scheduler = self._launch()
            return bool(wanted)
        if is_behind := wanted != self._scheduler.assignment:
            self._scheduler.look_again()
        return is_behind

    def _launch(self) -> "Scheduler":
        from ottla.apps.delays.scheduler import Scheduler

        host = Host(BrokerClock(self._calendar), SystemRandom(), SystemNetwork(), UnflushedDisk(), InlineWorkers())
        options = {**self._options(), "client_id": SCHEDULER_ID, "retry_backoff_ms": 2}
        scheduler = Scheduler(options, session_timeout_ms=None, look_interval_ms=_LOOK_INTERVAL_MS, host=host)
        self._running = asyncio.create_task(scheduler.run(self._stop))
        return scheduler
