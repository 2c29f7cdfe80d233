"""The two files of our own in a partition's folder, which say how much of the log is known to be on the device.

`checkpoint` describes the flushed segments, so that a start reads none of them and notices when one has changed.
`flushed-offset` moves the known point on between checkpoints, and still tells it if the checkpoint is lost.
"""

import struct

import msgspec
from msgspec.structs import astuple

from ottla.host import Disk, File
from ottla.storage.config import NEVER
from ottla.storage.errors import DamagedLog, UnusableFolder
from ottla.storage.files import read_file, replace_file, seal, unseal
from ottla.storage.segment import SegmentSummary

FORMAT = 2
_OFFSET = struct.Struct(">q")


class _Versioned(msgspec.Struct, frozen=True):
    format: int


class Cleaning(msgspec.Struct, frozen=True):
    """How far compaction has come."""

    clean_offset: int = 0  # Below it, no key has two records.
    goal_offset: int = 0  # Passes follow one another until the log is clean up to here.
    horizon_ms: int = NEVER  # When the next tombstone or marker may go.
    swap_token: int = 0  # In the names of the staged files that were last swapped in.

    def cut_at(self, offset: int) -> "Cleaning":
        return Cleaning(min(self.clean_offset, offset), min(self.goal_offset, offset), self.horizon_ms, self.swap_token)


class Checkpoint(_Versioned, frozen=True):
    start_offset: int = 0
    high_watermark: int = 0
    epochs: list[tuple[int, int]] = []
    segments: list[SegmentSummary] = []
    uncommitted_markers: list[tuple[int, int]] = []
    cleaning: Cleaning = Cleaning()

    @property
    def end_offset(self) -> int:
        return self.segments[-1].end_offset if self.segments else 0


_decode_version = msgspec.json.Decoder(_Versioned).decode
_decode_checkpoint = msgspec.json.Decoder(Checkpoint).decode


def checkpoint_path(folder: str) -> str:
    return f"{folder}/checkpoint"


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    return seal(msgspec.json.encode(checkpoint))


def write_checkpoint(disk: Disk, folder: str, checkpoint: Checkpoint) -> None:
    replace_file(disk, checkpoint_path(folder), encode_checkpoint(checkpoint))


def read_checkpoint(disk: Disk, folder: str) -> Checkpoint:
    """An empty one if none has been written yet."""
    path = checkpoint_path(folder)
    if (sealed := read_file(disk, path)) is None:
        return Checkpoint(FORMAT)
    if not (content := unseal(sealed)):
        raise DamagedLog(f"{path} does not match its CRC")
    try:
        if (found := _decode_version(content).format) > FORMAT:
            raise UnusableFolder(f"{path} has format {found}, and this Ottla reads up to {FORMAT}. Upgrade Ottla.")
        checkpoint = _decode_checkpoint(content)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedLog(f"{path} cannot be read: {error}") from error
    # A repair leaves one that lists no segments, and keeps only the start.
    end_offset = checkpoint.end_offset if checkpoint.segments else read_flushed_offset(disk, folder)
    if not _is_possible(checkpoint, end_offset):
        raise DamagedLog(f"{path} describes no log that can exist")
    return checkpoint


def _is_possible(checkpoint: Checkpoint, end_offset: int) -> bool:
    """A CRC vouches only for the device. Recovery deletes by these numbers, and holds them in 64 bits."""
    for epoch, _ in checkpoint.epochs:
        if not -(2**31) <= epoch < 2**31:
            return False
    next_offset = None
    for segment in checkpoint.segments:
        if next_offset not in (None, segment.base_offset) or not _is_possible_segment(segment):
            return False
        next_offset = segment.end_offset
    return 0 <= checkpoint.start_offset <= end_offset


def _is_possible_segment(segment: SegmentSummary) -> bool:
    index, newest_offset = segment.index, segment.index.max_timestamp_offset - segment.base_offset
    places = (segment.base_offset, segment.size_bytes, index.offsets_bytes, index.times_bytes, index.aborts_bytes)
    times = (segment.first_timestamp, segment.first_write_ms, segment.last_write_ms)
    return (
        min(places) >= 0
        and max(map(abs, (segment.base_offset, segment.end_offset, segment.size_bytes, *times, *astuple(index))))
        <= NEVER
        and segment.base_offset <= segment.end_offset
        and (segment.base_offset < segment.end_offset) == (segment.size_bytes > 0)
        and (index.max_timestamp <= index.indexed_timestamp or 0 <= newest_offset < 2**31)
    )


def write_flushed_offset(disk: Disk, folder: str, offset: int) -> File:
    """Raising the offset needs no flush: if the write is lost, the older value is still true."""
    file = disk.open(f"{folder}/flushed-offset", create=True)
    file.write(seal(_OFFSET.pack(offset)), 0)
    return file


def read_flushed_offset(disk: Disk, folder: str) -> int:
    content = unseal(read_file(disk, f"{folder}/flushed-offset") or b"")
    return _OFFSET.unpack(content)[0] if content and len(content) == _OFFSET.size else 0
