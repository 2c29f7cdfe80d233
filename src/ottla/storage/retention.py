"""Deletes a log's oldest segments once they are below its start, or past its age or size limit."""

import logging

from ottla.host import Disk
from ottla.storage.files import sync_folder
from ottla.storage.flushing import checkpoint_locked
from ottla.storage.log import Log
from ottla.storage.segment import SEGMENT_SUFFIXES, Segment, file_stem, offsets_named

logger = logging.getLogger(__name__)


def expired_segments(log: Log, now_ms: int) -> list[Segment]:
    """The oldest segments that may go. Each is wholly committed, and the active one can be among them."""
    config = log.config
    excess_bytes = log.size_bytes - config.retention_bytes if config.retention_bytes >= 0 else -1
    expired = []
    for segment in log.segments:
        too_old = 0 <= config.retention_ms < now_ms - segment.newest_ms
        excess_bytes -= segment.size_bytes
        is_due = too_old or excess_bytes >= 0 or segment.end_offset <= log.start_offset
        if not (is_due and segment.size_bytes and segment.end_offset <= log.high_watermark):
            break
        expired.append(segment)
    return expired


async def apply_retention(log: Log) -> None:
    now_ms = log.files.host.clock.now_ms
    if log.start_offset == log.checkpointed_start_offset and not expired_segments(log, now_ms()):
        return  # As for nearly every log, in every round. The lock costs more than the look.
    async with log.lock:
        if not log.is_closed:
            await _drop(log, expired_segments(log, now_ms()))


async def delete_before(log: Log, offset: int) -> None:
    """Durably moves the start up to `offset`, but not past the high watermark. After an OSError, call it again."""
    async with log.lock:
        if not log.is_closed:
            log.start_offset = max(log.start_offset, min(offset, log.high_watermark))
            below = [
                segment for segment in log.segments if segment.size_bytes and segment.end_offset <= log.start_offset
            ]
            await _drop(log, below)


async def _drop(log: Log, expired: list[Segment]) -> None:
    """Deletes these oldest segments, and records the start if it has moved."""
    if expired and expired[-1] is log.segments[-1]:
        try:
            log.roll()  # The empty segment's name keeps the log's end offset.
        except OSError:
            expired.pop()  # The others may free the space for that.
            if not expired:
                raise
    if not expired and log.start_offset == log.checkpointed_start_offset:
        return
    del log.segments[: len(expired)]
    log.start_offset = max(log.start_offset, log.segments[0].base_offset)
    log.epochs.drop_before(log.start_offset)
    if expired:
        log.segments[0].is_checkpointed = False
        for segment in expired:
            segment.close()
        logger.info("%s: deleting the segments before offset %d", log.folder, log.segments[0].base_offset)
        # Deleting comes before the checkpoint, which needs space: this is how a full disk gets some back.
        host = log.files.host
        await host.workers.run(_delete_segments_before, host.disk, log.folder, log.segments[0].base_offset)
    await checkpoint_locked(log)


def _delete_segments_before(disk: Disk, folder: str, offset: int) -> None:
    """By the folder's listing, so that what a failed deletion left behind goes first."""
    delete_segments(disk, folder, [base for base in base_offsets_in(disk, folder) if base < offset])


def base_offsets_in(disk: Disk, folder: str) -> list[int]:
    """Of every segment that has any file there, in order."""
    names = disk.list_folder(folder)
    return sorted({offset for suffix in SEGMENT_SUFFIXES for offset in offsets_named(names, suffix)})


def delete_segments(disk: Disk, folder: str, base_offsets: list[int]) -> None:
    """In the order given and one at a time, so that a crash leaves no hole in the log."""
    sync_folder(disk, folder)
    for base_offset in base_offsets:
        for suffix in SEGMENT_SUFFIXES:
            disk.remove(file_stem(folder, base_offset) + suffix)
        sync_folder(disk, folder)
