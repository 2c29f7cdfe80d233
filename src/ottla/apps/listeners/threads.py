"""The threads on which handlers that block are called."""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable

_Ending = tuple[object, BaseException | None]


class Threads:
    """As many as there are calls at once. They are daemons, unlike an executor's, so a stuck one delays no exit."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loop = asyncio.get_running_loop()
        self._calls: queue.SimpleQueue[tuple[Callable[[], object], asyncio.Future[_Ending]] | None] = (
            queue.SimpleQueue()
        )
        self._count = 0
        self._busy = 0

    async def call(self, function: Callable[[], object]) -> _Ending:
        """Its result or its exception. If the wait is cancelled, the function still runs to its end."""
        if self._busy == self._count:
            name = f"ottla-{self._name}-{self._count}"
            threading.Thread(target=contextvars.copy_context().run, args=[self._serve], name=name, daemon=True).start()
            self._count += 1
        self._busy += 1
        ending: asyncio.Future[_Ending] = self._loop.create_future()
        self._calls.put((function, ending))
        return await ending

    def close(self) -> None:
        for _ in range(self._count):
            self._calls.put(None)

    def _serve(self) -> None:
        while (call := self._calls.get()) is not None:
            function, ending = call
            result, error = None, None
            try:
                if not ending.cancelled():
                    result = function()
            except BaseException as raised:
                error = raised
            with contextlib.suppress(RuntimeError):  # The loop has ended.
                self._loop.call_soon_threadsafe(self._report, ending, (result, error))

    def _report(self, future: asyncio.Future[_Ending], ending: _Ending) -> None:
        self._busy -= 1
        if not future.done():
            future.set_result(ending)
