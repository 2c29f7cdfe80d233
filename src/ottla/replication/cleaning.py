"""The round that compacts this broker's logs, leaders' and followers' alike, one at a time."""

import logging
import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ottla.host.clock import Pacer
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas
from ottla.storage.compaction.cleaner import compact
from ottla.storage.errors import DamagedLog

logger = logging.getLogger(__name__)

_MIN_BACKOFF_MS = 10
_RETRY_MS = 60_000  # A pass that has filled the disk would only fill it again.


class CleanerConfig(NamedTuple):
    is_enabled: bool
    backoff_ms: int
    map_bytes: int


async def keep_compacting(replicas: Replicas, config: CleanerConfig) -> None:
    """Each log that is due gets one pass a round, so that one which needs many does not starve the others."""
    clock, resting_until_ms = replicas.context.clock.calendar, WeakKeyDictionary[Partition, float]()
    was_busy = False
    while config.is_enabled:
        await clock.sleep(_MIN_BACKOFF_MS if was_busy else max(config.backoff_ms, _MIN_BACKOFF_MS))
        was_busy, pacer = False, Pacer(clock)
        for partition in [partition for partition in replicas.partitions.values() if partition.log.config.compacts]:
            if partition.is_offline or resting_until_ms.get(partition, -math.inf) > clock.monotonic_ms():
                continue
            # A replica that is away would otherwise keep a deleted key, or a transaction open, for ever.
            may_forget = len(partition.state.isr) == len(partition.state.replicas)
            try:
                was_busy |= await compact(partition.log, config.map_bytes, may_forget=may_forget)
            except OSError as error:
                logger.warning("cannot compact %s: %s. It is tried again in a minute.", partition, error.strerror)
                resting_until_ms[partition] = clock.monotonic_ms() + _RETRY_MS
            except DamagedLog as error:
                _report_damage(partition, replicas.context.broker_id, error)
                resting_until_ms[partition] = math.inf
            await pacer.breathe()


def _report_damage(partition: Partition, broker_id: int, error: DamagedLog) -> None:
    """With a sound copy elsewhere, this one is fetched again. The only copy serves what it can."""
    if any(other != broker_id for other in partition.state.isr):
        partition.storage_refusal(error)
    else:
        logger.error("%s is no longer compacted: %s. Restore its folder, and restart the broker.", partition, error)
