"""Cuts the damage out of a partition, and keeps a copy of it. If it is interrupted, running it again finishes it."""

import contextlib
import itertools
import os
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ottla.cli.logtools.inspection import MID_COMPACTION, Findings, Hole
from ottla.cli.logtools.places import Partition, base_offset_of
from ottla.cli.logtools.scanning import SegmentFile
from ottla.cli.store_reading import read_image, sqlite_at
from ottla.errors import OttlaError
from ottla.host.disk import SystemDisk
from ottla.metadata.stores.sqlite import FILE_NAME
from ottla.protocol.batch import HEADER_BYTES, MAGIC, NO_PRODUCER_ID, NO_TIMESTAMP, BatchHeader, seal
from ottla.storage.checkpoint import FORMAT, Checkpoint, encode_checkpoint, write_flushed_offset
from ottla.storage.files import sync_file, sync_folder
from ottla.storage.identity import IDENTITY_FILE, write_topic_id
from ottla.storage.log import MAX_RELATIVE_OFFSET
from ottla.storage.segment import offsets_named

_INDEX_SUFFIXES = (".index", ".timeindex", ".txnindex")


class Repair:
    """Making one only plans, and refuses what cannot be repaired."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self._partition = partition = findings.partition
        self._stamp = time.strftime("%Y%m%dT%H%M%S")
        if findings.is_mid_compaction:
            raise OttlaError(f"{partition.folder}: {MID_COMPACTION}.")
        if partition.topic == "__cluster_metadata":
            raise OttlaError(f"{partition.folder} is KRaft's metadata, which a cut would corrupt. Restore a backup.")
        for hole in findings.holes:
            if self.fills(hole) and (hole.end_offset or 0) - (base_offset_of(hole.segment) or 0) > MAX_RELATIVE_OFFSET:
                raise OttlaError(f"too much is missing after {hole.segment}. Move it and the older segments away.")
        self.topic_id = _find_topic_id(partition) if IDENTITY_FILE in findings.other_faults else None
        self.copies = {hole: self._copy_name(hole) for hole in findings.holes if hole.size_bytes}

    def fills(self, hole: Hole) -> bool:
        """Ottla's segments must end where the next begins, and an offset that was given out must stay taken."""
        return self._partition.is_ours and (hole.end_offset or 0) > hole.first_offset

    def _copy_name(self, hole: Hole) -> Path:
        """Beside the segment, since Kafka refuses to start with a strange folder among its partitions."""
        marks = itertools.chain([self._stamp], (f"{self._stamp}-{number}" for number in itertools.count(2)))
        names = (Path(f"{hole.segment}.{mark}.{hole.position}.cut") for mark in marks)
        return next(name for name in names if not name.exists())

    def carry_out(self) -> None:
        partition = self._partition
        for hole, copy in self.copies.items():
            with partition.open(hole.segment) as segment:
                self._write(copy, segment.chunks(hole.position, hole.position + hole.size_bytes), hole.segment)
        if partition.is_ours:
            self._forget_what_was_known()
        else:  # Only its indexes can have other faults.
            self._remove_indexes(partition.folder / name for name in self.findings.other_faults)
        for path, holes in itertools.groupby(self.findings.holes, lambda hole: hole.segment):
            self._remove_indexes([path])
            with partition.open(path) as segment:
                self._write(path, self._mended(segment, holes), path)
        if self.topic_id is not None:
            write_topic_id(SystemDisk(), str(partition.folder), self.topic_id)
            self._settle(partition.folder / IDENTITY_FILE)

    def _forget_what_was_known(self) -> None:
        """The next start reads the whole log. With the flushed point at its end, that start can cut nothing."""
        partition, before, end_offset = self._partition, self.findings.checkpoint, self.findings.end_offset
        folder = partition.folder
        if not partition.base_offsets:
            self._write(partition.path_of(end_offset), [])
        for segment in partition.segments:
            sync_file(SystemDisk().open(str(segment)), str(segment))
        write_flushed_offset(SystemDisk(), str(folder), end_offset)
        self._settle(folder / "flushed-offset")
        self._write(
            folder / "checkpoint", [encode_checkpoint(Checkpoint(FORMAT, before.start_offset, before.high_watermark))]
        )
        self._remove_indexes(partition.segments)
        for offset in offsets_named(partition.names, ".snapshot"):
            if offset > (partition.base_offsets or [end_offset])[0]:  # An earlier one knows what the log no longer has.
                partition.path_of(offset).with_suffix(".snapshot").unlink()

    def _remove_indexes(self, segments: Iterable[Path]) -> None:
        """Both brokers build them again."""
        for segment, suffix in itertools.product(segments, _INDEX_SUFFIXES):
            segment.with_suffix(suffix).unlink(missing_ok=True)
        sync_folder(SystemDisk(), str(self._partition.folder))

    def _mended(self, segment: SegmentFile, holes: Iterable[Hole]) -> Iterator[bytes]:
        position = 0
        for hole in holes:
            yield from segment.chunks(position, hole.position)
            if self.fills(hole):
                yield _empty_batch(hole)
            position = hole.position + hole.size_bytes
        yield from segment.chunks(position, segment.size_bytes)

    def _write(self, path: Path, chunks: Iterable[bytes], like: Path | None = None) -> None:
        """Durably, and whole or not at all."""
        unfinished = Path(f"{path}.repairing")
        try:
            with unfinished.open("wb") as file:
                if like is not None:
                    os.fchmod(file.fileno(), stat.S_IMODE(like.stat().st_mode))
                file.writelines(chunks)
            self._settle(unfinished)
            unfinished.replace(path)
        except OSError as error:
            raise OttlaError(f"cannot write {path}: {error.strerror}. Mend that, and repair again.") from None
        finally:
            unfinished.unlink(missing_ok=True)
        sync_folder(SystemDisk(), str(path.parent))

    def _settle(self, path: Path) -> None:
        """Flushes a file, and gives it to the folder's owner: root's would be of no use to the broker."""
        owner = self._partition.folder.stat()
        with contextlib.suppress(PermissionError):
            os.chown(path, owner.st_uid, owner.st_gid)
        sync_file(SystemDisk().open(str(path)), str(path))


def _empty_batch(hole: Hole) -> bytes:
    """Such as compaction leaves: it takes up offsets, and readers pass over it."""
    assert hole.end_offset is not None
    batch, delta = memoryview(bytearray(HEADER_BYTES)), hole.end_offset - hole.first_offset - 1
    place = (hole.first_offset, 0, hole.leader_epoch, MAGIC, 0, 0, delta)
    seal(batch, BatchHeader(*place, NO_TIMESTAMP, hole.timestamp, NO_PRODUCER_ID, -1, -1, 0))
    return bytes(batch)


def _find_topic_id(partition: Partition) -> bytes:
    """Only the store can say: with a wrong id, the broker would delete the folder as a deleted topic's."""
    folder = partition.data_folder
    homes = [folder, folder.parent.parent] if folder.parent.name == "brokers" else [folder]
    store = next((home / FILE_NAME for home in homes if (home / FILE_NAME).exists()), None)
    if store is None or (topic := read_image(sqlite_at(store)).topics.get(partition.topic)) is None:
        raise OttlaError(
            f"{partition.folder / IDENTITY_FILE} is missing or damaged, and no {FILE_NAME} nearby has the topic's id. "
            "Copy that file from any other partition of the topic, and repair again."
        )
    return topic.topic_id
