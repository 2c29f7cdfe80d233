"""A task that is cancelled while a worker does its job."""

import asyncio
import contextlib
import errno
import threading

import pytest

from ottla.host.workers import ThreadWorkers
from ottla.storage.errors import DamagedLog, DiskFailure


@pytest.mark.parametrize(
    ("failure", "ending"),
    [(OSError(errno.ENOSPC, "full"), asyncio.CancelledError), (DiskFailure("a flush failed"), DiskFailure)],
)
def test_only_a_failure_that_nobody_retries_takes_the_place_of_a_cancellation(failure, ending):
    workers, cancelled = ThreadWorkers(), threading.Event()

    def job():
        cancelled.wait()
        raise failure

    async def cancel_under_way():
        task = asyncio.create_task(workers.run(job))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.sleep(0)
        cancelled.set()
        with pytest.raises(ending):
            await task

    asyncio.run(cancel_under_way())
    workers.close()


def test_a_round_that_handles_the_failure_is_still_cancelled():
    workers, cancelled = ThreadWorkers(), threading.Event()

    def job():
        cancelled.wait()
        raise DamagedLog("a bad batch")

    async def one_round():
        with contextlib.suppress(DamagedLog):
            await workers.run(job)
        await asyncio.sleep(0)

    async def cancel_under_way():
        task = asyncio.create_task(one_round())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.sleep(0)
        cancelled.set()
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(cancel_under_way())
    workers.close()
