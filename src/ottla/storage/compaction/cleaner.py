"""One pass of compaction: learns the keys of the records that are new, then rewrites the log from its oldest segment.

That order is what makes each swap safe alone: a tombstone or a marker goes only after all that it speaks of.
"""

import contextlib
import logging

import msgspec

from ottla.protocol.batch import CONTROL
from ottla.protocol.primitives import MalformedMessage
from ottla.storage.checkpoint import read_checkpoint
from ottla.storage.compaction.keymap import KeyMap
from ottla.storage.compaction.leftovers import has_leftovers, remove_staged, settle
from ottla.storage.compaction.plan import due_segments, is_overdue, merge_groups
from ottla.storage.compaction.sieve import Sieve
from ottla.storage.compaction.source import Interrupted, Source
from ottla.storage.compaction.staging import StagedSegment
from ottla.storage.compaction.swap import swap
from ottla.storage.errors import DamagedLog
from ottla.storage.flushing import checkpoint_locked
from ottla.storage.log import Log
from ottla.storage.segment import Segment

logger = logging.getLogger(__name__)

_MAX_REST_MS = 60_000


async def compact(log: Log, map_bytes: int, *, may_forget: bool = True) -> bool:
    """Makes a pass if one is due, and says whether it did. Tombstones and markers go only if `may_forget`.

    After an OSError or DamagedLog, the log is whole and partly compacted. Only one pass at a time may run on a log.
    """
    host, now_ms = log.files.host, log.files.host.clock.now_ms()
    if not log.config.compacts:
        return False
    await _roll_if_overdue(log, now_ms)
    if log.is_closed or not log.config.compacts or not (segments := due_segments(log, now_ms, may_forget)):
        return False
    source, end_offset = Source(log), segments[-1].end_offset
    start_offset = max(log.cleaning.clean_offset, segments[0].base_offset)
    if log.cleaning.goal_offset <= start_offset:
        log.cleaning = msgspec.structs.replace(log.cleaning, goal_offset=end_offset)
    keys = KeyMap(start_offset, end_offset, map_bytes, host.random.randbytes(16))
    try:
        await _learn(source, keys, [segment for segment in segments if segment.end_offset > start_offset], start_offset)
        sieve, freed_bytes = Sieve(source, keys, now_ms, may_forget), 0
        for group in merge_groups([each for each in segments if each.base_offset < keys.end_offset], log.config):
            freed_bytes += await _rewrite(source, sieve, group)
        await _record(source, keys.end_offset, sieve.horizon_ms)
        logger.info("%s: compacted up to offset %d, freeing %d bytes", log.folder, keys.end_offset, max(freed_bytes, 0))
    except Interrupted:
        pass
    except MalformedMessage as error:
        raise DamagedLog(f"{log.folder} holds a batch that cannot be read: {error}") from error
    finally:
        await host.workers.run(keys.close)
    return True


async def clear_away(log: Log) -> None:
    """Does now what the next start would do about a pass that was cancelled. No pass may be running."""
    disk = log.files.host.disk

    def clear() -> None:
        with contextlib.suppress(DamagedLog):  # That is for the next start to report.
            checkpoint = read_checkpoint(disk, log.folder)
            if has_leftovers(disk.list_folder(log.folder), checkpoint):
                settle(disk, log.folder, checkpoint)

    async with log.lock:
        if not log.is_closed:
            await log.files.host.workers.run(clear)


async def _roll_if_overdue(log: Log, now_ms: int) -> None:
    """A backfill's records arrive overdue. Without a rest, each round would roll for them and read the whole log."""
    active, rest_ms = log.segments[-1], min(log.config.max_compaction_lag_ms, _MAX_REST_MS)
    if is_overdue(active, log.config, now_ms) and now_ms - active.first_write_ms >= rest_ms:
        async with log.lock:
            if not log.is_closed and log.segments[-1].size_bytes:
                log.roll()


async def _learn(source: Source, keys: KeyMap, segments: list[Segment], start_offset: int) -> None:
    for segment in segments:
        source.begin(segment)
        async with contextlib.aclosing(source.batches(segment, start_offset)) as batches:
            async for header, batch in batches:
                if header.attributes & CONTROL or await source.is_aborted(header):
                    continue
                body, position = await source.inflate(batch, header), 0
                while (position := keys.learn(body, position, header.base_offset)) < len(body):
                    await source.pacer.breathe()
                if keys.end_offset <= header.base_offset + header.last_offset_delta:
                    return


async def _rewrite(source: Source, sieve: Sieve, group: list[Segment]) -> int:
    """Returns the bytes freed."""
    source.begin(group[0])
    staged = StagedSegment(source, group, sieve.transactions)
    try:
        await _fill(source, sieve, staged)
        if staged.has_diverged:
            await swap(source, staged)
            return sum(segment.size_bytes for segment in group) - staged.segment.size_bytes
    except (Interrupted, OSError, DamagedLog, MalformedMessage):
        await _discard(source.log, staged)
        raise
    finally:
        staged.close()
    await _discard(source.log, staged)
    return 0


async def _fill(source: Source, sieve: Sieve, staged: StagedSegment) -> None:
    last_offset = staged.group[-1].end_offset - 1
    if len(staged.group) > 1:
        await staged.diverge()
    for segment in staged.group:
        async with contextlib.aclosing(source.batches(segment)) as batches:
            async for header, batch in batches:
                kept = await sieve.sift(header, batch, header.base_offset + header.last_offset_delta == last_offset)
                if kept is not batch and not staged.has_diverged:
                    await staged.diverge()
                if kept is not None:
                    await staged.add(header, kept, segment.last_write_ms)


async def _discard(log: Log, staged: StagedSegment) -> None:
    """What is left of a closed log goes with its folder, or at the next start."""
    staged.close()
    async with log.lock:
        if not log.is_closed:
            await log.files.host.workers.run(remove_staged, log.files.host.disk, log.folder)


async def _record(source: Source, clean_offset: int, horizon_ms: int) -> None:
    log = source.log
    async with log.lock:
        if log.is_closed or source.has_changed:
            raise Interrupted
        log.cleaning = msgspec.structs.replace(log.cleaning, clean_offset=clean_offset, horizon_ms=horizon_ms)
        log.segments[-1].is_checkpointed = False  # Should this checkpoint fail, the periodic one makes up for it.
        await checkpoint_locked(log)
