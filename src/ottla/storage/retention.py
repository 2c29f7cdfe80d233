"""Deletes a log's oldest segments once they are past its age or size limit."""

import logging

from ottla.host import Disk
from ottla.storage.files import sync_folder
from ottla.storage.flushing import checkpoint_locked
from ottla.storage.log import Log
from ottla.storage.segment import Segment

logger = logging.getLogger(__name__)


def expired_segments(log: Log, now_ms: int) -> list[Segment]:
    """The oldest segments that may go. Each is wholly committed, and the active one can be among them."""
    config = log.config
    excess_bytes = log.size_bytes - config.retention_bytes if config.retention_bytes >= 0 else -1
    expired = []
    for segment in log.segments:
        newest_ms = segment.index.max_timestamp if segment.index.max_timestamp >= 0 else segment.last_write_ms
        too_old = 0 <= config.retention_ms < now_ms - newest_ms
        excess_bytes -= segment.size_bytes
        if not segment.size_bytes or segment.end_offset > log.high_watermark or not (too_old or excess_bytes >= 0):
            break
        expired.append(segment)
    return expired


async def apply_retention(log: Log) -> None:
    host = log.files.host
    async with log.lock:
        expired = [] if log.is_closed else expired_segments(log, host.clock.now_ms())
        if not expired:
            return
        if expired[-1] is log.segments[-1]:
            log.roll()  # The empty segment's name keeps the log's end offset.
        del log.segments[: len(expired)]
        log.start_offset = max(log.start_offset, log.segments[0].base_offset)
        log.epochs.drop_before(log.start_offset)
        log.segments[0].is_checkpointed = False
        for segment in expired:
            segment.close()
        logger.info("%s: retention moved the start to offset %d", log.folder, log.start_offset)
        # Deleting comes before the checkpoint, which needs space: this is how a full disk gets some back.
        await host.workers.run(delete_segments, host.disk, log.folder, expired)
        await checkpoint_locked(log)


def delete_segments(disk: Disk, folder: str, segments: list[Segment]) -> None:
    """In the order given and one at a time, so that a crash leaves no hole in the log."""
    sync_folder(disk, folder)
    for segment in segments:
        for path in reversed(segment.paths):
            disk.remove(path)
        sync_folder(disk, folder)
