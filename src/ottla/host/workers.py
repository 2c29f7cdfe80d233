"""Threads for work that blocks. It must release the GIL: one busy Python thread slows the loop sevenfold."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Workers(Protocol):
    async def run(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T: ...

    def close(self) -> None:
        """Waits for the work that has begun."""


async def see_through(job: asyncio.Future[T]) -> T:
    """A thread cannot be stopped. A cancelled caller's locks must outlast it, and a grave failure must be seen."""
    try:
        return await asyncio.shield(job)
    except asyncio.CancelledError:
        try:
            await job
        except OSError:
            pass  # It may pass, and is no reason for the stop to fail.
        except Exception:
            if (task := asyncio.current_task()) is not None:
                task.cancel()  # A caller that handles the failure must still end.
            raise
        raise


class ThreadWorkers:
    """Each caller awaits its own job, so the queue is no longer than the number of tasks."""

    def __init__(self, threads: int = 8) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="ottla-worker")

    async def run(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await see_through(asyncio.get_running_loop().run_in_executor(self._pool, work, *arguments))

    def close(self) -> None:
        self._pool.shutdown()
