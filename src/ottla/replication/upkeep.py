"""The rounds that visit every log: checkpoints and retention. A log with nothing to do costs a glance."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable

from ottla.host import Clock
from ottla.host.clock import Pacer
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas
from ottla.storage.flushing import checkpoint, needs_checkpoint
from ottla.storage.log import Log
from ottla.storage.retention import apply_retention

logger = logging.getLogger(__name__)

_MIN_INTERVAL_MS = 10
_FIRST_RETENTION_CHECK_MS = 30_000  # A broker that is often restarted must not put it off for ever.


async def _visit(clock: Clock, partitions: Iterable[Partition], job: Callable[[Log], Awaitable[None]]) -> bool:
    """False if the job failed for some log."""
    pacer, succeeded = Pacer(clock), True
    for partition in partitions:
        try:
            if not partition.is_offline:
                await job(partition.log)
        except OSError as error:
            logger.warning("cannot tend %s: %s", partition.log.folder, error.strerror)
            succeeded = False
        await pacer.breathe()
    return succeeded


async def checkpoint_all(clock: Clock, replicas: Replicas, at_once: int = 1) -> bool:
    """True if every log is now flushed."""
    changed = iter([partition for partition in replicas.partitions.values() if needs_checkpoint(partition.log)])
    return all(await asyncio.gather(*(_visit(clock, changed, checkpoint) for _ in range(at_once))))


async def keep_checkpointing(clock: Clock, replicas: Replicas, interval_ms: int) -> None:
    """Bounds what recovery has to read."""
    while True:
        await clock.sleep(max(interval_ms, _MIN_INTERVAL_MS))
        await checkpoint_all(clock, replicas)


async def keep_expiring(clock: Clock, replicas: Replicas, interval_ms: int, producer_expiry_ms: int) -> None:
    async def expire(log: Log) -> None:
        log.producers.forget_silent_since(clock.now_ms() - producer_expiry_ms)
        await apply_retention(log)

    await clock.sleep(min(interval_ms, _FIRST_RETENTION_CHECK_MS))
    while True:
        await _visit(clock, list(replicas.partitions.values()), expire)
        await clock.sleep(max(interval_ms, _MIN_INTERVAL_MS))
