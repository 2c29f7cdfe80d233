"""Takes records back from a follower's log: its tail, or all of it. The caller appends nothing meanwhile.

Both first lower the flushed point, durably, and only then cut, newest first. A crash at any step therefore leaves a
prefix of the log. An OSError, such as a full disk, comes before the cut and leaves every record in place.
"""

import contextlib
import itertools
from collections.abc import Callable

import msgspec

from ottla.protocol.batch import BatchHeader
from ottla.storage.checkpoint import FORMAT, Checkpoint, write_checkpoint, write_flushed_offset
from ottla.storage.epochs import LeaderEpochs
from ottla.storage.errors import disk_failure
from ottla.storage.files import sync_file, sync_folder, write_file
from ottla.storage.flushing import checkpoint_locked
from ottla.storage.identity import IDENTITY_FILE
from ottla.storage.log import Log
from ottla.storage.producers import Producers
from ottla.storage.recovery import cut_tail, restore_producers
from ottla.storage.retention import delete_segments
from ottla.storage.segment import Segment, SegmentSummary, offsets_named


async def truncate(log: Log, offset: int) -> None:
    """Drops the batch that holds `offset` and all after it. Below the log's start, it is `restart_at`.

    The log then ends with the last batch that is left, which a gap may put well before `offset`.
    """
    async with log.lock:
        if log.is_closed or offset >= log.end_offset:
            return
        if offset < log.start_offset:
            await _restart_locked(log, offset)
            return
        dropped = log.segments_from(offset)
        last = await _shortened(dropped[0], log, offset)
        if last is None:
            return
        shorter = Log(log.files, log.folder, log.config, [*log.segments[: -len(dropped)], last], Producers())
        end_offset = shorter.end_offset
        shorter.start_offset = min(log.start_offset, end_offset)
        shorter.high_watermark = min(log.high_watermark, end_offset)
        shorter.epochs = LeaderEpochs(start for start in log.epochs.starts if start[1] < end_offset)
        shorter.named_segment, shorter.cleaning = log.named_segment, log.cleaning.cut_at(end_offset)
        shorter.uncommitted_markers.entries.extend(m for m in log.uncommitted_markers.entries if m[0] < end_offset)
        if log.producers.last_offset >= end_offset:
            await restore_producers(shorter)
        else:
            shorter.producers = log.producers
        for segment in dropped:
            segment.is_checkpointed = False
        await checkpoint_locked(shorter)
        await log.files.host.workers.run(_lower_flushed_offset, log, end_offset)
        _become(log, shorter, dropped)
        await _finish(log, lambda: cut_tail(log))


async def restart_at(log: Log, offset: int) -> None:
    """Empties the log, so that it starts and ends at `offset`."""
    async with log.lock:
        if not log.is_closed:
            await _restart_locked(log, offset)


async def _restart_locked(log: Log, offset: int) -> None:
    disk, folder, blank_path = log.files.host.disk, log.folder, f"{log.folder}/segment.tmp"
    segment = Segment(log.files, folder, SegmentSummary(offset, offset), log.config.index_interval_bytes)

    def prepare() -> None:
        sync_file(disk.open(f"{folder}/{IDENTITY_FILE}"), folder)  # A checkpoint vouches for the topic id.
        sync_file(write_file(disk, blank_path, b""), blank_path)
        sync_folder(disk, folder)
        write_checkpoint(disk, folder, Checkpoint(FORMAT))
        _lower_flushed_offset(log, 0)

    def replace_segments() -> None:
        """Files are unlinked, never cut, as a reply may still be sending them. One segment exists at all times."""
        names = disk.list_folder(folder)
        for snapshot_offset in offsets_named(names, ".snapshot"):
            disk.remove(log.snapshot_path(snapshot_offset))
        oldest, *later = offsets_named(names, ".log")
        delete_segments(disk, folder, later[::-1])
        disk.rename(blank_path, segment.path)
        delete_segments(disk, folder, [oldest] if oldest != offset else [])
        with contextlib.suppress(OSError):  # The next checkpoint makes index files that are missing.
            segment.index.trim_files()

    for old in log.segments:
        old.is_checkpointed = False
    await log.files.host.workers.run(prepare)
    _become(log, Log(log.files, folder, log.config, [segment], Producers()), log.segments)
    await _finish(log, replace_segments)
    with contextlib.suppress(OSError):  # The segment's name says all that recovery needs.
        await checkpoint_locked(log)


async def _shortened(segment: Segment, log: Log, offset: int) -> Segment | None:
    """The segment as it was before the batch that holds `offset`. None if the log is closed meanwhile."""
    files = log.files
    await segment.check_index()
    if log.is_closed:
        return None
    size_bytes, first_dropped = await files.when_ready(lambda: next(segment.walk(segment.locate(offset))))
    summary = segment.summary()
    index = await files.host.workers.run(segment.index.summary_before, first_dropped.base_offset, size_bytes)

    def walk_unindexed() -> list[tuple[int, BatchHeader]]:
        batches = segment.walk(size_bytes - index.unindexed_bytes)
        return list(itertools.takewhile(lambda found: found[0] < size_bytes, batches))

    unindexed = [header for _, header in await files.when_ready(walk_unindexed)]
    end_offset = unindexed[-1].last_offset + 1 if unindexed else segment.base_offset
    summary = msgspec.structs.replace(summary, end_offset=end_offset, size_bytes=size_bytes, index=index)
    shortened = Segment(files, log.folder, summary, segment.index_interval_bytes, index_is_trusted=True)
    for header in unindexed:
        shortened.index.note_timestamp(header)
    return shortened


def _lower_flushed_offset(log: Log, offset: int) -> None:
    sync_file(write_flushed_offset(log.files.host.disk, log.folder, offset), log.folder)


def _become(log: Log, other: Log, dropped: list[Segment]) -> None:
    """In one step, so that no reader sees a log that is half cut."""
    for segment in dropped:
        segment.close()
    log.segments, log.epochs, log.producers = other.segments, other.epochs, other.producers
    log.uncommitted_markers, log.checkpointed_start_offset = other.uncommitted_markers, other.checkpointed_start_offset
    log.start_offset, log.high_watermark, log.end_offset = other.start_offset, other.high_watermark, other.end_offset
    log.flushed_offset, log.flush_due_offset, log.named_segment = other.end_offset, 0, other.named_segment
    log.cleaning, log.truncations = other.cleaning, log.truncations + 1
    if log.is_closed:
        log.close()


async def _finish(log: Log, cut: Callable[[], None]) -> None:
    try:
        await log.files.host.workers.run(cut)
    except OSError as error:  # An append would now mix with what should have gone.
        raise disk_failure(f"truncate {log.folder}", error) from error
