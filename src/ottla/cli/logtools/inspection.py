"""Reads a whole partition, and finds what is damaged or missing. It changes nothing."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from ottla.cli.logtools.offset_index import IndexCheck
from ottla.cli.logtools.places import Partition, base_offset_of
from ottla.cli.logtools.scanning import RUNS_PAST_THE_END, Stretch
from ottla.host.disk import SystemDisk
from ottla.protocol.batch import NO_TIMESTAMP, TRANSACTIONAL, BatchHeader
from ottla.storage.checkpoint import FORMAT, Checkpoint, read_checkpoint, read_flushed_offset
from ottla.storage.compaction.leftovers import has_leftovers
from ottla.storage.epochs import LeaderEpochs
from ottla.storage.errors import DamagedLog
from ottla.storage.identity import IDENTITY_FILE, read_topic_id

MID_COMPACTION = "a compaction was interrupted. Start the broker, which settles that, stop it, and try again"


class Hole(msgspec.Struct, frozen=True):
    """Bytes of a segment that hold no sound batch, or the place where bytes are missing."""

    segment: Path
    position: int
    size_bytes: int
    cause: str
    first_offset: int
    end_offset: int | None  # The offset after the last that it can have held. None if nothing tells.
    # Those of the batch before it.
    leader_epoch: int = 0
    timestamp: int = NO_TIMESTAMP


class Findings(msgspec.Struct):
    partition: Partition
    checkpoint: Checkpoint = Checkpoint(FORMAT)
    end_offset: int = 0  # The highest that the log is known to have reached.
    batches: int = 0
    records: int = 0
    last: BatchHeader | None = None
    has_transactions: bool = False
    holes: list[Hole] = []
    other_faults: dict[str, str] = {}  # By the name of the file.
    is_mid_compaction: bool = False

    @property
    def is_sound(self) -> bool:
        return not self.holes and not self.other_faults

    def count(self, sound: BatchHeader) -> None:
        self.last = sound
        self.batches += 1
        self.records += sound.record_count
        self.has_transactions |= bool(sound.attributes & TRANSACTIONAL)


def inspect(partition: Partition, is_in_use: bool, advance: Callable[[int], None]) -> Findings:
    """`advance` is told of the bytes read."""
    findings = _inspect_once(partition, is_in_use, advance)
    if is_in_use and not findings.is_sound:  # Compaction may have merged segments since they were listed.
        findings = _inspect_once(Partition(partition.folder, partition.only), is_in_use, lambda _: None)
    if findings.is_mid_compaction and findings.holes and not is_in_use:  # Old and new segments may overlap.
        findings.holes = []
        findings.other_faults["."] = MID_COMPACTION
    return findings


def _inspect_once(partition: Partition, is_in_use: bool, advance: Callable[[int], None]) -> Findings:
    """While a broker runs, files come and go and the last batch may be partial."""
    findings = Findings(partition)
    if partition.is_ours:
        _read_our_files(findings)
    else:
        findings.is_mid_compaction = any(name.endswith(".swap") for name in partition.names)
    for segment in partition.segments:
        try:
            _read_segment(findings, segment, is_in_use, advance)
        except FileNotFoundError:
            if not is_in_use:
                raise
    if partition.is_ours and not is_in_use and not findings.is_mid_compaction and partition.only is None:
        _compare_with_checkpoint(findings)
    return findings


def _read_our_files(findings: Findings) -> None:
    disk, partition = SystemDisk(), findings.partition
    folder = str(partition.folder)
    try:
        findings.checkpoint = read_checkpoint(disk, folder)
    except DamagedLog:
        findings.other_faults["checkpoint"] = "it does not match its CRC"
    if read_topic_id(disk, folder) is None:
        findings.other_faults[IDENTITY_FILE] = "it is missing or damaged"
    if partition.only is not None:
        findings.other_faults.clear()
    findings.end_offset = max(findings.checkpoint.end_offset, read_flushed_offset(disk, folder))
    findings.is_mid_compaction = has_leftovers(partition.names, findings.checkpoint)


def _read_segment(findings: Findings, path: Path, is_in_use: bool, advance: Callable[[int], None]) -> None:
    partition, base_offset = findings.partition, base_offset_of(path)
    next_offset, stretch, may_skip = base_offset or 0, None, partition.may_skip or base_offset is None
    index = None if partition.is_ours or base_offset is None else IndexCheck(path, base_offset)
    epochs = LeaderEpochs(findings.checkpoint.epochs)

    def note_hole(damage: Stretch, end_offset: int | None) -> None:
        epoch = findings.last.leader_epoch if findings.last else max(epochs.epoch_at(next_offset), 0)
        timestamp = findings.last.max_timestamp if findings.last else NO_TIMESTAMP
        findings.holes.append(Hole(path, *damage, next_offset, end_offset, epoch, timestamp))

    with partition.open(path) as segment:
        for piece in segment.pieces():
            if isinstance(piece, Stretch):
                stretch = piece
                advance(piece.size_bytes)
                continue
            header = piece.header
            if index is not None:
                index.note(piece.position, header.size_bytes, header.base_offset)
            if stretch is None and header.base_offset > next_offset and not may_skip:
                stretch = Stretch(piece.position, 0, "batches are missing")
            if stretch is not None:
                note_hole(stretch, header.base_offset)
            next_offset, stretch = header.last_offset + 1, None
            findings.count(header)
            advance(header.size_bytes)

    end_offset = None if base_offset is None else partition.offset_after(base_offset)
    if end_offset is None and is_in_use:
        if stretch is not None and stretch.cause == RUNS_PAST_THE_END and next_offset >= findings.end_offset:
            stretch = None
    elif base_offset is not None and partition.is_ours:  # Ours end where the next begins. Kafka's need not.
        end_offset = end_offset or (findings.end_offset if findings.end_offset > next_offset else None)
        if stretch is None and (end_offset or 0) > next_offset and not (is_in_use or findings.is_mid_compaction):
            stretch = Stretch(segment.size_bytes, 0, "the segment was cut short, or the next one is missing")
    if stretch is not None:
        note_hole(stretch, end_offset)
    if index is not None and index.fault and not (findings.holes and findings.holes[-1].segment == path):
        findings.other_faults[index.path.name] = index.fault
    findings.end_offset = max(findings.end_offset, next_offset)


def _compare_with_checkpoint(findings: Findings) -> None:
    """Finds what would take the partition offline though every batch that is there is sound."""
    partition, summaries = findings.partition, findings.checkpoint.segments
    if not partition.base_offsets:
        if findings.end_offset:
            findings.other_faults[partition.path_of(findings.end_offset).name] = "every segment is missing"
        return
    for summary in summaries if not findings.holes else ():
        path = partition.path_of(summary.base_offset)
        if summary.base_offset < partition.base_offsets[0]:  # Retention deletes before it checkpoints.
            continue
        if summary.base_offset not in partition.base_offsets:
            findings.other_faults[path.name] = "it is missing"
        elif (size := path.stat().st_size) < summary.size_bytes or (
            size > summary.size_bytes and summary is not summaries[-1]
        ):
            findings.other_faults[path.name] = f"it has {size} bytes, and had {summary.size_bytes} when it was flushed"
