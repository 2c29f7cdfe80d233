"""Opens a log: trusts what the checkpoint describes, checks every batch after it, and cuts off a torn tail."""

import functools
import logging

from ottla.protocol.batch import CONTROL, BatchHeader
from ottla.protocol.markers import read_marker
from ottla.protocol.primitives import MalformedMessage
from ottla.storage.checkpoint import FORMAT, Checkpoint, read_checkpoint, read_flushed_offset
from ottla.storage.compaction.leftovers import has_leftovers, settle
from ottla.storage.config import NEVER, LogConfig
from ottla.storage.epochs import LeaderEpochs
from ottla.storage.errors import DamagedLog
from ottla.storage.files import LogFiles, read_file, sync_file, write_file
from ottla.storage.identity import write_topic_id
from ottla.storage.log import GAPS_FILE, MAX_RELATIVE_OFFSET, Log
from ottla.storage.producers import Producers
from ottla.storage.retention import base_offsets_in, delete_segments
from ottla.storage.scanning import valid_batches
from ottla.storage.segment import Segment, SegmentSummary, offsets_named

logger = logging.getLogger(__name__)


def create_log(files: LogFiles, folder: str, topic_id: bytes, config: LogConfig) -> Log:
    disk = files.host.disk
    disk.make_folder(folder)
    write_topic_id(disk, folder, topic_id)
    write_file(disk, f"{folder}/leader-epoch-checkpoint", LeaderEpochs().as_kafka_checkpoint())
    segment = _empty_segment(files, folder, 0, config)
    segment.create_files()
    segment.is_checkpointed = True  # An empty log has nothing to record.
    return Log(files, folder, config, [segment], Producers())


async def open_log(files: LogFiles, folder: str, config: LogConfig) -> Log:
    """Raises DamagedLog, having deleted no record, if flushed data is missing or changed."""
    try:
        return await _recover(files, folder, config)
    except BaseException as error:
        files.forget_folder(folder)
        if isinstance(error, MalformedMessage):
            raise DamagedLog(f"{folder} holds a batch that cannot be read: {error}") from error
        raise


async def _recover(files: LogFiles, folder: str, config: LogConfig) -> Log:
    disk = files.host.disk
    names = disk.list_folder(folder)
    flushed_offset = read_flushed_offset(disk, folder)
    try:
        checkpoint = read_checkpoint(disk, folder)
        safe_to_cut_from = flushed_offset = max(checkpoint.end_offset, flushed_offset)
    except DamagedLog as error:
        logger.warning("%s; reading the whole log instead", error)
        checkpoint, safe_to_cut_from = Checkpoint(FORMAT), NEVER
    if has_leftovers(names, checkpoint):
        await files.host.workers.run(settle, disk, folder, checkpoint)
        names = disk.list_folder(folder)

    base_offsets = offsets_named(names, ".log")
    if not base_offsets and safe_to_cut_from:
        raise DamagedLog(f"{folder} has lost its segments")
    segments = await _checkpointed_segments(files, folder, config, checkpoint, base_offsets[0]) if base_offsets else []
    if not segments:
        segments = [_empty_segment(files, folder, base_offsets[0] if base_offsets else 0, config)]
        segments[0].create_files()
    log = Log(files, folder, config, segments, Producers())
    log.start_offset = log.checkpointed_start_offset = max(log.start_offset, checkpoint.start_offset)
    log.uncommitted_markers.entries.extend(checkpoint.uncommitted_markers)
    log.cleaning = checkpoint.cleaning
    if checkpoint.end_offset >= log.start_offset:  # Otherwise epochs that it never saw may have come and gone.
        log.epochs = LeaderEpochs(checkpoint.epochs)
        log.epochs.drop_before(log.start_offset)
    log.flushed_offset = max(flushed_offset, log.start_offset)
    await restore_producers(log)

    unread = await _replay_tail(log, [offset for offset in base_offsets if offset > segments[-1].base_offset])
    torn_bytes = disk.file_size(log.segments[-1].path) - log.segments[-1].size_bytes
    if log.end_offset < (safe_to_cut_from if torn_bytes or unread else flushed_offset):
        place = f"{log.segments[-1].path} is damaged or cut short at byte {log.segments[-1].size_bytes}"
        raise DamagedLog(f"{place} (offset {log.end_offset}), which had been flushed")
    if torn_bytes or unread or any(offset > log.end_offset for offset in offsets_named(names, ".snapshot")):
        logger.warning("%s: cutting off a write that a crash left unfinished, at offset %d", folder, log.end_offset)
        await files.host.workers.run(cut_tail, log)
    log.high_watermark = min(max(checkpoint.high_watermark, log.start_offset), log.end_offset)
    log.checkpointed_high_watermark = log.high_watermark
    if not log.end_offset:
        log.segments[0].is_checkpointed = not safe_to_cut_from
    return log


def _empty_segment(files: LogFiles, folder: str, base_offset: int, config: LogConfig) -> Segment:
    return Segment(files, folder, SegmentSummary(base_offset, base_offset), config.index_interval_bytes)


async def _checkpointed_segments(
    files: LogFiles, folder: str, config: LogConfig, checkpoint: Checkpoint, first_offset: int
) -> list[Segment]:
    """The segments that the checkpoint describes, without reading more than the end of the last."""
    disk = files.host.disk
    # Retention deletes before it checkpoints, so the oldest may be gone.
    summaries = [summary for summary in checkpoint.segments if summary.base_offset >= first_offset]
    if len(summaries) < len(checkpoint.segments):
        logger.warning("%s: the segments before offset %d are gone, so the log starts there", folder, first_offset)
    segments = [Segment(files, folder, summary, config.index_interval_bytes) for summary in summaries]
    for segment in segments:
        is_last = segment is segments[-1]
        try:
            size = disk.file_size(segment.path)
        except FileNotFoundError:
            raise DamagedLog(f"{segment.path} is missing") from None
        if size < segment.size_bytes or (size > segment.size_bytes and not is_last):
            raise DamagedLog(f"{segment.path} has {size} bytes, and had {segment.size_bytes} when it was flushed")
        segment.is_checkpointed = True
    if segments:
        last = segments[-1]
        await last.check_index(at_start=True)
        last.index.trim_files()
        # A device that lies about flushing loses the newest data first, so that is worth a look.
        with files.blocking():
            position = last.index.position_before(last.end_offset)
        next_offset = last.base_offset
        async for header, _ in valid_batches(files, last.file(), position, last.size_bytes):
            position, next_offset = position + header.size_bytes, header.last_offset + 1
        if (position, next_offset) != (last.size_bytes, last.end_offset):
            raise DamagedLog(f"{last.path} is damaged at byte {position}, which had been flushed")
    return segments


async def restore_producers(log: Log) -> None:
    """From the newest sound snapshot and the batches after it. The last checkpoint left one at the very end."""
    host, replay_offset = log.files.host, log.segments[0].base_offset
    now_ms = host.clock.now_ms()
    for offset in reversed(offsets_named(host.disk.list_folder(log.folder), ".snapshot")):
        if not replay_offset <= offset <= log.end_offset:  # An older one lacks batches that retention has deleted.
            continue
        producers = Producers.from_snapshot(read_file(host.disk, log.snapshot_path(offset)) or b"", now_ms)
        if producers is not None:
            producers.last_offset = offset - 1  # A snapshot does not say where its markers lie.
            producers.max_count = log.config.max_producers
            log.producers, replay_offset = producers, offset
            break
    for segment in log.segments_from(replay_offset):
        position = await log.files.when_ready(functools.partial(segment.locate, replay_offset))
        async for header, batch in valid_batches(log.files, segment.file(), position, segment.size_bytes):
            position += header.size_bytes
            if header.producer_id >= 0 and header.attributes & CONTROL:
                log.producers.note_marker(header, read_marker(batch, header), now_ms)
            elif header.producer_id >= 0:
                log.producers.note(header, now_ms)
        if position != segment.size_bytes:
            raise DamagedLog(f"{segment.path} is damaged at byte {position}, which had been flushed")


async def _replay_tail(log: Log, later_base_offsets: list[int]) -> list[int]:
    """Takes in batches up to the first that is not whole and in order. Returns the segments that were not reached."""
    while True:
        segment = log.segments[-1]
        file_bytes = log.files.host.disk.file_size(segment.path)
        if file_bytes > segment.size_bytes:
            await _replay_segment(log, file_bytes, min(later_base_offsets, default=NEVER))
        if segment.size_bytes < file_bytes or later_base_offsets[:1] != [log.end_offset]:
            return later_base_offsets
        log.roll()  # It finds its `.log` there already.
        later_base_offsets = later_base_offsets[1:]


async def _replay_segment(log: Log, file_bytes: int, next_base_offset: int) -> None:
    """The CRC does not cover a batch's offset, so one that skips ahead is doubted.

    It is damage in a log that was never given a gap, and in any other if the next batch does not follow it. So it is
    if it skips the end of a flush or of its segment, where some batch must end: what follows would seem a torn tail.
    """
    segment, now_ms = log.segments[-1], log.files.host.clock.now_ms()

    def take(header: BatchHeader, batch: memoryview) -> None:
        segment.note(header, len(batch), now_ms)
        log.note(batch, header, now_ms)

    doubted: tuple[BatchHeader, memoryview] | None = None
    may_have_gaps = GAPS_FILE in log.files.host.disk.list_folder(log.folder)
    known_ends = (log.flushed_offset, next_base_offset)
    async for header, batch in valid_batches(log.files, segment.file(), segment.size_bytes, file_bytes):
        next_offset = doubted[0].last_offset + 1 if doubted else log.end_offset
        is_next = header.base_offset == next_offset
        fits_index = header.last_offset - segment.base_offset <= MAX_RELATIVE_OFFSET
        if not (fits_index and (is_next or (may_have_gaps and log.may_take(header, next_offset)))):
            return
        if not is_next and any(next_offset < end <= header.last_offset for end in known_ends):
            return
        if doubted:
            take(*doubted)
        doubted = None if is_next else (header, batch)
        if is_next:
            take(header, batch)
    if doubted:
        take(*doubted)


def cut_tail(log: Log) -> None:
    """Removes all that lies beyond the log's end, newest first. Blocks.

    Durably, or after another crash what was cut could be taken for the sequel of what is written next.
    """
    disk, last = log.files.host.disk, log.segments[-1]
    for offset in offsets_named(disk.list_folder(log.folder), ".snapshot"):
        if offset > log.end_offset:
            disk.remove(log.snapshot_path(offset))
    later = [offset for offset in base_offsets_in(disk, log.folder) if offset > last.base_offset]
    delete_segments(disk, log.folder, later[::-1])
    file = disk.open(last.path)
    file.truncate(last.size_bytes)
    sync_file(file, last.path)
    last.index.trim_files()
