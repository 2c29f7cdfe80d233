"""The tasks of one broker: they end with it, and a failure in any of them stops it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ottla.host.agenda import Agenda

T = TypeVar("T")


class Tasks:
    """Unlike asyncio.TaskGroup, it takes tasks from plain callbacks and leaves its owner to stop in good order."""

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[Any], None] = {}  # A dict, so that they are cancelled in a fixed order.
        self.agenda = Agenda()
        self.failure: BaseException | None = None
        self.failed = asyncio.Event()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.get_running_loop().create_task(work)
        self._running[task] = None
        task.add_done_callback(self._finished)
        return task

    def guarded(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Wraps a timer's callback, whose failure the loop would only log."""

        def call() -> None:
            try:
                callback()
            except Exception as error:
                self.fail(error)

        return call

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self.failed.set()

    async def close(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        del self._running[task]
        if not task.cancelled() and (error := task.exception()) is not None:
            self.fail(error)
