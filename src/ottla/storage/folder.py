"""One of `log.dirs`: whose it is, how far it has followed the metadata, and which partitions it holds."""

import contextlib
import os.path
import re
from typing import NamedTuple

from ottla.host import Disk, Lock
from ottla.protocol.ids import format_id
from ottla.storage.errors import UnusableFolder
from ottla.storage.files import read_file, replace_file, sync_folder
from ottla.storage.identity import read_topic_id

FORMAT = 1
META_FILE = "meta.properties"
DELETED_SUFFIX = ".deleted"
STRAY_SUFFIX = ".stray"

_PARTITION_FOLDER = re.compile(r"([a-zA-Z0-9._-]+)-(0|[1-9][0-9]*)")
_DELETED_FOLDER = re.compile(r"[\w-]{22}\.\d+\.\w+\.deleted")
_KAFKA_FILES = ("recovery-point-offset-checkpoint", "replication-offset-checkpoint", "bootstrap.checkpoint")


class Meta(NamedTuple):
    """The content of `meta.properties`."""

    cluster_id: str
    broker_id: int
    folder_id: str
    sibling_ids: tuple[str, ...]  # The broker's other folders.
    applied_revision: int
    clean_epoch: int = -1  # The broker epoch of the last run that flushed everything before it stopped.


class StoredPartition(NamedTuple):
    path: str
    topic: str
    number: int
    topic_id: bytes | None  # None if it cannot be read.


class DataFolder:
    """Making one only looks: a folder that is refused is left untouched."""

    def __init__(self, disk: Disk, path: str) -> None:
        self._disk = disk
        self._lock: Lock | None = None
        self.path = os.path.abspath(path)
        self.meta = self._read_meta()

    def _read_meta(self) -> Meta | None:
        if not self._disk.is_folder(self.path):
            return None
        content = read_file(self._disk, f"{self.path}/{META_FILE}")
        lines = (content or b"").decode("utf-8-sig", "replace").splitlines()
        values = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}
        if "ottla.format" not in values:
            if content is not None or any(name in _KAFKA_FILES for name in self._disk.list_folder(self.path)):
                raise UnusableFolder(
                    f"{self.path} was written by Apache Kafka, and Ottla leaves it untouched. Give Ottla a folder of "
                    "its own with --data-dir or log.dirs; clients or MirrorMaker can copy the records over."
                )
            if any(self._holds_segments(stored.path) for stored in self.partitions()):
                raise UnusableFolder(
                    f"{self.path} holds partitions but no {META_FILE}, so it is not known whose they are (Apache "
                    "Kafka's, perhaps). Restore that file, or choose another folder with --data-dir or log.dirs."
                )
            return None
        try:
            if (found := int(values["ottla.format"])) > FORMAT:
                raise UnusableFolder(
                    f"{self.path} has format {found}, and this Ottla reads up to {FORMAT}. Upgrade Ottla."
                )
            siblings = tuple(filter(None, values.get("ottla.sibling.ids", "").split(",")))
            revision = int(values["ottla.applied.revision"])
            owner = (values["cluster.id"], int(values["node.id"]), values["directory.id"])
            return Meta(*owner, siblings, revision, int(values.get("ottla.clean.epoch", -1)))
        except (KeyError, ValueError) as error:
            raise UnusableFolder(
                f"{self.path}/{META_FILE} is damaged (at {error}). Restore it from a backup."
            ) from None

    def _holds_segments(self, path: str) -> bool:
        return any(re.fullmatch(r"\d{20}\.log", name) for name in self._disk.list_folder(path))

    def lock(self) -> None:
        """Makes the folder if need be, and keeps other brokers out of it."""
        made = [self.path]
        while not self._disk.is_folder(made[-1]):
            made.append(os.path.dirname(made[-1]))
        self._disk.make_folder(self.path)
        for parent in made[1:]:
            sync_folder(self._disk, parent)
        self._lock = self._disk.try_lock(f"{self.path}/.lock")
        if self._lock is None:
            raise UnusableFolder(f"{self.path} is in use by another broker. Stop that one, or pass another --data-dir.")
        self.meta = self._read_meta()  # Its last holder may have written since we looked.

    def unlock(self) -> None:
        if self._lock is not None:
            self._lock.release()

    def write_meta(self, meta: Meta) -> None:
        """Blocks."""
        lines = (
            f"ottla.format={FORMAT}",
            f"cluster.id={meta.cluster_id}",
            f"node.id={meta.broker_id}",
            f"directory.id={meta.folder_id}",
            f"ottla.sibling.ids={','.join(meta.sibling_ids)}",
            f"ottla.applied.revision={meta.applied_revision}",
            f"ottla.clean.epoch={meta.clean_epoch}",
        )
        replace_file(self._disk, f"{self.path}/{META_FILE}", "".join(f"{line}\n" for line in lines).encode())
        self.meta = meta

    def partitions(self) -> list[StoredPartition]:
        stored = []
        for match in filter(None, map(_PARTITION_FOLDER.fullmatch, self._disk.list_folder(self.path))):
            with contextlib.suppress(NotADirectoryError):
                topic_id = read_topic_id(self._disk, path := f"{self.path}/{match[0]}")
                if topic_id is not None or self._disk.is_folder(path):
                    stored.append(StoredPartition(path, match[1], int(match[2]), topic_id))
        return stored

    def deleted_folders(self) -> list[str]:
        """Those that were renamed for deletion and are still here."""
        names = self._disk.list_folder(self.path)
        return [f"{self.path}/{name}" for name in names if _DELETED_FOLDER.fullmatch(name)]

    def stray_folders(self, topic_id: bytes, number: int) -> list[str]:
        """The copies of one partition that were set aside."""
        prefix, names = f"{format_id(topic_id)}.{number}.", self._disk.list_folder(self.path)
        return [f"{self.path}/{name}" for name in names if name.startswith(prefix) and name.endswith(STRAY_SUFFIX)]


def rename_aside(disk: Disk, path: str, topic_id: bytes, number: int, unique: str, suffix: str) -> str:
    """Frees a partition folder's name at once. The new one is short, as the old can be the longest allowed."""
    new_path = f"{os.path.dirname(path)}/{format_id(topic_id)}.{number}.{unique}{suffix}"
    disk.rename(path, new_path)
    return new_path
