"""Brings a folder in line with its checkpoint after compaction: the last steps of a swap, and the first of recovery."""

import bisect

from ottla.host import Disk
from ottla.storage.checkpoint import Checkpoint
from ottla.storage.files import sync_folder
from ottla.storage.segment import SEGMENT_SUFFIXES, SegmentSummary, file_stem, offsets_named

_STAGED = ".cleaned"


def staging_suffix(token: int) -> str:
    return f".{token:x}{_STAGED}"


def has_leftovers(names: list[str], checkpoint: Checkpoint) -> bool:
    return f"{_STAGED}/" in "/".join([*names, ""]) or bool(_merged(names, checkpoint))


def settle(disk: Disk, folder: str, checkpoint: Checkpoint) -> None:
    """Gives the staged files that the checkpoint describes their real names, and removes the rest. Blocks."""
    names, suffix = disk.list_folder(folder), staging_suffix(checkpoint.cleaning.swap_token)
    sync_folder(disk, folder)
    for summary in checkpoint.segments:
        if not summary.index.aborts_bytes and f"{summary.base_offset:020d}.log{suffix}" in names:
            disk.remove(file_stem(folder, summary.base_offset) + ".txnindex")
    for name in names:
        if name.endswith(suffix):
            disk.rename(f"{folder}/{name}", f"{folder}/{name.removesuffix(suffix)}")
    sync_folder(disk, folder)  # The records are under their new name before they leave the old.
    for base_offset, successor in _merged(names, checkpoint):
        if _is_in_place(disk, folder, successor):
            for kind in SEGMENT_SUFFIXES:
                disk.remove(file_stem(folder, base_offset) + kind)
    remove_staged(disk, folder)


def remove_staged(disk: Disk, folder: str) -> None:
    for name in disk.list_folder(folder):
        if name.endswith(_STAGED):
            disk.remove(f"{folder}/{name}")


def _merged(names: list[str], checkpoint: Checkpoint) -> list[tuple[int, SegmentSummary]]:
    """The segments with files here that have become part of an earlier one, each with that one."""
    if not checkpoint.cleaning.swap_token:
        return []
    summaries, merged = checkpoint.segments, []
    for offset in sorted({offset for kind in SEGMENT_SUFFIXES for offset in offsets_named(names, kind)}):
        number = bisect.bisect_right(summaries, offset, key=lambda summary: summary.end_offset)
        if number < len(summaries) and summaries[number].base_offset < offset:
            merged.append((offset, summaries[number]))
    return merged


def _is_in_place(disk: Disk, folder: str, summary: SegmentSummary) -> bool:
    """If not, recovery is about to report damage, and nothing may be deleted."""
    try:
        return disk.file_size(file_stem(folder, summary.base_offset) + ".log") == summary.size_bytes
    except FileNotFoundError:
        return False
