"""The rounds that visit every log: checkpoints, retention and the ISR. One with nothing to do costs a glance."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Iterable

from ottla.host import Clock
from ottla.host.clock import Pacer
from ottla.metadata.changes import Draft
from ottla.metadata.reports import take_reports
from ottla.metadata.store import StoreUnavailable
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas
from ottla.storage.compaction.cleaner import clear_away
from ottla.storage.flushing import checkpoint, needs_checkpoint
from ottla.storage.log import Log
from ottla.storage.retention import apply_retention

logger = logging.getLogger(__name__)

_MIN_INTERVAL_MS = 10
_REVIEWS_PER_LAG = 5
_REPORT_RETRY_MS = 200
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


async def clear_away_compaction(clock: Clock, replicas: Replicas) -> None:
    """For a stop, which may have cut a pass short: the log tools will not touch a folder with half a segment in it."""
    await _visit(clock, [each for each in replicas.partitions.values() if each.log.config.compacts], clear_away)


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


async def keep_reviewing_isrs(replicas: Replicas) -> None:
    context = replicas.context
    while True:
        await context.clock.sleep(context.config.max_lag_ms / _REVIEWS_PER_LAG)
        for partition in replicas.partitions.values():
            if len(partition.state.replicas) > 1:
                partition.review_laggards()
                partition.review_joiners()


async def keep_reporting(replicas: Replicas, commit: Callable[[Callable[[Draft], None]], Awaitable[None]]) -> None:
    """Commits the replicas' reports, all that are waiting at once. One whose fate is unknown is sent until it is."""
    context = replicas.context
    while True:
        await context.has_reports.wait()
        context.has_reports.clear()
        reports = list(context.reports.items())
        try:
            await commit(functools.partial(take_reports, broker_id=context.broker_id, reports=reports))
        except StoreUnavailable:
            await context.clock.sleep(_REPORT_RETRY_MS)
            context.has_reports.set()
            continue
        for key, report in reports:
            if context.reports.get(key) is report:
                del context.reports[key]
            replicas.note_committed(key, report)
