"""Opens a log: trusts what the checkpoint describes, checks every batch after it, and cuts off a torn tail."""

import bisect
import functools
import logging
from collections.abc import Awaitable, Callable, Iterable

from ottla.host.clock import Pacer
from ottla.protocol.batch import CONTROL, BatchHeader
from ottla.protocol.markers import read_marker
from ottla.protocol.primitives import MalformedMessage
from ottla.storage.checkpoint import FORMAT, Checkpoint, read_checkpoint, read_flushed_offset
from ottla.storage.compaction.leftovers import has_leftovers, settle
from ottla.storage.config import NEVER, LogConfig
from ottla.storage.epochs import LeaderEpochs
from ottla.storage.errors import DamagedLog
from ottla.storage.files import LogFiles, read_file, sync_file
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
    segment = _empty_segment(files, folder, 0, config)
    segment.create_files()
    segment.is_checkpointed = True  # An empty log has nothing to record.
    return Log(files, folder, config, [segment], Producers())


async def open_log(files: LogFiles, folder: str, config: LogConfig) -> Log:
    """Raises DamagedLog, having deleted no record, if flushed data is missing or changed."""
    (outcome,) = await open_logs(files, [(folder, config)])
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


async def open_logs(files: LogFiles, logs: Iterable[tuple[str, LogConfig]]) -> list[Log | DamagedLog | OSError]:
    """Takes all through one step before the next, whose code then stays in the processor's cache: a third faster."""
    recoveries, pacer = [_Recovery(files, *log) for log in logs], Pacer(files.host.clock)
    for step in _STEPS:
        for recovery in recoveries:
            if recovery.failure is None:
                try:
                    if (waiting := step(recovery)) is not None:
                        await waiting
                except (DamagedLog, OSError, MalformedMessage) as error:
                    recovery.fail(error)
        await pacer.breathe()
    return [recovery.failure or recovery.log for recovery in recoveries]


class _Recovery:
    """Each step uses what those before it have found."""

    def __init__(self, files: LogFiles, folder: str, config: LogConfig) -> None:
        self._files, self._disk, self._folder, self._config = files, files.host.disk, folder, config
        self.failure: DamagedLog | OSError | None = None

    def fail(self, error: DamagedLog | OSError | MalformedMessage) -> None:
        self._files.forget_folder(self._folder)
        if isinstance(error, MalformedMessage):
            self.failure = DamagedLog(f"{self._folder} holds a batch that cannot be read: {error}")
        else:
            self.failure = error

    def list_files(self) -> None:
        self._names = self._disk.list_folder(self._folder)

    def read_flushed_offset(self) -> None:
        self._flushed_offset = read_flushed_offset(self._disk, self._folder)

    def read_checkpoint(self) -> None:
        try:
            self._checkpoint = read_checkpoint(self._disk, self._folder)
            self._safe_to_cut_from = self._flushed_offset = max(self._checkpoint.end_offset, self._flushed_offset)
        except DamagedLog as error:
            logger.warning("%s; reading the whole log instead", error)
            self._checkpoint, self._safe_to_cut_from = Checkpoint(FORMAT), NEVER

    async def settle_compaction(self) -> None:
        if has_leftovers(self._names, self._checkpoint):
            await self._files.host.workers.run(settle, self._disk, self._folder, self._checkpoint)
            self.list_files()

    def find_segments(self) -> None:
        """Those that the checkpoint describes, or else the first as if it were empty."""
        files, folder, config = self._files, self._folder, self._config
        base_offsets = offsets_named(self._names, ".log")
        if not base_offsets and self._safe_to_cut_from:
            raise DamagedLog(f"{folder} has lost its segments")
        if base_offsets and (segments := _checkpointed(files, folder, config, self._checkpoint, base_offsets[0])):
            self._file_bytes = _check_sizes(files, segments)
        else:
            segments = [_empty_segment(files, folder, base_offsets[0] if base_offsets else 0, config)]
            segments[0].create_files()
            self._file_bytes = self._disk.file_size(segments[0].path)
        self._segments, self._is_described = segments, segments[0].is_checkpointed
        self._later_offsets = base_offsets[bisect.bisect_right(base_offsets, segments[-1].base_offset) :]

    async def check_index(self) -> None:
        if self._is_described:
            last = self._segments[-1]
            await last.check_index(at_start=True)
            has_aborts_file = f"{last.base_offset:020d}.txnindex" in self._names
            last.index.trim_files(may_have_aborts_file=has_aborts_file or last.index.has_aborts)

    async def check_end(self) -> None:
        """A device that lies about flushing loses the newest data first, so that is worth a look."""
        files, last = self._files, self._segments[-1]
        position, next_offset = 0, last.base_offset
        if last.index.size_bytes:
            with files.blocking():
                position = last.index.position_before(last.end_offset)
        async for header, batch in valid_batches(files, last.file(), position, last.size_bytes):
            position, next_offset = position + len(batch), header.last_offset + 1
        if position != last.size_bytes or next_offset != last.end_offset:
            raise DamagedLog(f"{last.path} is damaged at byte {position}, which had been flushed")

    def make_log(self) -> None:
        checkpoint = self._checkpoint
        log = self.log = Log(self._files, self._folder, self._config, self._segments, Producers())
        log.start_offset = log.checkpointed_start_offset = max(log.start_offset, checkpoint.start_offset)
        log.uncommitted_markers.entries.extend(checkpoint.uncommitted_markers)
        log.cleaning = checkpoint.cleaning
        if checkpoint.end_offset >= log.start_offset:  # Otherwise epochs that it never saw may have come and gone.
            log.epochs = LeaderEpochs(checkpoint.epochs)
            log.epochs.drop_before(log.start_offset)
        log.flushed_offset = max(self._flushed_offset, log.start_offset)
        self._snapshot_offsets = offsets_named(self._names, ".snapshot")

    def restore_producers(self) -> Awaitable[None]:
        return restore_producers(self.log, self._snapshot_offsets)

    async def replay_tail(self) -> None:
        log, may_have_gaps = self.log, GAPS_FILE in self._names
        torn_bytes, unread = await _replay_tail(log, self._file_bytes, self._later_offsets, may_have_gaps)
        if log.end_offset < (self._safe_to_cut_from if torn_bytes or unread else self._flushed_offset):
            place = f"{log.segments[-1].path} is damaged or cut short at byte {log.segments[-1].size_bytes}"
            raise DamagedLog(f"{place} (offset {log.end_offset}), which had been flushed")
        if torn_bytes or unread or (self._snapshot_offsets and self._snapshot_offsets[-1] > log.end_offset):
            message = "%s: cutting off a write that a crash left unfinished, at offset %d"
            logger.warning(message, log.folder, log.end_offset)
            await self._files.host.workers.run(cut_tail, log)
        log.high_watermark = min(max(self._checkpoint.high_watermark, log.start_offset), log.end_offset)
        log.checkpointed_high_watermark = log.high_watermark
        if not log.end_offset:
            log.segments[0].is_checkpointed = not self._safe_to_cut_from


_STEPS: tuple[Callable[[_Recovery], Awaitable[None] | None], ...] = (
    _Recovery.list_files,
    _Recovery.read_flushed_offset,
    _Recovery.read_checkpoint,
    _Recovery.settle_compaction,
    _Recovery.find_segments,
    _Recovery.check_index,
    _Recovery.check_end,
    _Recovery.make_log,
    _Recovery.restore_producers,
    _Recovery.replay_tail,
)


def _empty_segment(files: LogFiles, folder: str, base_offset: int, config: LogConfig) -> Segment:
    return Segment(files, folder, SegmentSummary(base_offset, base_offset), config.index_interval_bytes)


def _checkpointed(
    files: LogFiles, folder: str, config: LogConfig, checkpoint: Checkpoint, first_offset: int
) -> list[Segment]:
    # Retention deletes before it checkpoints, so the oldest may be gone.
    summaries = [summary for summary in checkpoint.segments if summary.base_offset >= first_offset]
    if len(summaries) < len(checkpoint.segments):
        logger.warning("%s: the segments before offset %d are gone, so the log starts there", folder, first_offset)
    return [Segment(files, folder, summary, config.index_interval_bytes) for summary in summaries]


def _check_sizes(files: LogFiles, segments: list[Segment]) -> int:
    """Returns the size of the last file, the only one that may have grown since the checkpoint."""
    size = 0
    for segment in segments:
        is_last = segment is segments[-1]
        try:
            size = files.host.disk.file_size(segment.path)
        except FileNotFoundError:
            raise DamagedLog(f"{segment.path} is missing") from None
        if size < segment.size_bytes or (size > segment.size_bytes and not is_last):
            raise DamagedLog(f"{segment.path} has {size} bytes, and had {segment.size_bytes} when it was flushed")
        segment.is_checkpointed = True
    return size


async def restore_producers(log: Log, snapshot_offsets: list[int] | None = None) -> None:
    """From the newest sound snapshot and the batches after it. The last checkpoint left one at the very end."""
    host, replay_offset = log.files.host, log.segments[0].base_offset
    now_ms = host.clock.now_ms()
    if snapshot_offsets is None:
        snapshot_offsets = offsets_named(host.disk.list_folder(log.folder), ".snapshot")
    for offset in reversed(snapshot_offsets):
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


async def _replay_tail(
    log: Log, file_bytes: int, later_base_offsets: list[int], may_have_gaps: bool
) -> tuple[int, list[int]]:
    """Takes in batches up to the first that is not whole and in order. Returns the bytes and segments left over."""
    while True:
        segment = log.segments[-1]
        if file_bytes > segment.size_bytes:
            await _replay_segment(
                log, file_bytes, later_base_offsets[0] if later_base_offsets else NEVER, may_have_gaps
            )
        if segment.size_bytes < file_bytes or later_base_offsets[:1] != [log.end_offset]:
            return file_bytes - segment.size_bytes, later_base_offsets
        file_bytes = log.files.host.disk.file_size(log.roll().path)  # It finds its `.log` there already.
        later_base_offsets = later_base_offsets[1:]


async def _replay_segment(log: Log, file_bytes: int, next_base_offset: int, may_have_gaps: bool) -> None:
    """The CRC does not cover a batch's offset, so one that skips ahead is doubted.

    It is damage in a log that was never given a gap, and in any other if the next batch does not follow it. So it is
    if it skips the end of a flush or of its segment, where some batch must end: what follows would seem a torn tail.
    """
    segment, now_ms = log.segments[-1], log.files.host.clock.now_ms()

    def take(header: BatchHeader, batch: memoryview) -> None:
        segment.note(header, len(batch), now_ms)
        log.note(batch, header, now_ms)

    doubted: tuple[BatchHeader, memoryview] | None = None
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
