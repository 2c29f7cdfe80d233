"""Validates batches on worker threads, with a bound on the memory that they inflate into together."""

import asyncio

from ottla.host.workers import Workers
from ottla.protocol.batch import BatchHeader
from ottla.protocol.validation import BatchRules, TooMuchWork, validate

SIDE_BY_SIDE_BYTES = 8 << 20


class Inflation:
    """A batch's size is known only by inflating it. Those that turn out large begin again, one at a time."""

    def __init__(self, workers: Workers) -> None:
        self._workers, self._large = workers, asyncio.Lock()

    async def validate(self, batch: memoryview, rules: BatchRules, now_ms: int) -> tuple[memoryview, BatchHeader]:
        try:
            return await self._workers.run(validate, batch, rules, now_ms, SIDE_BY_SIDE_BYTES)
        except TooMuchWork:
            pass  # Waiting in here would keep what it has inflated, through the traceback.
        async with self._large:
            return await self._workers.run(validate, batch, rules, now_ms)
