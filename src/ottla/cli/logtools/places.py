"""Finds the partitions and segments that a path stands for, and whether a broker is using them."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ottla.cli.logtools.scanning import Bounds, SegmentFile
from ottla.errors import OttlaError
from ottla.host.disk import SystemDisk
from ottla.storage.folder import META_FILE, DataFolder
from ottla.storage.identity import IDENTITY_FILE
from ottla.storage.log import GAPS_FILE, MAX_RELATIVE_OFFSET
from ottla.storage.segment import file_stem, offsets_named

_OUR_FILES = ("checkpoint", "flushed-offset")
_NOT_SEGMENTS = (".index", ".timeindex", ".txnindex", ".snapshot", ".metadata", ".properties", ".db")


class Partition:
    """A folder of segments. With `only`, just that file is of interest, and its name may be any."""

    def __init__(self, folder: Path, only: Path | None = None) -> None:
        self.folder, self.only = folder, only
        self.names = os.listdir(folder)
        self.base_offsets = offsets_named(self.names, ".log")
        self._absolute = folder.resolve()
        self.data_folder = self._absolute.parent
        self.is_ours = any(name in self.names for name in _OUR_FILES) or self._is_in_our_data_folder()

    def _is_in_our_data_folder(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return b"ottla.format" in (self.data_folder / META_FILE).read_bytes()
        return False

    @property
    def topic(self) -> str:
        return self._absolute.name.rpartition("-")[0]

    @property
    def segments(self) -> list[Path]:
        return [self.only] if self.only else [self.path_of(offset) for offset in self.base_offsets]

    def path_of(self, base_offset: int) -> Path:
        return Path(file_stem(str(self.folder), base_offset) + ".log")

    @property
    def may_skip(self) -> bool:
        return not self.is_ours or GAPS_FILE in self.names

    def offset_after(self, base_offset: int) -> int | None:
        """The name of the next segment."""
        return next((offset for offset in self.base_offsets if offset > base_offset), None)

    @contextlib.contextmanager
    def open(self, segment: Path) -> Iterator[SegmentFile]:
        bounds = Bounds()
        if (base_offset := base_offset_of(segment)) is not None:
            end_offset = self.offset_after(base_offset) or base_offset + MAX_RELATIVE_OFFSET + 1
            bounds = Bounds(base_offset, end_offset, self.may_skip)
        with segment.open("rb") as file:
            yield SegmentFile(file, segment, bounds)

    def is_in_use(self) -> bool:
        try:
            with self.locked(fcntl.LOCK_SH):
                return False
        except InUse:
            return True

    @contextlib.contextmanager
    def locked(self, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
        """Keeps a broker from starting on the data folder. Ottla holds an `flock` there, and Kafka a POSIX lock."""
        path, is_ours, writes = self.data_folder / ".lock", self._is_in_our_data_folder(), mode == fcntl.LOCK_EX
        if is_ours and writes:
            DataFolder(SystemDisk(), str(self.data_folder))  # Refuses a newer format.
        if not path.exists():
            yield
            return
        with path.open("r+b" if writes else "rb") as file:
            try:
                (fcntl.flock if is_ours else fcntl.lockf)(file, mode | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise InUse(f"{self.data_folder} is in use by a broker. Stop it, and run the command again.") from None
            yield


class InUse(OttlaError):
    """A broker has the data folder."""


def base_offset_of(segment: Path) -> int | None:
    return next(iter(offsets_named([segment.name], ".log")), None)


def find_partitions(path: Path) -> list[Partition]:
    """`path` is a segment, a partition's folder, a data folder, or the folder of `ottla cluster`."""
    if path.is_file():
        if path.suffix in _NOT_SEGMENTS or path.name in _OUR_FILES:
            raise OttlaError(f"{path} is not a segment. Pass a .log file, or the folder that holds it.")
        return [Partition(path.parent, only=path)]
    if _is_partition(path):
        return [Partition(path)]
    data_folders = [path, *sorted(meta.parent for meta in path.glob(f"brokers/*/{META_FILE}"))]
    named = [
        (number, found[1], int(found[2]), folder / name)
        for number, folder in enumerate(data_folders)
        for name in os.listdir(folder)
        if (found := re.fullmatch(r"([\w.-]+)-([0-9]+)", name)) and (folder / name).is_dir()
    ]
    partitions = [Partition(folder) for *_, folder in sorted(named) if _is_partition(folder)]
    if not partitions and not any((folder / META_FILE).exists() for folder in data_folders):
        raise OttlaError(f"{path} holds no log. Pass a .log file, a partition's folder or a broker's data folder.")
    return partitions


def _is_partition(folder: Path) -> bool:
    names = os.listdir(folder)
    return bool(offsets_named(names, ".log")) or IDENTITY_FILE in names or "flushed-offset" in names
