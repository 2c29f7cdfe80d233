"""Gets a log onto the device, in a worker: a bare flush for acknowledgements, and the checkpoint for recovery.

An OSError from either has lost nothing and may be tried again. A DiskFailure may not.
"""

import contextlib
import os.path
from collections.abc import Callable

from ottla.storage.checkpoint import FORMAT, Checkpoint, write_checkpoint, write_flushed_offset
from ottla.storage.files import read_file, sync_file, sync_folder, write_file
from ottla.storage.identity import IDENTITY_FILE
from ottla.storage.log import Log
from ottla.storage.segment import offsets_named


async def flush(log: Log) -> None:
    """Flushes all that has been appended. Requests that arrive meanwhile share the next call."""
    async with log.lock:
        if log.is_closed or log.flushed_offset == log.end_offset:
            return
        # From the segment in which the last flush ended: a failed write may have been cut off it since.
        await _sync(log, [segment.path for segment in log.segments_from(log.flushed_offset - 1)], lambda: None)


def needs_checkpoint(log: Log) -> bool:
    # A restart should neither hide what was shown nor show what was deleted.
    has_moved = (log.start_offset, log.high_watermark) != (
        log.checkpointed_start_offset,
        log.checkpointed_high_watermark,
    )
    return has_moved or not all(segment.is_checkpointed for segment in log.segments)


async def checkpoint(log: Log) -> None:
    """Flushes the log and records its state, so that recovery starts from here."""
    async with log.lock:
        if not log.is_closed:
            await checkpoint_locked(log)


async def checkpoint_locked(log: Log) -> Checkpoint:
    disk = log.files.host.disk
    summaries = [segment.summary() for segment in log.segments]
    log.uncommitted_markers.drop_before(log.high_watermark)
    history = (list(log.epochs.starts), summaries, list(log.uncommitted_markers.entries), log.cleaning)
    state = Checkpoint(FORMAT, log.start_offset, log.high_watermark, *history)
    producers, epochs = log.producers.snapshot(), log.epochs.as_kafka_checkpoint()
    keep = {state.end_offset, *(summary.base_offset for summary in summaries)}

    def record() -> None:
        snapshot_path = log.snapshot_path(state.end_offset)
        is_written = read_file(disk, snapshot_path) == producers  # Writing it again would risk tearing it.
        sync_file(disk.open(snapshot_path) if is_written else write_file(disk, snapshot_path, producers), snapshot_path)
        write_checkpoint(disk, log.folder, state)
        offsets = offsets_named(disk.list_folder(log.folder), ".snapshot")
        # A truncation stops at the high watermark or above, and replays from the snapshot before that.
        keep.update([offset for offset in offsets if state.start_offset <= offset <= state.high_watermark][-1:])
        for offset in offsets:
            if offset < state.end_offset and offset not in keep:
                disk.remove(log.snapshot_path(offset))
        # For Kafka's tools and for people. Recovery takes the epochs from the checkpoint.
        if read_file(disk, epochs_path := f"{log.folder}/leader-epoch-checkpoint") != epochs:
            write_file(disk, epochs_path, epochs)

    changed = [segment for segment in log.segments if not segment.is_checkpointed]
    for segment in changed:
        segment.is_checkpointed = True  # Set first: an append while the worker runs clears it again.
    try:
        await _sync(log, [path for segment in changed for path in segment.paths], record)
    except BaseException:
        for segment in changed:
            segment.is_checkpointed = False
        raise
    log.checkpointed_start_offset, log.checkpointed_high_watermark = state.start_offset, state.high_watermark
    return state


async def _sync(log: Log, paths: list[str], then: Callable[[], None]) -> None:
    """Flushes these files and the names of any new ones, calls `then`, and notes the flushed offset, in a worker."""
    disk, newest, end_offset = log.files.host.disk, log.segments[-1], log.end_offset
    folders = [] if log.named_segment is newest and not newest.has_gaps else [log.folder]  # A gap may make a file.
    if log.named_segment is None:
        paths = [*paths, f"{log.folder}/{IDENTITY_FILE}"]
        folders.append(os.path.dirname(log.folder))

    def sync() -> None:
        for path in paths:
            # An index that has gone missing is made anew, empty; its CRC then has it rebuilt.
            sync_file(disk.open(path, create=path.endswith("index")), path)
        for folder in folders:
            sync_folder(disk, folder)
        then()
        with contextlib.suppress(OSError):
            write_flushed_offset(disk, log.folder, end_offset)

    await log.files.host.workers.run(sync)
    log.flushed_offset, log.named_segment = end_offset, newest
